"""Scores a DataFrame lazily: with the model in each executor, or else through servers."""

import pickle
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.types import DoubleType, StructField, StructType

from tidemill._engine import Error, native
from tidemill.spark.crew import Crew
from tidemill.spark.models import packed
from tidemill.spark.session import setting
from tidemill.spark.tasks import Batches, empty_row, mapped
from tidemill.training.maker import Maker
from tidemill.training.model import Model, Stored
from tidemill.training.scored_tables import refuse_name_in_use, refuse_other_label, scored
from tidemill.training.stages import SessionDefault

_LABEL, _SCORE = -2, -1
_NAMES = "tidemill label", "tidemill score"
# Spark keeps a process for many tasks, which should not each load the model.
_last_loaded: dict[str, tuple[native.Model, Maker]] = {}


@dataclass(frozen=True)
class _Scoring:
    identity: str
    module: bytes
    #: Or else a broadcast of the checkpoint's files.
    stored: Stored | None
    files: Any
    #: Of each output column: that of an input, or _LABEL or _SCORE.
    places: list[int]

    def _load(self) -> tuple[native.Model, Maker]:
        maker = Maker(pickle.loads(self.module))
        if self.stored is not None:
            engine = native.load(self.stored.url, maker)
            self.stored.current_url()
            return engine, maker
        with tempfile.TemporaryDirectory(prefix="tidemill-") as folder:
            for name, content in self.files.value.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(content)
            return native.load(folder, maker), maker

    def _scored(self, engine: native.Model, batches: Batches, threads: int) -> Batches:
        for batch in filter(len, batches):
            table = scored(engine, pa.table(batch), _NAMES, threads, True)
            has_label = table.num_columns > batch.num_columns + 1
            labels = table[_NAMES[0]] if has_label else pa.nulls(len(table), pa.float64())
            columns = [*batch.columns, labels, table[_NAMES[1]]]
            names = [f"c{at}" for at in range(len(self.places))]
            yield from pa.table([columns[at] for at in self.places], names=names).to_batches()

    def alone(self, batches: Batches) -> Batches:
        if self.identity not in _last_loaded:
            _last_loaded.clear()
            _last_loaded[self.identity] = self._load()
        return self._scored(_last_loaded[self.identity][0], batches, TaskContext.get().cpus())

    def keeper(self, index: int, count: int, threads: int) -> native.Keeper:
        assert self.stored is not None
        return native.Keeper.for_scoring(*self.stored[:2], index, count, threads)

    def serve(self, keeper: native.Keeper, server: native.ParameterServer) -> Batches:
        keeper.serve(server)
        yield from ()

    def work(self, link: native.Link, rank: int, rows: Batches, threads: int) -> Batches:
        assert self.stored is not None
        maker = Maker(pickle.loads(self.module))
        engine = native.load_hollow(*self.stored[:2], maker)
        link.attach(engine)
        yield from self._scored(engine, rows, threads)
        link.leave()


def _outputs(frame: Any, label: str, label_name: str, score_name: str) -> list[tuple[str, int]]:
    """Each name and its place. Spark ignores letter case."""
    names, label = [name.lower() for name in frame.columns], label.lower()
    refuse_name_in_use(names, score_name.lower())
    outputs = [(name, at) for at, name in enumerate(frame.columns)]
    if names[0] == "_c0" or label in names:
        refuse_other_label(names, label_name.lower(), label)
        at = names.index(label) if label_name.lower() in names else len(names)
        outputs[at : at + 1] = [(label_name, _LABEL)]
    return [*outputs, (score_name, _SCORE)]


def _require_columns(model: Model, frame: Any) -> None:
    try:
        model.predict(empty_row(frame), quiet=True)
    except Error as error:
        # A model need not have a score for an empty row.
        if "has no column" in str(error):
            raise


def _files_of(model: Model) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="tidemill-") as folder:
        model.save(folder)
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def transform(model: Model, frame: Any) -> Any:
    spark, stored = frame.sparkSession, model._stored
    names = model.output_label_column_name, model.output_prediction_column_name
    outputs = _outputs(frame, model._engine.label, *names)
    _require_columns(model, frame)
    fields = [*frame.schema, *[StructField("", DoubleType())] * 2]
    places = [place for _, place in outputs]
    schema = StructType(
        [
            StructField(f"c{at}", fields[p].dataType, metadata=fields[p].metadata)
            for at, p in enumerate(places)
        ]
    )
    files = None if stored else spark.sparkContext.broadcast(_files_of(model))
    module = packed(getattr(model, "module", None))
    scoring = _Scoring(uuid.uuid4().hex, module, stored, files, places)
    if stored is None or stored.is_export or 2 * stored.bytes <= setting(spark, "workerMemory"):
        return mapped(frame, scoring.alone, schema).toDF(*(name for name, _ in outputs))
    counts = (getattr(model, name, SessionDefault()) for name in ("worker_count", "server_count"))
    crew = Crew.on(spark, *counts)
    # Spark cannot run a part of a barrier stage, as show() and limit() would.
    return (
        crew.run(frame, scoring, schema)
        .repartition(crew.workers)
        .toDF(*(name for name, _ in outputs))
    )
