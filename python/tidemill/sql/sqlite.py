"""SQLite has no type for times, so within a query they are microseconds."""

import datetime
import re
from collections.abc import Callable
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from tidemill.sql.dialect import DECIMAL, OTHER, SQL, Translation
from tidemill.sql.fragments import Fragment
from tidemill.tables.trees import constant

_DAY = 86_400_000_000


def _microseconds(text: str) -> int:
    return int(constant(datetime.datetime.fromisoformat(text))["value"])


# Its own are missing, know only ASCII, or make 0 of text that is no number.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "lower": str.lower,
    "upper": str.upper,
    "int": int,
    "float": float,
    "time": _microseconds,
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    "replace": lambda text, pattern, replacement: re.sub(pattern, replacement, text),
}


def _part(code: str, then: str = "{}") -> str:
    seconds = "({0} - ({0} % 1000000 + 1000000) % 1000000) / 1000000"
    return then.replace("{}", f"CAST(STRFTIME('%{code}', {seconds}, 'unixepoch') AS INTEGER)")


class SQLite(SQL):
    TYPES = SQL.TYPES | dict.fromkeys(("date", "timestamp", "zoned_timestamp"), "BIGINT")
    REWRITTEN = (*SQL.REWRITTEN, "var")
    # With any EXCLUDE it reads the whole frame for each row.
    SUM_AFRESH = " EXCLUDE NO OTHERS"
    FENCES_TIMES = True
    TRANSLATIONS: ClassVar[dict[str, Translation]] = {
        "stored:float": "CAST({0} AS REAL)",
        "stored:text": "({0} COLLATE BINARY)",
        "stored:date": "TIDEMILL_TIME({0})",
        "stored:timestamp": "TIDEMILL_TIME({0})",
        "stored:zoned_timestamp": "TIDEMILL_TIME({0})",
        # SQLAlchemy replaces its FLOOR by one that fails on null.
        "floor": "(- CEIL(- {0}))",
        "round half to even": "CASE WHEN CEIL({0}) - {0} = 0.5 THEN 2 * ROUND({0} / 2) "
        "ELSE ROUND({0}) END",
        "cast to int:text": "TIDEMILL_INT({0})",
        "cast to float:text": "TIDEMILL_FLOAT({0})",
        "cast to text:date": "DATE({0} / 1000000, 'unixepoch')",
        "cast to date": f"({{0}} - ({{0}} % {_DAY} + {_DAY}) % {_DAY})",
        "cast to date:text": "TIDEMILL_TIME({0})",
        "cast to timestamp": "{0}",
        "cast to timestamp:text": "TIDEMILL_TIME({0})",
        "lower": "TIDEMILL_LOWER({0})",
        "upper": "TIDEMILL_UPPER({0})",
        "ends_with": "(SUBSTR({0}, LENGTH({0}) - LENGTH({1}) + 1) = {1})",
        "contains": "(INSTR({0}, {1}) > 0)",
        "matches": "TIDEMILL_MATCHES({0}, {1})",
        "replace_matches": "TIDEMILL_REPLACE({0}, {1}, {2})",
        "year": _part("Y"),
        "quarter": _part("m", "(({} + 2) / 3)"),
        "month": _part("m"),
        "day": _part("d"),
        "hour": _part("H"),
        "minute": _part("M"),
        "second": _part("S"),
        "day_of_week": _part("w", "(({} + 6) % 7)"),
        "day_of_year": _part("j"),
        "microseconds": "{0}",
        "from microseconds": "{0}",
        "var": None,
    }

    def _plain(self, value: Any, kind: str) -> Any:
        if kind == "date":
            return value * _DAY
        return float(value) if kind == "float" else value

    def prepare(self, connection: sa.Connection) -> None:
        driver: Any = connection.connection.driver_connection
        for name, function in _FUNCTIONS.items():

            def strict(first: Any, *rest: Any, function: Any = function) -> Any:
                return None if first is None else function(first, *rest)

            driver.create_function(f"tidemill_{name}", -1, strict, deterministic=True)

    def columns_of(
        self, connection: sa.Connection, name: str, schema: str | None
    ) -> dict[str, pa.DataType]:
        columns = super().columns_of(connection, name, schema)
        declared = sa.text("SELECT name FROM pragma_table_info(:name, :schema) WHERE type = :type")
        zoned = {"name": name, "schema": schema or "main", "type": "TIMESTAMPTZ"}
        columns |= dict.fromkeys(connection.scalars(declared, zoned), pa.timestamp("us", "UTC"))
        by_value = {"integer": pa.int64(), "real": pa.float64(), "text": pa.large_string()}
        for column, kind in columns.items():
            # A view's computed columns have no declared type.
            if kind in (pa.null(), DECIMAL):
                table = sa.table(name, sa.column(column), schema=schema)
                query = sa.select(Fragment("TYPEOF({0})", table.c[0])).select_from(table).distinct()
                kinds = set(connection.scalars(query)) - {"null"} or {"integer"}
                kinds = {"real"} if kinds == {"real", "integer"} else kinds
                columns[column] = by_value.get(kinds.pop(), OTHER) if len(kinds) == 1 else OTHER
        return columns

    def as_type(self, column: Any, kind: pa.DataType) -> Any:
        if kind == pa.date32():
            column = column.cast(pa.timestamp("us"))
        return column.cast(kind)
