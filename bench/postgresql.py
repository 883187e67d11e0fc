"""A PostgreSQL server of our own, on a free port of 127.0.0.1. The tests use it too."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path


def programs() -> Path | None:
    """The folder of initdb and the others, which Debian keeps off PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))][-1]
    return found and Path(found).parent


@contextlib.contextmanager
def postgresql_server(settings: list[str], initdb_options: list[str]):
    """Gives its URL, and its folder, which has its socket."""
    # It will not run as root.
    as_user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    as_user *= os.geteuid() == 0
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        initdb = [*as_user, programs() / "initdb", "data", "--username=test", "--no-sync"]
        initdb += ["--encoding=UTF8", *initdb_options]
        subprocess.run(initdb, cwd=folder, check=True, capture_output=True)
        settings = ["listen_addresses=127.0.0.1", f"unix_socket_directories={folder}", *settings]
        command = [*as_user, programs() / "postgres", "-Ddata", f"-p{port}"]
        command += [f"-c{setting}" for setting in settings]
        ready = [programs() / "pg_isready", "--quiet", "--host=127.0.0.1", f"--port={port}"]
        log = folder / "server.log"
        with (
            log.open("wb") as output,
            subprocess.Popen(command, cwd=folder, stderr=output) as server,
        ):
            try:
                deadline = time.monotonic() + 90
                while subprocess.call(ready) != 0:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.1)
                yield f"postgresql://test@127.0.0.1:{port}/postgres", folder
            finally:
                server.send_signal(signal.SIGQUIT)
