import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from tidemill.sql.dialect import SQL, Translation

# The quicker way that it suggests would go around SQLAlchemy's logging and events.
warnings.filterwarnings("ignore", "Arrow output on a DB-API result", module=__name__)


class DuckDB(SQL):
    TRANSLATIONS: ClassVar[dict[str, Translation]] = {
        "stored:zoned_timestamp": "MAKE_TIMESTAMP(EPOCH_US({0}))",
        "stored:timestamp": "CAST({0} AS TIMESTAMP)",
        "stored:text": "CAST({0} AS TEXT)",
        "stored:duration": "EPOCH_US({0})",
        "exact quotient": "({0} // NULLIF({1}, 0))",
        "round half to even": "ROUND_EVEN({0}, 0)",
        # It would round a fraction.
        "cast to int:text": "CAST(REPLACE({0}, '.', ' point ') AS BIGINT)",
        "matches": "REGEXP_MATCHES({0}, {1})",
        "replace_matches": "REGEXP_REPLACE({0}, {1}, {2}, 'g')",
        "microseconds": "EPOCH_US({0})",
        "from microseconds": "MAKE_TIMESTAMP({0})",
    }

    def columns_of(
        self, connection: sa.Connection, name: str, schema: str | None
    ) -> dict[str, pa.DataType]:
        nothing = (
            sa.select(sa.text("*")).select_from(sa.table(name, schema=schema)).where(sa.false())
        )
        return {
            field.name: pa.duration("us") if pa.types.is_interval(field.type) else field.type
            for field in self._table(connection.execute(nothing)).schema
        }

    def as_type(self, column: Any, kind: pa.DataType) -> Any:
        return column if column.type == pa.uint64() else column.cast(kind)

    def batches(self, result: sa.CursorResult[Any]) -> Iterator[list[Any]]:
        yield self.fetch(result)

    def fetch(self, result: sa.CursorResult[Any]) -> list[Any]:
        return list(self._table(result).columns)

    @staticmethod
    def _table(result: Any) -> pa.Table:
        return result.cursor.to_arrow_table()
