"""Works through experiments' periods without Airflow, each in a process of its own."""

import contextlib
import datetime as dt
import subprocess
import sys
import time
from collections.abc import Callable

from tidemill._engine import Error
from tidemill.experiment import airflow, periods, pruning
from tidemill.experiment.ledger import Ledger, Record, schedule_of
from tidemill.experiment.periods import Period, text_of

_SECONDS_BETWEEN_LOOKS = 1
# In retry delays, once a follower has used up a period's retries.
_LONG_PAUSE = 10


class Runner:
    def __init__(self, follow: bool, quiet: bool) -> None:
        self._follow, self._quiet = follow, quiet
        self.done: list[dict[str, str]] = []
        #: By experiment and period, of those that are not done.
        self.errors: dict[tuple[str, Period], str] = {}
        self._failures: dict[tuple[str, Period], tuple[int, float]] = {}
        self._locks: dict[str, list[int]] = {}
        self._awaited: set[str] = set()
        self._will_retry = False

    def run(self, ledgers: Callable[[], list[Ledger]]) -> None:
        """Takes a period of each in turn, and sees new submissions meanwhile."""
        with contextlib.ExitStack() as locks:
            while True:
                self._will_retry, has_run = False, False
                for ledger in ledgers():
                    if self._holds(ledger, locks):
                        has_run |= self._advance(ledger)
                if not (has_run or self._will_retry or self._follow):
                    return
                if not has_run:
                    time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _holds(self, ledger: Ledger, locks: contextlib.ExitStack) -> bool:
        """A follower waits for the lock, which the last runner's period may still have."""
        if ledger.name not in self._locks:
            try:
                lock = ledger.locked("runner", "another process is running it")
                self._locks[ledger.name] = locks.enter_context(lock)
            except Error as error:
                if not self._follow:
                    raise
                if ledger.name not in self._awaited:
                    print(f"{error}; waiting for it to end", file=sys.stderr)
                    self._awaited.add(ledger.name)
        return ledger.name in self._locks

    def _advance(self, ledger: Ledger) -> bool:
        record = ledger.read()
        for period in ledger.unfinished(record):
            if period.end > periods.now():
                break
            count, due = self._failures.get((ledger.name, period), (0, 0.0))
            may_retry = self._follow or count <= record["settings"]["retries"]
            if may_retry and time.monotonic() >= due and not ledger.awaited(record, period):
                self._attempt(ledger, record, period, count)
                return True
            self._will_retry |= may_retry and time.monotonic() < due
            if record["settings"]["depends_on_past"]:
                break
        return False

    def _attempt(self, ledger: Ledger, record: Record, period: Period, failures: int) -> None:
        key, settings = (ledger.name, period), record["settings"]
        if not self._quiet:
            print(f"{ledger.name}: {period}{', again' if failures else ''}", file=sys.stderr)
        task = [ledger.store, ledger.name, str(record["revision"]), str(period)]
        try:
            status = subprocess.run(
                [sys.executable, "-P", "-m", "tidemill.experiment.task", *task],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if self._quiet else None,
                stderr=subprocess.DEVNULL if self._quiet else None,
                # If this process is killed, the period keeps a second runner out.
                pass_fds=self._locks[ledger.name],
                timeout=settings.get("execution_timeout"),
            ).returncode
            cause = f"its process ended with status {status}"
        except subprocess.TimeoutExpired:
            cause = "it passed its execution_timeout"
        if ledger.outcome("done", period.start):
            self.done.append({"experiment": ledger.name, "period": str(period)})
            self.errors.pop(key, None)
            self._failures.pop(key, None)
            return
        tried = ledger.outcome("tried", period.start) or {"attempts": 1, "error": None}
        self.errors[key] = tried["error"] = tried["error"] or cause
        ledger.put("tried", period.start, tried)
        if tried["error"] == cause and not self._quiet:
            print(f"{ledger.name}: {cause}", file=sys.stderr)
        pause = settings["retry_delay"] * (1 if failures < settings["retries"] else _LONG_PAUSE)
        self._failures[key] = failures + 1, time.monotonic() + pause


def _require_start(ledger: Ledger, start: dt.datetime) -> None:
    """Before anything is forgotten."""
    outcome = ledger.outcome("done", start) or {}
    for facts in outcome.get("trained", ())[:1]:
        if not (source := facts.get("from")):
            continue
        is_in_place = (facts["out"] or {}).get("url") == source["url"]
        if is_in_place or pruning.generation_in(source["url"]) is None:
            raise Error(
                f"the period {text_of(start)} continued from {source['url']}, which has been "
                f"{'replaced' if is_in_place else 'deleted'}; rerun from a period whose model "
                "before it is still there, or from the first"
            )


def forget_from(ledger: Ledger, start: dt.datetime) -> int:
    """Has this period and the later ones run again. Returns how many had been done."""
    busy = "a period is running; try again when it has ended"
    with ledger.locked("definition", None), ledger.locked("periods", busy):
        record = ledger.read()
        schedule_of(record).at(start)
        if (first := next(ledger.unfinished(record), None)) and first.start < start:
            raise Error(f"the earlier period {first} is not done; rerun from there")
        _require_start(ledger, start)
        done = [each for each in ledger.starts("done") if each >= start]
        for each in done:
            # Those versions may still be live, so pruning must know of them.
            if published := (ledger.outcome("done", each) or {}).get("published"):
                record["published_before"][text_of(each)] = published
        record["revision"] += 1
        record["resume"] = text_of(start)
        # Only the latest should publish.
        record["catch_up_before"] = max([record["catch_up_before"], *map(text_of, done)])
        ledger.write(record)
        for state in ("tried", "done"):
            for each in reversed([each for each in ledger.starts(state) if each >= start]):
                ledger.drop(state, each)
        airflow.write_dag(ledger, record)
    return len(done)
