"""Where a query runs: a SQLAlchemy engine, or a Spark session."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from tidemill._engine import Error
from tidemill.sql.dialect import SQL
from tidemill.sql.duckdb import DuckDB
from tidemill.sql.lazy_table import Database, LazyTable
from tidemill.sql.postgresql import PostgreSQL
from tidemill.sql.spark import Spark, SparkText
from tidemill.sql.sqlite import SQLite
from tidemill.tables.frame import library_of
from tidemill.tables.values import missing

DIALECTS: dict[str, type[SQL]] = {"sqlite": SQLite, "postgresql": PostgreSQL, "duckdb": DuckDB}


@dataclass
class Engine(Database):
    dialect: SQL
    engine: sa.Engine

    @contextlib.contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            self.dialect.prepare(connection)
            yield connection

    def compile(self, query: sa.Select[Any]) -> Any:
        return query.compile(self.engine)

    def fetch(self, query: sa.Select[Any]) -> list[Any]:
        with self.connect() as connection:
            return self.dialect.fetch(connection.execute(query))

    def batches(self, query: sa.Select[Any]) -> Iterator[list[Any]]:
        with self.connect() as connection:
            options = {"stream_results": self.engine.name == "postgresql"}
            yield from self.dialect.batches(connection.execute(query, execution_options=options))

    def joined_with(self, other: Database) -> Database | None:
        return self if isinstance(other, Engine) and other.engine is self.engine else None


@dataclass
class SparkSession(Database):
    session: Any
    #: By the names that the query has for them.
    frames: dict[str, Any]
    dialect: SQL = field(default_factory=Spark)

    def compile(self, query: sa.Select[Any]) -> Any:
        return query.compile(dialect=SparkText(paramstyle="named"))

    def spark_frame(self, query: sa.Select[Any], names: Sequence[str]) -> Any:
        compiled = self.compile(query)
        text = str(compiled)
        # Spark makes a view of each frame for the length of the call.
        for name in self.frames:
            text = re.sub(rf"FROM {name}(?!\.)", f"FROM {{{name}}} AS {name}", text)
        return self.session.sql(text, compiled.params, **self.frames).toDF(*names)

    def fetch(self, query: sa.Select[Any]) -> list[Any]:
        names = [f"c{at}" for at in range(len(query.selected_columns))]
        return list(self.spark_frame(query, names).toArrow().columns)

    def joined_with(self, other: Database) -> Database | None:
        if not (isinstance(other, SparkSession) and other.session is self.session):
            return None
        return SparkSession(self.session, self.frames | other.frames)


def _spark_table(frame: Any) -> LazyTable:
    name = f"frame_{uuid.uuid4().hex[:12]}"
    # Spark would substitute ${...} even within a quoted name.
    safe = [f"c{at}" for at in range(len(frame.columns))]
    source = sa.table(name, *map(sa.column, safe))
    columns = {
        f.name: (c, f.type) for f, c in zip(frame.limit(0).toArrow().schema, source.c, strict=True)
    }
    return LazyTable(SparkSession(frame.sparkSession, {name: frame.toDF(*safe)}), source, columns)


def tbl(source: Any, name: str | None = None, *, schema: str | None = None) -> LazyTable:
    """A lazy table: from a SQLAlchemy engine or URL and a table's name, or a Spark DataFrame."""
    if library_of(type(source)) == "pyspark":
        return _spark_table(source)
    engine = sa.create_engine(source) if isinstance(source, str | sa.URL) else source
    if not isinstance(engine, sa.Engine) or name is None:
        raise TypeError("tbl takes a SQLAlchemy engine and a table's name, or a Spark DataFrame")
    if engine.name not in DIALECTS:
        raise missing("dialect", engine.name, DIALECTS)
    database = Engine(DIALECTS[engine.name](), engine)
    with database.connect() as connection:
        try:
            types = database.dialect.columns_of(connection, name, schema)
        except (sa.exc.NoSuchTableError, sa.exc.ProgrammingError) as error:
            connection.rollback()
            if name in (known := database.dialect.tables_of(connection, schema)):
                raise Error(f"the table {name!r} cannot be read: {error}") from error
            raise missing("table", name, known) from None
    quoted: list[sa.ColumnClause[Any]] = [
        sa.column(sa.quoted_name(column, True)) for column in types
    ]
    table = sa.table(sa.quoted_name(name, True), *quoted, schema=schema)
    columns: dict[str, tuple[Any, pa.DataType]] = {
        column: (table.c[column], kind) for column, kind in types.items()
    }
    return LazyTable(database, table, columns)
