import uuid
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import Path
from tidemill.features.sources import location_of
from tidemill.streams import read_all, reader_of


@dataclass(frozen=True, repr=False)
class TrainingSet:
    """Every entity row once, in its order, with its features. `tidemill.train` takes it."""

    _rows: native.Retrieval
    _staging: str
    _quiet: bool
    #: For each feature set: the rows that `matched`, and those whose best match was `hidden`.
    report: dict[str, dict[str, int]]

    def __len__(self) -> int:
        return self._rows.rows()

    def __repr__(self) -> str:
        return f"<training set of {len(self):,} rows: {', '.join(self.stream().schema.names)}>"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.stream()

    def stream(self) -> pa.RecordBatchReader:
        return reader_of(self._rows.stream())

    def to_arrow(self) -> pa.Table:
        return read_all(self.stream())

    def to_pandas(self) -> Any:
        from tidemill.tables.pandas_holder import PandasHolder

        return PandasHolder.of_arrow(self.to_arrow()).data

    to_df = to_pandas

    def write(self, folder: Path | None = None, format: str = "parquet") -> str:
        """Writes Parquet or Avro files to a new or empty folder, and returns its path."""
        path = f"{self._staging}/{uuid.uuid4().hex}" if folder is None else location_of(folder)
        self._rows.write(path, format, self._quiet)
        return path


def list_training_set(folder: Path) -> list[str]:
    """The files that `write` left, in the order of their rows."""
    path = location_of(folder)
    names = native.list_folder(path)
    if "_SUCCESS" not in names:
        raise Error(f"{path} has no _SUCCESS, so it is no whole training set")
    return [f"{path}/{name}" for name in names if name.startswith("part-")]


def read_training_set(folder: Path) -> pa.Table:
    """All of its rows. Avro needs fastavro."""
    import pyarrow.parquet

    tables = []
    for path in list_training_set(folder):
        file = pa.BufferReader(native.read_file(path, 1 << 40))
        is_avro = path.endswith(".avro")
        tables.append(_read_avro(file) if is_avro else pyarrow.parquet.read_table(file))
    return pa.concat_tables(tables, promote_options="default")


def _read_avro(file: Any) -> pa.Table:
    try:
        import fastavro
    except ImportError:
        raise Error("reading Avro needs fastavro: pip install fastavro") from None
    return pa.Table.from_pylist(list(fastavro.reader(file)))
