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

from tidemill._engine import native
from tidemill.spark.crew import Crew
from tidemill.spark.models import packed
from tidemill.spark.session import setting
from tidemill.spark.tasks import Batches
from tidemill.training.maker import Maker
from tidemill.training.model import Model, Stored
from tidemill.training.scored_tables import refuse_name_in_use, scored
from tidemill.training.stages import SessionDefault

# Spark keeps a process for many tasks, which should not each load the model.
_last_loaded: dict[str, tuple[native.Model, Maker]] = {}


@dataclass(frozen=True)
class _Scoring:
    identity: str
    module: bytes
    #: Or else a broadcast of the checkpoint's files.
    stored: Stored | None
    files: Any
    names: tuple[str, str]
    columns: list[str]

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
            table = scored(engine, pa.table(batch), self.names, threads, True)
            columns = [
                table[name] if name in table.column_names else pa.nulls(len(table), pa.float64())
                for name in self.columns
            ]
            yield from pa.table(columns, names=self.columns).to_batches()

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


def _schema(frame: Any, label: str, names: tuple[str, str]) -> StructType:
    refuse_name_in_use(frame.columns, names[1])
    has_label = frame.columns[0] == "_c0" or label.lower() in map(str.lower, frame.columns)
    fields = {field.name: field for field in frame.schema}
    fields |= {name: StructField(name, DoubleType()) for name in names[0 if has_label else 1 :]}
    return StructType(list(fields.values()))


def _files_of(model: Model) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="tidemill-") as folder:
        model.save(folder)
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def transform(model: Model, frame: Any) -> Any:
    spark, stored = frame.sparkSession, model._stored
    names = model.output_label_column_name, model.output_prediction_column_name
    schema = _schema(frame, model._engine.label, names)
    files = None if stored else spark.sparkContext.broadcast(_files_of(model))
    module = packed(getattr(model, "module", None))
    scoring = _Scoring(uuid.uuid4().hex, module, stored, files, names, schema.names)
    if stored is None or stored.is_export or 2 * stored.bytes <= setting(spark, "workerMemory"):
        return frame.mapInArrow(scoring.alone, schema)
    counts = (getattr(model, name, SessionDefault()) for name in ("worker_count", "server_count"))
    crew = Crew.on(spark, *counts)
    # Spark cannot run a part of a barrier stage, as show() and limit() would.
    return crew.run(frame, scoring, schema).repartition(crew.workers)
