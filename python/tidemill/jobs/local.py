"""Jobs on this machine, each under a supervisor that outlives the manager."""

import contextlib
import fcntl
import json
import os
import pathlib
import shutil
import subprocess
import sys
from typing import Any

from tidemill._engine import native
from tidemill.jobs.runner import ENDED, Record, Runner, Status


class LocalRunner(Runner):
    """A supervisor holds the lock in its launch's folder, and watches for a file `stop` there."""

    def __init__(self, folder: str) -> None:
        self._folder = pathlib.Path(folder)

    def _own(self, record: Record) -> pathlib.Path:
        return self._folder / f"{record['name']}.runs" / str(record["launch"])

    def _is_alive(self, record: Record) -> bool:
        try:
            with open(self._own(record) / "lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def launch(self, record: Record, task: dict[str, Any]) -> str:
        folder = self._own(record)
        if self._is_alive(record) or (folder / "status.json").exists():
            return str(record["launch"])
        self.forget(record)
        folder.mkdir(0o700, parents=True)
        (folder / "task.json").write_text(json.dumps(task))
        with open(folder / "lock", "w") as lock, open(folder / "log", "ab") as log:
            # Handed on, so that the job counts as alive from this moment.
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(
                [sys.executable, "-P", "-m", "tidemill.jobs.supervisor", folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=True,
            )
        return str(record["launch"])

    def status(self, record: Record) -> Status:
        folder, is_alive = self._own(record), self._is_alive(record)
        status = Status("PENDING")
        with contextlib.suppress(FileNotFoundError):
            status = Status(**json.loads((folder / "status.json").read_text()))
        is_stopped = (folder / "stop").exists()
        if status.state in ENDED:
            return status
        if is_stopped:
            return Status("ABORTING" if is_alive else "ABORTED", attempt=status.attempt)
        return status if is_alive else Status("ERROR", "its supervisor is gone", status.attempt)

    def cancel(self, record: Record) -> bool:
        native.write_file(os.fspath(self._own(record) / "stop"), b"")
        return not self._is_alive(record)

    def forget(self, record: Record) -> None:
        shutil.rmtree(self._own(record).parent, ignore_errors=True)
