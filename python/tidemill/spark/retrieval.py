"""Point-in-time retrieval in three stages: deal by key, join, and write in the rows' order.

A set that costs less to read in every task than to shuffle is joined in the last stage instead.
"""

import contextlib
import dataclasses
import functools
import itertools
import json
import operator
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from tidemill._engine import Error, native
from tidemill.data import Path, paths_in
from tidemill.delta import Delta
from tidemill.features import FeatureStore
from tidemill.features.offline import history
from tidemill.features.sources import location_of
from tidemill.spark.parcels import COLUMNS, Parcel, delivered, opened, sent_by
from tidemill.spark.tasks import Batches, numbered, numbers_in, reports_of
from tidemill.streams import reader_of

_NOTE = -1
_TASKS_FOR_A_CORE = 4
_ROWS_FOR_A_JOIN = 5_000_000
_STORED_BYTES_FOR_A_JOIN = 256 << 20
_STORED_BYTES_OF_A_QUESTION = 16
# As measured: a join through Spark's shuffle, over the same join within one process.
_COST_OF_A_SHUFFLE = 4


def _shares(files: Sequence[str], most: int) -> list[list[str]]:
    size = -(-len(files) // most)
    return [list(files[first : first + size]) for first in range(0, len(files), size)]


@dataclass(frozen=True)
class _Past:
    """A share of a set's history: some files, or else a table that only `deltalake` can read."""

    part: int
    is_delta: bool
    files: list[str]
    url: str


@dataclass(frozen=True)
class _Work:
    """All that an executor needs to know."""

    sets: dict[str, str]
    features: list[str]
    full_names: bool
    options: tuple[str, bool, int]
    #: The files of each share of the entity rows.
    entities: list[list[str]]
    folder: str
    format: str
    past: Sequence[_Past] = ()
    #: The parts that are not shuffled, each with all of its history if it has any.
    unshuffled: Mapping[int, _Past | None] = dataclasses.field(default_factory=dict)
    key_shares: int = 1

    def plan(self) -> native.Plan:
        sets = {name: native.FeatureSet(text) for name, text in self.sets.items()}
        return native.Plan(self.features, self.full_names, sets)

    def _rows(self, share: int) -> native.Retrieval:
        files, options = native.Dataset.from_files(self.entities[share]), self.options
        return native.retrieval(
            files, pa.schema([]), self.plan(), native.RetrievalOptions(*options), True
        )

    def _history(self, past: _Past) -> Any:
        if past.files:
            return native.Dataset.from_files(past.files)
        stored, columns = next(
            each[1:3] for each in self.plan().stored_parts() if each[0] == past.part
        )
        return history(stored, Delta.open(past.url) or past.url, columns)

    def survey(self, batches: Batches) -> Iterator[Any]:
        for share in numbers_in(batches):
            rows = self._rows(share)
            columns = [f"{field.name} {field.type}" for field in reader_of(rows.stream()).schema]
            yield share, rows.rows(), rows.time_range(), columns

    def deal(self, batches: Batches) -> Batches:
        """The tasks of the entity rows come first, and then those of the history."""
        plan, shares = self.plan(), self.key_shares
        parts = [part for part, *_ in plan.stored_parts() if part not in self.unshuffled]
        for task in numbers_in(batches):
            if task < len(self.entities):
                rows = self._rows(task)
                for part in parts:
                    ask = functools.partial(native.send_questions, rows, task, part, shares)
                    yield from sent_by(ask, part, task)
                continue
            past = self.past[task - len(self.entities)]
            data = self._history(past)
            tell = functools.partial(
                native.send_history, plan, past.part, data, past.is_delta, shares
            )
            yield from sent_by(tell, past.part, task)

    def join(self, batches: Batches) -> Batches:
        for (address, part), parcels in itertools.groupby(opened(batches), lambda p: p[:2]):
            share = native.KeyShare(self.plan(), part, native.RetrievalOptions(*self.options))
            for parcel in parcels:
                share.add(parcel.content, parcel.sender >= len(self.entities))
            counts: list[int] = []

            def answer(send: Any, share: Any = share, counts: list[int] = counts) -> None:
                counts += share.answer(len(self.entities), send)

            yield from sent_by(answer, part, address)
            yield Parcel(0, _NOTE, address, 0, json.dumps([part, *counts]).encode()).batch()

    def call_up(self, batches: Batches) -> Batches:
        """A share that needs no answers must still be written."""
        return (Parcel(share, _NOTE, 0, 0, b"").batch() for share in numbers_in(batches))

    def write(self, batches: Batches) -> Iterator[Any]:
        for share, own in itertools.groupby(opened(batches), operator.attrgetter("address")):
            rows = self._rows(share)
            for part, parcels in itertools.groupby(own, operator.attrgetter("part")):
                contents = (parcel.content for parcel in parcels)
                if part == _NOTE:
                    yield from map(json.loads, filter(None, contents))
                else:
                    native.take_answers(rows, part, functools.partial(next, contents, b""))
            for part, past in self.unshuffled.items():
                data, is_delta = self._history(past) if past else None, bool(past and past.is_delta)
                counts = json.loads(rows.join(part, data, is_delta, True))
                yield part, counts["matched"], counts["hidden"]
            native.write_files(rows, self.folder, f"{share:06}-", self.format)


def _surveyed(spark: Any, work: _Work) -> tuple[_Work, int, tuple[int, int] | None]:
    """Without empty shares; and the number of rows, and the range of their times."""
    reports = reports_of(numbered(spark, len(work.entities)), work.survey)
    found = sorted(report for report in reports if report[1])
    if not found:
        raise Error(f"{work.entities[0][0]} has no rows")
    for share, _, _, columns in found:
        if columns != found[0][3]:
            raise Error(
                f"{work.entities[share][0]}: the entity rows' columns differ from those before"
            )
    times = [time for report in found for time in report[2] or ()]
    kept = dataclasses.replace(work, entities=[work.entities[report[0]] for report in found])
    return kept, sum(report[1] for report in found), (min(times), max(times)) if times else None


def _planned(spark: Any, store: FeatureStore, work: _Work) -> _Work:
    cores = spark.sparkContext.defaultParallelism
    work, rows, times = _surveyed(spark, work)
    past, joins = [], rows // _ROWS_FOR_A_JOIN
    unshuffled: dict[int, _Past | None] = {}
    for part, stored, columns, reach in work.plan().stored_parts():
        store._drain(stored)
        source = store._offline.source_of(stored)
        data = times and history(
            stored, source, columns, times[0] - reach if reach else None, times[1]
        )
        if not data:
            unshuffled[part] = None
            continue
        is_delta = isinstance(source, Delta)
        url, size = (source.url, source.bytes) if isinstance(source, Delta) else (source, 0)
        # While one task reads it all, the other cores wait or do the same.
        readers = max(len(work.entities), cores)
        questions = rows * _STORED_BYTES_OF_A_QUESTION / size if size else 0
        if readers <= _COST_OF_A_SHUFFLE * (1 + questions):
            unshuffled[part] = _Past(part, is_delta, data.files, url)
            continue
        shares = _shares(data.files, _TASKS_FOR_A_CORE * cores) if data.files else [[]]
        past += [_Past(part, is_delta, files, url) for files in shares]
        joins = max(joins, size // _STORED_BYTES_FOR_A_JOIN)
    return dataclasses.replace(
        work, past=past, unshuffled=unshuffled, key_shares=max(joins, 2 * cores)
    )


def _write_all(spark: Any, work: _Work) -> list[Any]:
    """Gives the counts of matches, each after the number of its part."""
    shares = len(work.entities)
    if not work.past:
        return reports_of(numbered(spark, shares), lambda rows: work.write(work.call_up(rows)))
    dealt = numbered(spark, shares + len(work.past)).mapInArrow(work.deal, COLUMNS)
    answers = delivered(dealt, work.key_shares).mapInArrow(work.join, COLUMNS)
    calls = spark.range(0, shares, 1, 1).mapInArrow(work.call_up, COLUMNS)
    return reports_of(delivered(answers.union(calls), shares), work.write)


def retrieve(
    spark: Any,
    store: FeatureStore,
    entities: Any,
    features: Sequence[str],
    folder: Path | None = None,
    format: str = "parquet",
    *,
    full_feature_names: bool = False,
    as_known: bool = True,
    timestamp: str = "event_timestamp",
    max_memory: str | int = "1GB",
) -> str:
    """As `get_historical_features(...).write(folder, format)`, with `max_memory` for each task.

    `entities` are files that every executor can read, or a Spark DataFrame.
    """
    staging = f"{store._offline.url}/training-sets/{uuid.uuid4().hex}"
    path = staging if folder is None else location_of(folder)
    native.check_destination(path, format)
    names = [features] if isinstance(features, str) else list(features)
    native.Plan(names, full_feature_names, store._registry)
    sets = {each["name"]: json.dumps(each) for each in store.describe()}
    options = timestamp, as_known, native.parse_size(str(max_memory))
    with _files_of(entities, f"{staging}-entities") as files:
        most = _TASKS_FOR_A_CORE * spark.sparkContext.defaultParallelism
        work = _Work(sets, names, full_feature_names, options, _shares(files, most), path, format)
        counts = _write_all(spark, _planned(spark, store, work))
    for part, stored, _, _ in work.plan().stored_parts():
        matched, hidden = (sum(each[at] for each in counts if each[0] == part) for at in (1, 2))
        native.require_a_match(stored.name, matched, hidden)
    native.write_file(f"{path}/_SUCCESS", b"")
    return path


@contextlib.contextmanager
def _files_of(entities: Any, staging: str) -> Iterator[list[str]]:
    """A DataFrame is written first, since each stage must find the same rows in the same order."""
    if (paths := paths_in(entities)) is not None:
        yield native.Dataset.from_files(paths).files
        return
    if not hasattr(entities, "mapInArrow"):
        raise TypeError(
            f"entities must be paths or a Spark DataFrame, not {type(entities).__name__}"
        )

    def write(batches: Batches) -> Iterator[str]:
        if (first := next(batches, None)) is not None:
            url = f"{staging}/{TaskContext.get().partitionId():09}.parquet"
            rows = pa.RecordBatchReader.from_batches(
                first.schema, itertools.chain([first], batches)
            )
            native.write_table(rows, url, native.Format.PARQUET, None, True)
            yield url

    try:
        if not (files := sorted(reports_of(entities, write))):
            raise Error("the DataFrame has no rows")
        yield files
    finally:
        native.remove_files(staging)
