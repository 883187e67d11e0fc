"""What a module returns, sorted into the kinds that can be stored."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tidemill._engine import Error
from tidemill.data import is_instance, to_table
from tidemill.tables.frame import Frame, library_of
from tidemill.tables.memory import MemoryFrame
from tidemill.training import Model

TABLES = ("pyarrow", "pandas", "polars")
_COLUMNS = ("Series", "ChunkedArray", "Column")


def is_lazy(value: Any) -> bool:
    """Whether it is a query that a database or Spark has yet to run."""
    is_query = isinstance(value, Frame) and not isinstance(value, MemoryFrame)
    return is_query or library_of(type(value)) == "pyspark"


def _survives_arrow(frame: Any) -> bool:
    from pandas.api.types import infer_dtype

    objects = (column for _, column in frame.items() if column.dtype == object)
    plain = ("string", "bytes", "date", "decimal", "empty")
    return frame.columns.is_unique and all(infer_dtype(each) in plain for each in objects)


def _has_labels(frame: Any) -> bool:
    """Row numbers are no data."""
    return frame.index.dtype.kind != "i" or frame.index.name is not None


def _from_pandas(frame: Any) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=_has_labels(frame) or None)


def sort_out(value: Any) -> tuple[str, Any]:
    """Its kind, and for a table its rows: an Arrow table or reader."""
    if value is None:
        raise Error("it returned None, and must return a table, a model or another object")
    if isinstance(value, MemoryFrame):
        value = value.obj
    library = library_of(type(value))
    if library == "pandas":
        frame = value if is_instance(value, "pandas", "DataFrame") else value.obj
        return ("pandas", _from_pandas(frame)) if _survives_arrow(frame) else ("object", frame)
    if library == "pyspark":
        return "pyarrow", value.toArrow()
    if library:
        return library, pa.table(to_table(value))
    if isinstance(value, Frame):
        return "pyarrow", value.stream()
    if isinstance(value, pa.RecordBatchReader):
        return "pyarrow", value
    if hasattr(type(value), "__arrow_c_stream__") and type(value).__name__ not in _COLUMNS:
        return "pyarrow", pa.RecordBatchReader.from_stream(value)
    if isinstance(value, Iterator):
        return _joined(map(sort_out, value))
    return "model" if isinstance(value, Model) else "object", value


def _in_types_of(first: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        return batch.cast(first)
    except pa.ArrowException as error:
        pairs = zip(first, batch.schema.types, strict=True)
        changes = ", ".join(f"{f.name} as {f.type}, then as {t}" for f, t in pairs if f.type != t)
        raise Error(f"it yielded {changes}; the first part must have the types ({error})") from None


def _joined(parts: Iterator[tuple[str, Any]]) -> tuple[str, pa.RecordBatchReader]:
    def plain(kind: str, rows: Any) -> pa.RecordBatchReader:
        return Result(kind, "", held=rows).stream()

    if (first := next(parts, None)) is None:
        raise Error("it yielded nothing; yield an empty table, so that the columns are known")
    head = plain(*first)

    def batches() -> Iterator[pa.RecordBatch]:
        for rows in itertools.chain([head], itertools.starmap(plain, parts)):
            if rows.schema.names != head.schema.names:
                raise Error(f"it yielded the columns {head.schema.names}, then {rows.schema.names}")
            yield from (_in_types_of(head.schema, batch) for batch in rows)

    return first[0] if first[0] in TABLES else "pandas", relayed(head.schema, batches())


def relayed(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(schema, batches)


def reader_over(rows: Any) -> pa.RecordBatchReader:
    return rows.to_reader() if isinstance(rows, pa.Table) else rows


def consume(rows: pa.RecordBatchReader, use: Callable[[pa.RecordBatchReader], Any]) -> Any:
    """An error in making the rows is raised as it was, where `use` would have only its text."""
    raised: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from rows
        except (Exception, SystemExit) as error:
            raised.append(error)
            raise

    try:
        return use(relayed(rows.schema, batches()))
    except Exception:
        if not raised:
            raise
    raise raised[0]


def _without_index(table: pa.Table) -> pa.Table:
    """An index of labels comes first, under the names that `reset_index` would give."""
    facts = table.schema.pandas_metadata or {}
    index = [name for name in facts.get("index_columns", ()) if isinstance(name, str)]
    unnamed = {name: f"level_{at}" for at, name in enumerate(index) if name.startswith("__index")}
    others = [name for name in table.column_names if name not in index]
    if unnamed and len(index) == 1:
        unnamed = {index[0]: "index"}
        index = [] if table[index[0]].type == pa.int64() else index
    names = [unnamed.get(name, name) for name in (*index, *others)]
    return table.select([*index, *others]).rename_columns(names).replace_schema_metadata()


@dataclass(frozen=True, repr=False)
class Result:
    #: One of TABLES, "model" or "object"; or "lazy" for a query.
    kind: str
    digest: str
    #: It is either stored there, or held.
    path: str | None = None
    held: Any = None

    def table(self) -> pa.Table:
        if self.path is None:
            return self.held if isinstance(self.held, pa.Table) else self.held.read_all()
        with pa.memory_map(self.path) as file:
            return pa.ipc.open_stream(file).read_all()

    def value(self, module: Any = None) -> Any:
        if self.kind == "polars":
            import polars

            return polars.from_arrow(self.table(), rechunk=False)
        if self.kind in TABLES:
            return self.table().to_pandas() if self.kind == "pandas" else self.table()
        if self.path is None:
            return self.held
        if self.kind == "model":
            return module.load_model(self.path)
        with open(self.path, "rb") as file:
            return pickle.load(file)

    def stream(self) -> pa.RecordBatchReader:
        if isinstance(self.held, pa.RecordBatchReader):
            return self.held
        if self.kind in TABLES:
            table = self.table()
            return (_without_index(table) if self.kind == "pandas" else table).to_reader()
        if self.kind == "lazy":
            return reader_over(sort_out(self.held)[1])
        value: Any = None if self.kind == "model" else self.value()
        if not is_instance(value, "pandas", "DataFrame"):
            what = "model" if value is None else type(value).__name__
            raise Error(f"a table is needed, and not a {what}")
        return to_table(value.reset_index() if _has_labels(value) else value).to_reader()
