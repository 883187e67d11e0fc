"""An experiment's submissions, and what became of its periods. docs/formats.md has the files."""

import contextlib
import dataclasses
import datetime as dt
import fcntl
import json
import os
from collections.abc import Iterator
from typing import Any

from tidemill._engine import Error, native
from tidemill.data import Path, path_text
from tidemill.experiment.periods import Period, Schedule
from tidemill.features.sources import location_of
from tidemill.tables.values import missing

FORMAT = 1
_MOST_BYTES = 1 << 30
_STAMP = "%Y%m%dT%H%M%S%z"

Record = dict[str, Any]


def store_url(home: Path | None = None) -> str:
    own = f"{native.home_folder(path_text(home) if home else None)}/experiments"
    return location_of((None if home else os.environ.get("TIDEMILL_EXPERIMENTS")) or own)


def _listed(url: str) -> list[str]:
    return native.list_folder(url) if native.kind_of_file(url) == "folder" else []


def _read(url: str) -> Record | None:
    if native.kind_of_file(url) != "file":
        return None
    try:
        record: Record = json.loads(native.read_file(url, _MOST_BYTES))
    except ValueError as error:
        raise Error(f"{url} is damaged: {error}") from None
    if record["format"] > FORMAT:
        raise Error(f"{url} has format {record['format']}, which needs a later Tidemill")
    return record


def _write(url: str, record: Record) -> None:
    native.write_file(url, json.dumps({"format": FORMAT} | record).encode())


def names_in(store: str) -> list[str]:
    return [name for name in _listed(store) if Ledger(store, name).exists()]


def find(store: str, name: str) -> "Ledger":
    """By its whole name, or by any parts of it that no other has."""
    names = names_in(store)
    found = [each for each in names if f".{name}." in f".{each}."]
    if not found:
        raise missing("experiment", name, names)
    if len(found) > 1:
        raise Error(f"{name!r} could be any of {', '.join(found)}")
    return Ledger(store, found[0])


def schedule_of(record: Record) -> Schedule:
    """Online periods go on where the backfill ends."""
    first, last = record["backfill"] or record["online"], record["online"] or record["backfill"]
    end = last["end"] and max(last["end"], first["end"])
    return Schedule(
        record["interval"], *(t and dt.datetime.fromisoformat(t) for t in (first["start"], end))
    )


def submission_for(record: Record, period: Period) -> tuple[Record, bool]:
    """And whether the period is a catch-up."""
    if record["backfill"] and str(period) <= record["backfill"]["end"]:
        return record["backfill"], True
    return record["online"], str(period) < record["catch_up_before"]


class Ledger:
    def __init__(self, store: str, name: str) -> None:
        self.store, self.name = store, name
        self._url = f"{store}/{name}"

    def exists(self) -> bool:
        return native.kind_of_file(f"{self._url}/experiment.json") == "file"

    def read(self) -> Record:
        if (record := _read(f"{self._url}/experiment.json")) is None:
            raise Error(f"there is no experiment {self.name} in {self.store}")
        return record

    def write(self, record: Record) -> None:
        _write(f"{self._url}/experiment.json", record)

    def sibling(self, job: str) -> "Ledger":
        return Ledger(self.store, f"{self.name.rpartition('.')[0]}.{job}")

    def _file(self, state: str, start: dt.datetime) -> str:
        return f"{self._url}/{state}/{start:%Y%m%dT%H%M%SZ}.json"

    def starts(self, state: str) -> list[dt.datetime]:
        """Of the periods that are "done", or were "tried", in order."""
        stamps = (name.removesuffix(".json") for name in _listed(f"{self._url}/{state}"))
        return sorted(dt.datetime.strptime(s, _STAMP) for s in stamps if not s.startswith("."))

    def outcome(self, state: str, start: dt.datetime) -> Record | None:
        return _read(self._file(state, start))

    def put(self, state: str, start: dt.datetime, outcome: Record) -> None:
        _write(self._file(state, start), outcome)

    def drop(self, state: str, start: dt.datetime) -> None:
        native.remove_files(self._file(state, start))

    def unfinished(self, record: Record) -> Iterator[Period]:
        done = set(self.starts("done"))
        return (period for period in schedule_of(record).periods() if period.start not in done)

    def awaited(self, record: Record, period: Period) -> str | None:
        """An upstream job that has not yet done all of this time."""
        for job in submission_for(record, period)[0]["upstream"]:
            upstream = self.sibling(job)
            done, schedule = set(upstream.starts("done")), schedule_of(upstream.read())
            for each in dataclasses.replace(schedule, end=None).periods():
                if each.start >= period.end:
                    break
                if each.end > period.start and each.start not in done:
                    return str(job)
        return None

    @contextlib.contextmanager
    def locked(self, name: str, busy: str | None, shared: bool = False) -> Iterator[list[int]]:
        """Fails with `busy`, or else waits. Gives descriptors for a child to keep it by."""
        if "://" in self._url:
            yield []
            return
        os.makedirs(self._url, 0o700, exist_ok=True)
        with open(f"{self._url}/{name}.lock", "w") as lock:
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            try:
                fcntl.flock(lock, kind | (fcntl.LOCK_NB if busy else 0))
            except BlockingIOError:
                raise Error(f"{self.name}: {busy}") from None
            yield [lock.fileno()]

    def is_locked(self, name: str) -> bool:
        with contextlib.suppress(Error), self.locked(name, "busy"):
            return False
        return True
