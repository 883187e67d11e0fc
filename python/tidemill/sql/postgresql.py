from typing import ClassVar

import sqlalchemy as sa

from tidemill.sql.dialect import SQL, Translation


class PostgreSQL(SQL):
    TYPES = SQL.TYPES | {"zoned_timestamp": "TIMESTAMPTZ"}
    TRANSLATIONS: ClassVar[dict[str, Translation]] = {
        # For enums and UUIDs.
        "stored:text": "CAST({0} AS TEXT)",
        "ordered:text": '({0} COLLATE "C")',
        "trim": "BTRIM({0}, {1})",
        "matches": "({0} ~ {1})",
        "replace_matches": "REGEXP_REPLACE({0}, {1}, {2}, 'g')",
        "microseconds": "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
        "from microseconds": "(TIMESTAMP 'epoch' + {0} * INTERVAL '1 microsecond')",
        "min:bool": "BOOL_AND({0})",
        "max:bool": "BOOL_OR({0})",
    }

    def prepare(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")
