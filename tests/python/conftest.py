import json
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from backends import backend  # noqa: F401
from clicks import make_clicks
from event_stores import sqlite_store, store  # noqa: F401
from feature_stores import features, online  # noqa: F401
from projects import project  # noqa: F401
from servers import serve  # noqa: F401
from services import (  # noqa: F401
    certificates,
    consul,
    consul_agent,
    kafka,
    postgresql,
    redis,
    s3,
    spark,
)
from workspaces import workspace  # noqa: F401

ROOT = Path(__file__).parents[2]

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")


class CommandLine:
    executable = str(Path(sys.executable).with_name("tidemill"))

    def command(self, *arguments):
        return [self.executable, *map(str, arguments)]

    def attempt(self, *arguments, before=(), **options):
        command = [*map(str, before), *self.command(*arguments)]
        return subprocess.run(command, capture_output=True, timeout=120, check=False, **options)

    def __call__(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def error(self, *arguments, **options):
        """The one line that a failing command prints."""
        result = self.attempt(*arguments, "--quiet", **options)
        assert result.returncode in (1, 2), result
        (line,) = result.stderr.decode().splitlines()
        return line


@pytest.fixture(scope="session")
def cli():
    return CommandLine()


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clicks():
    """A table of clicks, which is also in clicks.csv."""
    frame = make_clicks(6000)
    frame.to_csv("clicks.csv", index=False)
    return frame


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the Criteo and Avazu samples may not be redistributed, and are not here")
    return folder
