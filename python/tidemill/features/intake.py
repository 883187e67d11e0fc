"""Commits rows to a set's table and its dead letters. Those of a stream get there exactly once."""

import collections
import json
import uuid
from collections.abc import Mapping
from typing import Any

from tidemill._engine import native
from tidemill.delta import Conflict
from tidemill.features.offline import Offline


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
            written = json.loads(native.ingest(self.stored, data, replay, self._options(), quiet))
            self._commit(written, {f"once/{once}": 0} if once and written["rows"] else {})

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
        for tries_left in reversed(range(100 if lanes else 0)):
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
        self.table.refresh()
        self.letters.refresh()
        marks = {lane: _or_none_read(self.table.mark(lane)) for lane in lanes}
        ahead = {lane: through for lane, through in lanes.items() if through > marks[lane]}
        if not ahead:
            return
        dead: list[str] = []
        # Dead letters are committed first, so they are ahead after a crash between the two.
        if any(self._letters_mark(lane) > marks[lane] for lane in ahead):
            own = f"feature_set = '{self.stored.name}' AND transform_name LIKE '%live'"
            recent = f"{own} AND arrival_number >= {messages.least_arrival_number()}"
            dead = self.letters.scan(["origin"], recent).read_all()["origin"].to_pylist()
        written = messages.ingest(self.stored, [*marks.values()], dead, self._options())
        self._commit(json.loads(written), ahead)

    def _letters_mark(self, lane: str) -> int:
        return _or_none_read(self.letters.mark(f"{self.stored.name}/{lane}"))

    def _commit(self, written: dict[str, Any], marks: Mapping[str, int]) -> None:
        if written["dead_letters"]:
            self.letters.add(
                written["dead_letter_files"],
                {
                    f"{self.stored.name}/{lane}": max(through, self._letters_mark(lane))
                    for lane, through in marks.items()
                },
            )
            self.report["dead_letters"] += written["dead_letters"]
            self.report["first_problem"] = self.report["first_problem"] or written["first_problem"]
        self.table.add(written["files"], marks)
        self.report["rows"] += written["rows"]
        if len(self.report["unknown_fields"]) < 100:
            self.report["unknown_fields"].update(written["unknown_fields"])

    def _options(self) -> native.IngestOptions:
        return native.IngestOptions(
            self.table.url,
            self.letters.url,
            self.report["job_name"],
            self._max_ahead,
            self.neighbours,
        )


def _or_none_read(mark: int | None) -> int:
    return -1 if mark is None else mark
