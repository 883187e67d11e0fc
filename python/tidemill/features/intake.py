"""Commits rows to a set's table and its dead letters. Those of a stream get there exactly once."""

import collections
import functools
import json
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tidemill._engine import native
from tidemill.delta import Conflict
from tidemill.features.offline import Offline

#: The engine's report of some messages, and the last offset of each of their lanes.
Written = tuple[dict[str, Any], dict[str, int]]
_TRIES = 100


class Intake:
    def __init__(
        self, stored: native.FeatureSet, offline: Offline, job: str, max_ahead: int
    ) -> None:
        self.stored = stored
        self.table = offline.table(stored)
        self.letters = offline.letters()
        #: Other sets on its topic, as project/name.
        self.neighbours: list[str] = []
        self._max_ahead = max_ahead
        self.report: dict[str, Any] = {
            "feature_set": stored.name,
            "rows": 0,
            "dead_letters": 0,
            "first_problem": None,
            "unknown_fields": collections.Counter(),
            "job_name": f"{job}-{uuid.uuid4().hex}",
        }

    def take(
        self, data: native.Dataset, replay: bool, quiet: bool, once: str | None = None
    ) -> None:
        if once is None or self.table.mark(f"once/{once}") is None:
            options = native.IngestOptions(*self.options)
            written = json.loads(native.ingest(self.stored, data, replay, options, quiet))
            self._commit([written], {f"once/{once}": 0} if once and written["rows"] else {})

    def replay(self, quiet: bool) -> None:
        own = f"feature_set = '{self.stored.name}'"
        # A job that is still running may add letters meanwhile, which are later than these.
        seen = self.letters.scan(["job_name", "timestamp"], own).read_all()
        last = seen.group_by("job_name").aggregate([("timestamp", "max")]).to_pylist()
        self.take(native.Dataset.from_table(self.letters.scan(None, own), False), True, quiet)
        jobs = [
            "(job_name = '{}' AND timestamp <= '{}')".format(
                job["job_name"].replace("'", "''"), job["timestamp_max"].isoformat()
            )
            for job in last
        ]
        for first in range(0, len(jobs), 50):
            self.letters.refresh()
            self.letters.delete(f"{own} AND ({' OR '.join(jobs[first : first + 50])})")

    def read(self, stream: native.Stream, milliseconds: int, quiet: bool) -> bool:
        """Commits what comes next, and returns whether the stream has caught up."""
        messages = stream.read(self.mark, milliseconds, quiet)
        lanes = dict(messages.lanes())
        for tries_left in reversed(range(_TRIES if lanes else 0)):
            try:
                self._take_messages(messages, lanes)
            except Conflict:
                if not tries_left:
                    raise
                continue
            stream.release(messages)
            break
        return messages.caught_up

    def mark(self, lane: str) -> int | None:
        self.table.refresh()
        return self.table.mark(lane)

    def _take_messages(self, messages: native.Messages, lanes: Mapping[str, int]) -> None:
        marks = self._marks(lanes)
        ahead = {lane: through for lane, through in lanes.items() if through > marks[lane]}
        if ahead:
            dead = self._dead_already(ahead, marks, messages.least_arrival_number)
            options = native.IngestOptions(*self.options)
            written = messages.ingest(self.stored, [*marks.values()], dead, options)
            self._commit([json.loads(written)], ahead)

    def take_written(
        self, lanes: list[str], write: Callable[[Mapping[str, int], list[str]], list[Written]]
    ) -> None:
        """Commits what other processes `write`, given the marks and the dead letters' origins.

        `lanes` are Kafka's, and gain any that turn up.
        """
        for tries_left in reversed(range(_TRIES)):
            marks = self._marks(lanes)
            least = functools.partial(min, ((mark + 1) << 16 for mark in marks.values()))
            written = write(marks, self._dead_already(marks, marks, least))
            pairs = sorted(pair for _, through in written for pair in through.items())
            ahead = {lane: through for lane, through in pairs if through > marks.get(lane, -1)}
            new = ahead.keys() - marks.keys()
            lanes += new
            try:
                if any(max(self._table_mark(k), self._letters_mark(k)) >= 0 for k in new):
                    raise Conflict("another writer has some of a new partition")
                return self._commit([report for report, _ in written], ahead)
            except Conflict:
                if not tries_left:
                    raise
        return None

    def _marks(self, lanes: Iterable[str]) -> dict[str, int]:
        self.table.refresh()
        self.letters.refresh()
        return {lane: self._table_mark(lane) for lane in lanes}

    def _dead_already(
        self, lanes: Iterable[str], marks: Mapping[str, int], least_arrival: Callable[[], int]
    ) -> list[str]:
        # Dead letters are committed first, so they are ahead after a crash between the two.
        if not any(self._letters_mark(lane) > marks[lane] for lane in lanes):
            return []
        own = f"feature_set = '{self.stored.name}' AND transform_name LIKE '%live'"
        recent = f"{own} AND arrival_number >= {least_arrival()}"
        return list(self.letters.scan(["origin"], recent).read_all()["origin"].to_pylist())

    def _table_mark(self, lane: str) -> int:
        return _or_none_read(self.table.mark(lane))

    def _letters_mark(self, lane: str) -> int:
        return _or_none_read(self.letters.mark(f"{self.stored.name}/{lane}"))

    def _commit(self, reports: list[dict[str, Any]], marks: Mapping[str, int]) -> None:
        if refused := [each for each in reports if each["dead_letters"]]:
            self.letters.add(
                [file for each in refused for file in each["dead_letter_files"]],
                {
                    f"{self.stored.name}/{lane}": max(through, self._letters_mark(lane))
                    for lane, through in marks.items()
                },
            )
            self.report["dead_letters"] += sum(each["dead_letters"] for each in refused)
            self.report["first_problem"] = (
                self.report["first_problem"] or refused[0]["first_problem"]
            )
        self.table.add([file for each in reports for file in each["files"]], marks)
        for each in reports:
            self.report["rows"] += each["rows"]
            if len(self.report["unknown_fields"]) < 100:
                self.report["unknown_fields"].update(each["unknown_fields"])

    @property
    def options(self) -> tuple[str, str, str, int, list[str]]:
        """Those of `native.IngestOptions`."""
        job = self.report["job_name"]
        return self.table.url, self.letters.url, job, self._max_ahead, self.neighbours


def _or_none_read(mark: int | None) -> int:
    return -1 if mark is None else mark
