"""Writes Arrow rows to a table, in one transaction."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from tidemill._engine import Error
from tidemill.sql.databases import DIALECTS, tbl
from tidemill.sql.dialect import arrow_type_of

_ROWS_AT_ONCE = 20_000
_MARKS = "tidemill_appends"


class _ZonedTime(sa.types.UserDefinedType[Any]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "TIMESTAMPTZ"


def _sql_type(field: pa.Field) -> Any:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if pa.types.is_timestamp(kind):
        return _ZonedTime() if kind.tz else sa.DateTime()
    if pa.types.is_decimal(kind):
        return sa.Numeric(kind.precision, kind.scale)
    known = {
        "bool": sa.Boolean(),
        "int": sa.BigInteger(),
        "float": sa.Double(),
        "double": sa.Double(),
        "date": sa.Date(),
        "string": sa.Text(),
        "null": sa.Text(),
        "binary": sa.LargeBinary(),
    }
    name = str(kind).removeprefix("large_").removeprefix("u")
    for start, sql_type in known.items():
        if name.startswith(start):
            return sql_type
    raise Error(f"the column {field.name!r} is of {kind}, which a table in SQL cannot hold")


def _plain(column: pa.Array) -> pa.Array:
    """In a type that every driver takes."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.int64() if pa.types.is_integer(column.type) else pa.float64())
    stays = pa.types.is_boolean(column.type) or "binary" in str(column.type)
    return column if stays else column.cast(pa.large_string())


@dataclass
class Target:
    engine: sa.Engine
    name: str
    schema: str | None

    def state(self, with_rows: bool) -> object:
        """Whether it is there and has rows; `with_rows`, something that changes as they do."""
        with self.engine.connect() as connection:
            table = OpenTable(self, connection)
            if not table.exists:
                return None
            if not with_rows:
                return table.is_empty()
            count = connection.scalar(sa.select(sa.func.count()).select_from(table.plain))
        is_file = self.engine.name != "postgresql"
        return count if is_file else tbl(self.engine, self.name, schema=self.schema).checksum()

    @contextlib.contextmanager
    def transaction(self) -> Iterator["OpenTable"]:
        with self.engine.begin() as connection:
            if self.engine.name == "sqlite":
                # Its driver would commit each CREATE and DROP at once.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif self.engine.name == "postgresql":
                connection.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")
            table = OpenTable(self, connection)
            table.take_turn(self.name)
            yield table


class OpenTable:
    def __init__(self, target: Target, connection: sa.Connection) -> None:
        self._target = target
        self._connection = connection
        self._dialect = DIALECTS[target.engine.name]()
        self.plain = sa.table(sa.quoted_name(target.name, True), schema=target.schema)

    @property
    def exists(self) -> bool:
        return self._has(self._target.name)

    def _has(self, name: str) -> bool:
        return sa.inspect(self._connection).has_table(name, self._target.schema)

    def take_turn(self, name: str) -> None:
        """Two writers would each miss the rows of the other."""
        if self._target.engine.name == "postgresql":
            lock = sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(name, 0))
            self._connection.execute(sa.select(lock))

    def is_empty(self) -> bool:
        return self._connection.scalar(sa.select(1).select_from(self.plain).limit(1)) is None

    def _defined(self, schema: pa.Schema) -> sa.Table:
        columns = [sa.Column(field.name, _sql_type(field), quote=True) for field in schema]
        target = self._target
        return sa.Table(target.name, sa.MetaData(), *columns, schema=target.schema, quote=True)

    def _fits(self, table: sa.Table) -> bool:
        stored = self._dialect.columns_of(self._connection, table.name, table.schema)
        zoned = pa.timestamp("us", "UTC")
        wanted = {
            c.name: zoned if isinstance(c.type, _ZonedTime) else arrow_type_of(c.type)
            for c in table.c
        }
        return stored == wanted

    def replace(self, rows: pa.RecordBatchReader) -> int:
        table = self._defined(rows.schema)
        # With the same columns, it keeps its indexes, grants and views.
        if self.exists and self._fits(table):
            self._connection.execute(sa.delete(self.plain))
        else:
            if self.exists:
                self._connection.execute(sa.schema.DropTable(table))
            self._connection.execute(sa.schema.CreateTable(table))
        return self._insert(table, rows)

    def append_once(self, rows: pa.RecordBatchReader, mark: str) -> int | None:
        """None if rows with this mark were appended before."""
        texts = (sa.Column(name, sa.Text) for name in ("table_name", "mark"))
        marks = sa.Table(_MARKS, sa.MetaData(), *texts, schema=self._target.schema)
        execute, table = self._connection.execute, self._defined(rows.schema)
        if not self._has(_MARKS):
            self.take_turn(_MARKS)
            execute(sa.schema.CreateTable(marks, if_not_exists=True))
        if not self.exists:
            execute(sa.schema.CreateTable(table))
        own = marks.c.table_name == table.name
        if self.is_empty():
            execute(marks.delete().where(own))
        if execute(marks.select().where(own, marks.c.mark == mark)).first():
            return None
        execute(marks.insert().values(table_name=table.name, mark=mark))
        return self._insert(table, rows)

    def _insert(self, table: sa.Table, rows: pa.RecordBatchReader) -> int:
        def quoted(name: str) -> str:
            return '"{}"'.format(name.replace('"', '""'))

        name = ".".join(map(quoted, filter(None, [table.schema, table.name])))
        into = f"{name} ({', '.join(map(quoted, rows.schema.names))})"
        count = 0
        for batch in rows:
            for first in range(0, len(batch), _ROWS_AT_ONCE):
                columns = [*map(_plain, batch.slice(first, _ROWS_AT_ONCE).columns)]
                self._insert_some(into, pa.table(columns, names=[*map(str, range(len(columns)))]))
            count += len(batch)
        return count

    def _insert_some(self, into: str, rows: pa.Table) -> None:
        driver: Any = self._connection.connection.driver_connection
        engine = self._target.engine
        if engine.name == "duckdb":
            driver.register("tidemill_rows", rows)
            driver.execute(f"INSERT INTO {into} SELECT * FROM tidemill_rows")
        elif engine.driver == "psycopg" and not any("binary" in str(t) for t in rows.schema.types):
            import pyarrow.csv

            pyarrow.csv.write_csv(
                rows, text := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False)
            )
            with (
                driver.cursor() as cursor,
                cursor.copy(f"COPY {into} FROM STDIN (FORMAT CSV)") as copy,
            ):
                copy.write(text.getbuffer())
        else:
            into, mark = (into, "?") if engine.name == "sqlite" else (into.replace("%", "%%"), "%s")
            values = zip(*(column.to_pylist() for column in rows.columns), strict=True)
            with contextlib.closing(driver.cursor()) as cursor:
                marks = ", ".join([mark] * rows.num_columns)
                cursor.executemany(f"INSERT INTO {into} VALUES ({marks})", values)
