"""Inputs and outputs that are tables of SQLite, PostgreSQL or DuckDB."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tidemill._engine import Error, native
from tidemill.pipeline.checks import require_expression
from tidemill.pipeline.files import wait_out_the_clock
from tidemill.pipeline.modules import Input, Node, TableOutput, Upstream
from tidemill.tables.verbs import filter, select


class _InDatabase(Node):
    connection_types = ("jdbc",)
    needs = ("connection", "table")
    #: It may have `{date}`.
    table: ClassVar[Any] = None

    def _name(self) -> str:
        return self.dated(self.table)

    def _place(self) -> str:
        connection = self.connection_of()
        return f"the table {self._name()} of {connection.database_file() or connection.name}"

    def _is_unmade(self) -> bool:
        """Connecting would make the file."""
        file = self.connection_of().database_file()
        return file is not None and not os.path.exists(file)


class SqlInput(_InDatabase, Input):
    """With `lazy`, modules get a table whose verbs run in the database."""

    columns: ClassVar[Sequence[str] | None] = None
    #: An expression, which the database evaluates.
    where: ClassVar[Any] = None

    def doit(self) -> Any:
        from tidemill.sql import tbl

        if self._is_unmade():
            raise Error(f"{self.connection_of().database_file()}: no such file")
        table = tbl(self.connect(), self._name(), schema=self.connection_of().schema)
        require_expression("where", self.where)
        table = table if self.where is None else filter(table, self.where)
        return table if self.columns is None else select(table, *self.columns)

    def check(self) -> None:
        SqlInput.doit(self)

    def reads(self, destination: str) -> bool:
        return destination == self._place()

    def version(self) -> object:
        table = SqlInput.doit(self)
        if (file := self.connection_of().database_file()) is None:
            return table.names, table.checksum()
        files = [each for each in (file, f"{file}-wal", f"{file}.wal") if os.path.exists(each)]
        files = [each for each in files if os.path.getsize(each)]
        wait_out_the_clock(files)
        return table.query_text(), [native.TableFiles(each).stamps() for each in files]


class SqlOutput(_InDatabase, TableOutput):
    def destination(self) -> str:
        return self._place()

    def _target(self) -> Any:
        from tidemill.sql.writing import Target

        return Target(self.connect(), self._name(), self.connection_of().schema)

    def state(self) -> object:
        return None if self._is_unmade() else self._target().state(self.mode == "overwrite")

    def _write(self, upstream: Upstream) -> Mapping[str, Any] | None:
        if file := self.connection_of().database_file():
            os.makedirs(os.path.dirname(file), exist_ok=True)
        # Before the transaction, which would keep a reader of the same file waiting.
        rows = upstream.stream()
        with self._target().transaction() as table:
            if self._leaves_alone(table.exists):
                return {"note": self.LEFT_ALONE}
            if self.mode != "append":
                return {"rows": table.replace(rows)}
            count = table.append_once(rows, self._mark())
            return {"note": self.HAS_THEM} if count is None else {"rows": count}
