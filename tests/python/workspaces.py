"""The emulator with Databricks' own client, and the processes of jobs."""

import contextlib
from pathlib import Path

import pytest


@pytest.fixture
def workspace(serve, monkeypatch):
    """A WorkspaceClient, with the emulator as its `server`. The environment points to it."""
    from databricks.sdk import WorkspaceClient

    monkeypatch.setenv("DATABRICKS_TOKEN", "a-token")
    server = serve(name="emulator", TIDEMILL_TOKEN="a-token")
    monkeypatch.setenv("DATABRICKS_HOST", server.url)
    client = WorkspaceClient(host=server.url, token="a-token", auth_type="pat")
    client.server = server
    return client


def is_running(pid):
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def processes_here(word=b""):
    """Those that work below this folder, and have `word` in their command."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (process / "cmdline").read_bytes()
            if word in command and (process / "cwd").readlink().is_relative_to(Path.cwd()):
                found.append(int(process.name))
    return found
