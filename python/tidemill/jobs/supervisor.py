"""Runs a local job's task, again whenever an ingestion fails, until it is told to stop."""

import ctypes
import itertools
import json
import math
import os
import pathlib
import signal
import subprocess
import sys
import time

_GRACE_SECONDS = 30
_LONGEST_PAUSE = 60
_MOST_LOG_BYTES = 64 << 20
_PR_SET_PDEATHSIG = 1


class Supervisor:
    def __init__(self, folder: pathlib.Path) -> None:
        self._folder = folder
        self._task = json.loads((folder / "task.json").read_text())
        self._deadline = time.monotonic() + self._task.get("deadline_seconds", math.inf)

    def _tell(self, state: str, message: str, attempt: int) -> None:
        draft = self._folder / "status.draft"
        draft.write_text(json.dumps({"state": state, "message": message, "attempt": attempt}))
        draft.replace(self._folder / "status.json")

    def _must_stop(self) -> bool:
        is_dismissed = (self._folder / "stop").exists() or not self._folder.exists()
        return is_dismissed or time.monotonic() > self._deadline

    def _attempt(self) -> int:
        if os.fstat(sys.stderr.fileno()).st_size > _MOST_LOG_BYTES:
            os.ftruncate(sys.stderr.fileno(), 0)
        task = subprocess.Popen(
            [sys.executable, "-P", "-m", "tidemill.jobs.task", self._folder / "task.json"],
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        while task.poll() is None and not self._must_stop():
            time.sleep(0.1)
        task.terminate()
        try:
            return task.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            task.kill()
            return task.wait()

    def _cause(self, status: int) -> str:
        lines = (self._folder / "log").read_text(errors="replace").splitlines()
        ours = [line.removeprefix("tidemill: ") for line in lines if line.startswith("tidemill: ")]
        return ours[-1] if ours and status == 1 else f"it ended with status {status}"

    def run(self) -> None:
        cause, pause = "", 0.5
        for attempt in itertools.count(1):
            self._tell("RUNNING", cause and f"started again, since {cause}", attempt)
            started, status = time.monotonic(), self._attempt()
            if self._task["kind"] == "retrieval" and status == 0:
                return self._tell("COMPLETED", "", attempt)
            if time.monotonic() > self._deadline:
                return self._tell("ERROR", "it passed its deadline", attempt)
            if self._must_stop():
                break
            cause = self._cause(status)
            if self._task["kind"] == "retrieval":
                return self._tell("ERROR", cause, attempt)
            self._tell("PENDING", f"waiting to start again, since {cause}", attempt)
            pause = (
                1 if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            )
            resumes = time.monotonic() + pause
            while time.monotonic() < resumes and not self._must_stop():
                time.sleep(0.1)
            if self._must_stop():
                break
        return self._tell("ABORTED", "", attempt)


# The manager waits only for the parent.
if __name__ == "__main__" and os.fork() == 0:
    Supervisor(pathlib.Path(sys.argv[1])).run()
