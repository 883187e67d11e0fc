from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import IdentifierPreparer

from tidemill.sql.dialect import SQL, Translation

# Its functions on instants would go through the session's time zone.
_MICROSECONDS = (
    "((CAST(UNIX_DATE(CAST({0} AS DATE)) AS BIGINT) * 86400 + HOUR({0}) * 3600 + MINUTE({0}) * 60)"
    " * 1000000 + CAST(EXTRACT(SECOND FROM {0}) * 1000000 AS BIGINT))"
)
_TIME = "(TIMESTAMP_NTZ '1970-01-01 00:00:00' + {0} * INTERVAL '0.000001' SECOND)"


class Spark(SQL):
    TYPES = SQL.TYPES | {
        "float": "DOUBLE",
        "text": "STRING",
        "timestamp": "TIMESTAMP_NTZ",
        "zoned_timestamp": "TIMESTAMP_NTZ",
    }
    TRANSLATIONS: ClassVar[dict[str, Translation]] = {
        "stored:float": "NANVL(CAST({0} AS DOUBLE), NULL)",
        "stored:zoned_timestamp": _TIME.format("UNIX_MICROS({0})"),
        "stored:duration": "CAST(CAST({0} AS DECIMAL(24, 6)) * 1000000 AS BIGINT)",
        "handed over": "{0}",
        "handed over:zoned_timestamp": f"TIMESTAMP_MICROS({_MICROSECONDS})",
        "handed over:duration": "({0} * INTERVAL '0.000001' SECOND)",
        "exact quotient": "({0} DIV NULLIF({1}, 0))",
        "round half to even": "RINT({0})",
        # Its FLOOR and CEIL give 64-bit integers.
        "floor": "CASE WHEN RINT({0}) > {0} THEN RINT({0}) - 1 ELSE RINT({0}) END",
        "ceil": "CASE WHEN RINT({0}) < {0} THEN RINT({0}) + 1 ELSE RINT({0}) END",
        "cast to int:float": "CAST({0} AS BIGINT)",
        "cast to float": "CAST({0} AS DOUBLE)",
        "cast to text:int": "CAST({0} AS STRING)",
        "cast to text:date": "CAST({0} AS STRING)",
        "cast to text:other": "CAST({0} AS STRING)",
        "cast to timestamp": "CAST({0} AS TIMESTAMP_NTZ)",
        "trim": "TRIM(BOTH {1} FROM {0})",
        "ltrim": "TRIM(LEADING {1} FROM {0})",
        "rtrim": "TRIM(TRAILING {1} FROM {0})",
        "contains": "CONTAINS({0}, {1})",
        "matches": "REGEXP_LIKE({0}, {1})",
        "day_of_week": "WEEKDAY({0})",
        "microseconds": _MICROSECONDS,
        "from microseconds": _TIME,
    }

    def fenced(self, query: sa.Select[Any]) -> sa.CTE:
        # It moves nothing past a column that is random.
        return query.add_columns(sa.literal_column("RAND()").label("_fence")).cte()


class _Backticks(IdentifierPreparer):
    def __init__(self, dialect: Any) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")


class SparkText(DefaultDialect):
    """Has SQLAlchemy write Spark's SQL, with values as :name."""

    name = "spark"
    preparer: Any = _Backticks
    supports_native_boolean = True
    supports_statement_cache = False
