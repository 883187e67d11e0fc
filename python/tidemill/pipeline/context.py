"""What a module may read of its run, and the record of what it did read."""

import datetime as dt
import functools
import itertools
from dataclasses import dataclass, field
from typing import Any

from tidemill._engine import Error
from tidemill.pipeline.cache import Cache
from tidemill.pipeline.config import Config, is_secret
from tidemill.pipeline.connections import Connection, Connections
from tidemill.pipeline.fingerprints import digest_of
from tidemill.pipeline.index import PREVIOUS, Index
from tidemill.pipeline.results import Result
from tidemill.times import Time, time_of


@dataclass(frozen=True)
class RunDate:
    milliseconds: int
    value: dt.date
    is_given: bool

    @classmethod
    def of(cls, given: Time | None) -> "RunDate":
        time = dt.datetime.now(dt.UTC).date() if given is None else given
        milliseconds = time_of("date", time)
        moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(milliseconds=milliseconds)
        has_time = len(str(time).strip()) > len("2026-03-01")
        return cls(milliseconds, moment if has_time else moment.date(), given is not None)

    def __str__(self) -> str:
        return self.value.isoformat()


@dataclass
class Surroundings:
    """What all the modules of a run share."""

    config: Config
    connections: Connections
    date: RunDate
    index: Index
    cache: Cache
    force: bool = False
    dry_run: bool = False
    #: The settings that any module has used.
    used: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


class Context:
    def __init__(self, name: str, around: Surroundings) -> None:
        self.name = name
        self.around = around
        #: A hash of each thing that was read, such as "the setting rate".
        self.reads: dict[str, str] = {}
        #: Of the results that it requires, by module.
        self.inputs: dict[str, str] = {}
        self._secrets: set[str] = set()

    def now(self, read: str) -> str:
        """What reading this would record."""
        kind, _, name = read.removeprefix("the ").partition(" ")
        if kind == "setting":
            self.around.used.add(name)
            return digest_of(self.around.config.get(name, lenient=True))
        if kind == "connection":
            connections = self.around.connections
            known = name in connections.names
            return digest_of(known and connections.get(name, lenient=True).identity())
        return digest_of(str(self.around.date) if kind == "date" else self._period)

    def _read(self, read: str) -> None:
        if read not in self.reads:
            self.reads[read] = self.now(read)

    def date(self) -> dt.date:
        self._read("the date")
        return self.around.date.value

    def given_date(self) -> str:
        return str(self.around.date) if self.around.date.is_given else ""

    def setting(self, name: str) -> str | None:
        text = self.around.config.get(name)
        if is_secret(name) or name in self._secrets:
            self.around.used.add(name)
            self.around.config.hide(text or "")
        else:
            # It may as well be a word of a vocabulary, so it still counts for the cache.
            if name.lower().endswith("token"):
                self.around.config.hide(text or "")
            self._read(f"the setting {name}")
        return text

    def hide(self, name: str) -> None:
        self._secrets.add(name)

    def connection(self, name: str) -> Connection:
        self._read(f"the connection {name}")
        return self.around.connections.get(name)

    def connect(self, name: str) -> Any:
        self._read(f"the connection {name}")
        return self.around.connections.open(name)

    @functools.cached_property
    def _earlier(self) -> tuple[str, str, str] | None:
        periods = self.around.index.periods_before(self.name, self.around.date.milliseconds)
        for before, period in itertools.pairwise(periods):
            if before["digest"] and period["basis"] not in (None, digest_of(before["digest"])):
                self.around.notes.append(
                    f"{self.name} for {period['date']} continued from an older result "
                    f"for {before['date']}; to take that in, run the dates from {period['date']} on"
                )
                break
        return tuple(periods[-1])[:3] if periods else None

    @property
    def _period(self) -> str | None:
        return self._earlier and self._earlier[2]

    def previous(self) -> Result | None:
        if not self.around.index.pipeline:
            raise Error(
                "without a file, a pipeline needs the setting pipeline.name to have periods"
            )
        self._read(PREVIOUS)
        if self._earlier is None:
            return None
        date, kind, digest = self._earlier
        if result := self.around.cache.find(kind, digest):
            return result
        raise Error(f"its result for {date} is not in the cache; run that date again first")

    def previous_date(self) -> str | None:
        return self._earlier[0] if PREVIOUS in self.reads and self._earlier else None

    def mark(self, period: str) -> str:
        return f"tidemill/{period}/{'/'.join(self.inputs.values())}"
