"""Puts an Arrow table on each backend."""

import itertools

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
import tidemill as tm

IN_MEMORY = ["arrow", "pandas", "polars"]
DATABASES = ["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)]
SPARK = pytest.param("spark", marks=pytest.mark.slow)
SQL_TYPES = {
    pa.int64(): sa.BigInteger(),
    pa.int32(): sa.Integer(),
    pa.float64(): sa.Double(),
    pa.bool_(): sa.Boolean(),
    pa.string(): sa.Text(),
    pa.date32(): sa.Date(),
    pa.timestamp("us"): sa.DateTime(),
    pa.timestamp("us", "UTC"): sa.DateTime(timezone=True),
}
_numbers = itertools.count()


class Backend:
    def __init__(self, name, place=None):
        self.name = name
        self.place = place

    def __call__(self, table):
        table = pa.table(table)
        if self.name == "arrow":
            return pa.concat_tables([table[:2], table[2:]])
        if self.name == "pandas":
            nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
            has_nulls = {column.type for column in table.columns if column.null_count}
            return table.to_pandas(
                types_mapper=lambda t: nullable.get(t) if t in has_nulls else None
            )
        if self.name == "polars":
            return pl.from_arrow(table)
        if self.name == "spark":
            from pyspark.sql.pandas.types import from_arrow_schema

            schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
            return tm.tbl(self.place.createDataFrame(table, schema))
        columns = (
            sa.Column(field.name, SQL_TYPES[field.type], key=f"c{at}")
            for at, field in enumerate(table.schema)
        )
        stored = sa.Table(f"Table {next(_numbers)}", sa.MetaData(), *columns)
        with self.place.begin() as connection:
            connection.execute(sa.schema.CreateTable(stored))
            # Backwards, so that nothing can lean on the order in which rows are stored.
            rows = table.rename_columns(stored.c.keys()).to_pylist()[::-1]
            if rows:
                connection.execute(stored.insert(), rows)
        return tm.tbl(self.place, stored.name)

    def ordered(self, columns):
        """With an `id`, by which a database orders it."""
        table = pa.table(columns)
        return (
            self(table.append_column("id", [range(len(table))]))
            >> tm.arrange("id")
            >> tm.select(-tm._.id)
        )


def columns_of(table):
    return tm.collect(table, "arrow").to_pydict()


@pytest.fixture
def backend(request):
    name = request.param
    if name in IN_MEMORY:
        yield Backend(name)
    elif name == "spark":
        yield Backend(name, request.getfixturevalue("spark"))
    else:
        url = (
            request.getfixturevalue("postgresql") if name == "postgresql" else f"{name}:///:memory:"
        )
        engine = sa.create_engine(url)
        yield Backend(name, engine)
        engine.dispose()


def on(*names):
    return pytest.mark.parametrize("backend", names, indirect=True)


everywhere = on(*IN_MEMORY, *DATABASES, SPARK)
