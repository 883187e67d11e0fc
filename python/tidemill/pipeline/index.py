"""The SQLite file that says which result belongs to which code, settings, inputs and date."""

import contextlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tidemill._engine import Error

PREVIOUS = "the previous result"
_FORMAT = 1
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    pipeline, module, key, reads, parts, slot, state, kind, digest, used,
    PRIMARY KEY (pipeline, module, key, reads));
CREATE INDEX IF NOT EXISTS entries_by_use ON entries (pipeline, module, used);
CREATE TABLE IF NOT EXISTS periods (
    pipeline, module, time, date, kind, digest, basis, used,
    PRIMARY KEY (pipeline, module, time));
CREATE TABLE IF NOT EXISTS checksums (path PRIMARY KEY, stamp, checksum);
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, pipeline, date, started, seconds, status, ran, cached, error);
CREATE TABLE IF NOT EXISTS module_runs (
    run, pipeline, module, date, started, seconds, status, reason, metadata, error);
CREATE INDEX IF NOT EXISTS module_runs_by_module ON module_runs (pipeline, module);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
#: Of each module, pruning spares the results of so many of the latest dates.
_PERIODS_KEPT = 2


@dataclass(frozen=True)
class Entry:
    module: str
    #: The hash of `parts`: its code, its inputs' digests, and an input's version.
    key: str
    reads: dict[str, str]
    parts: dict[str, Any]
    #: An output's destination, which has only one entry, and how that was left.
    slot: str | None
    state: str | None
    #: Empty for what is not stored.
    kind: str
    digest: str


def _entry(row: sqlite3.Row) -> Entry:
    reads, parts = json.loads(row["reads"]), json.loads(row["parts"])
    rest = (row[name] for name in ("slot", "state", "kind", "digest"))
    return Entry(row["module"], row["key"], reads, parts, *rest)


class Index:
    """Of one pipeline. Thread-safe. Without `writes`, it leaves the disk as it is."""

    def __init__(self, folder: str, pipeline: str, writes: bool) -> None:
        self.pipeline = pipeline
        self._path = os.path.join(folder, "index.db")
        self._writes = writes
        self._lock = threading.RLock()
        is_there = writes or (os.path.exists(self._path) and os.path.getsize(self._path) > 0)
        self._database = sqlite3.connect(
            self._path if is_there else ":memory:",
            60,
            isolation_level=None,
            check_same_thread=False,
        )
        self._database.row_factory = sqlite3.Row
        if (found := self.query("PRAGMA user_version")[0][0]) > _FORMAT:
            raise Error(f"{self._path} has format {found}, which needs a later Tidemill")
        if found == 0:
            self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        try:
            with self._lock:
                return self._database.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise Error(f"{self._path}: {error}") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._database:
            self.query("BEGIN IMMEDIATE")
            yield

    def _of(self, module: str, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.query(sql.format("pipeline = ? AND module = ?"), self.pipeline, module, *values)

    def entries(self, module: str, key: str) -> list[Entry]:
        sql = "SELECT * FROM entries WHERE {} AND key = ? ORDER BY +used DESC"
        return [*map(_entry, self._of(module, sql, key))]

    def latest(self, module: str) -> Entry | None:
        rows = self._of(module, "SELECT * FROM entries WHERE {} ORDER BY used DESC LIMIT 1")
        return _entry(rows[0]) if rows else None

    def put(self, entry: Entry, time_of_run: int, date: str) -> None:
        """Within a transaction. It also stands for the module's result on this date."""
        if entry.slot:
            self._of(entry.module, "DELETE FROM entries WHERE {} AND slot = ?", entry.slot)
        whose, result = (self.pipeline, entry.module), (entry.kind, entry.digest, time.time())
        facts = json.dumps(entry.reads, sort_keys=True), json.dumps(entry.parts)
        values = (*whose, entry.key, *facts, entry.slot, entry.state, *result)
        self.query("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *values)
        self._put_period(entry, time_of_run, date)

    def touch(self, entry: Entry, time_of_run: int, date: str) -> None:
        """As `put`, for one that was found, and that another run may since have dropped."""
        found = "UPDATE entries SET used = ?5 WHERE {} AND key = ?3 AND reads = ?4 RETURNING 1"
        sql = found.format("pipeline = ?1 AND module = ?2")
        reads = json.dumps(entry.reads, sort_keys=True)
        if self.query(sql, self.pipeline, entry.module, entry.key, reads, time.time()):
            self._put_period(entry, time_of_run, date)

    def _put_period(self, entry: Entry, time_of_run: int, date: str) -> None:
        if entry.kind:
            result = entry.kind, entry.digest, entry.reads.get(PREVIOUS), time.time()
            values = self.pipeline, entry.module, time_of_run, date, *result
            self.query("REPLACE INTO periods VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *values)

    def drop(self, entry: Entry) -> None:
        reads = json.dumps(entry.reads, sort_keys=True)
        sql = "DELETE FROM entries WHERE {} AND key = ? AND reads = ?"
        self._of(entry.module, sql, entry.key, reads)

    def periods_before(self, module: str, time_of_run: int) -> list[sqlite3.Row]:
        sql = "SELECT date, kind, digest, basis FROM periods WHERE {} AND time < ? ORDER BY time"
        return self._of(module, sql, time_of_run)

    def checksum(self, path: str, stamp: str) -> str | None:
        rows = self.query(
            "SELECT checksum FROM checksums WHERE path = ? AND stamp = ?", path, stamp
        )
        return rows[0][0] if rows else None

    def put_checksums(self, found: Mapping[str, tuple[str, str]]) -> None:
        if found and self._writes:
            with self.transaction():
                for path, (stamp, checksum) in found.items():
                    self.query("REPLACE INTO checksums VALUES (?, ?, ?)", path, stamp, checksum)

    def prune(self, before: float, modules: Iterable[str]) -> set[str]:
        """Forgets what was last used before then. Returns the digests that any pipeline needs."""
        same = "other.pipeline = own.pipeline AND other.module = own.module"
        present = "own.module IN (SELECT value FROM json_each(?3))"
        values = self.pipeline, before, json.dumps([*modules])
        with self.transaction():
            self.query(
                f"""DELETE FROM entries AS own WHERE pipeline = ?1 AND used < ?2
                AND slot IS NULL AND NOT
                ({present} AND used = (SELECT MAX(used) FROM entries other WHERE {same}))""",
                *values,
            )
            # The date stays, so that no later one silently continues from one further back.
            self.query(
                f"""UPDATE periods AS own SET digest = '' WHERE pipeline = ?1 AND used < ?2 AND NOT
                ({present} AND time IN (SELECT time FROM periods other WHERE {same}
                ORDER BY time DESC LIMIT {_PERIODS_KEPT}))""",
                *values,
            )
            for (path,) in self.query("SELECT path FROM checksums"):
                if not os.path.exists(path):
                    self.query("DELETE FROM checksums WHERE path = ?", path)
        needed = self.query("SELECT digest FROM entries UNION SELECT digest FROM periods")
        return {digest for (digest,) in needed}
