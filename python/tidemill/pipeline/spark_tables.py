"""Inputs and outputs that are tables of Spark's catalog. Their rows stay in Spark."""

import re
import urllib.parse
from collections.abc import Mapping
from typing import Any, ClassVar

from tidemill._engine import Error, native
from tidemill.pipeline.fingerprints import digest_of
from tidemill.pipeline.modules import Input, Node, TableOutput, Upstream
from tidemill.pipeline.results import is_lazy
from tidemill.tables.frame import library_of
from tidemill.tables.verbs import collect

# In these, the files alone decide the rows.
_PLAIN_FORMATS = ("parquet", "orc", "csv", "json", "avro")


class _InCatalog(Node):
    connection_types = ("hive",)
    needs = ("connection", "table")
    #: It may have `{date}`.
    table: ClassVar[Any] = None

    def _name(self, ending: str = "") -> str:
        parts = [*self.connection_of().schema.split("."), self.dated(self.table) + ending]
        if not all(re.fullmatch(r"\w+", part) for part in parts):
            raise Error(f"a name in Spark's catalog has letters, digits and _: {'.'.join(parts)}")
        return ".".join(f"`{part}`" for part in parts)

    def _exists(self) -> bool:
        return bool(self.connect().catalog.tableExists(self._name()))

    def _version(self) -> object:
        from pyspark.sql import functions

        spark = self.connect()
        spark.catalog.refreshTable(self._name())
        frame = spark.table(self._name())
        facts = dict(row[:2] for row in spark.sql(f"DESCRIBE EXTENDED {self._name()}").collect())
        if facts.get("Provider", "").lower() not in _PLAIN_FORMATS:
            row = functions.xxhash64(functions.to_json(functions.struct("*"))).cast("decimal(38)")
            return frame.schema.json(), tuple(frame.select(functions.sum(row)).first())
        # Spark gives each file that it writes a new name, and other programs may not.
        files = sorted(map(urllib.parse.urlsplit, frame.inputFiles()))
        local = [urllib.parse.unquote(file.path) for file in files if file.scheme == "file"]
        return frame.schema.json(), files, [native.TableFiles(path).stamps() for path in local]


class SparkInput(_InCatalog, Input):
    """Modules get a Spark DataFrame."""

    lazy = True

    def check(self) -> None:
        if not self._exists():
            raise Error(f"Spark's catalog has no table {self._name()}")

    def reads(self, destination: str) -> bool:
        return destination == self._name()

    def version(self) -> object:
        return self._version()

    def doit(self) -> Any:
        return self.connect().table(self._name())


class SparkOutput(_InCatalog, TableOutput):
    def destination(self) -> str:
        return self._name()

    def check(self) -> None:
        super().check()
        self._name()

    def state(self) -> object:
        return self._exists() and (self.mode != "overwrite" or self._version())

    def _frame(self, upstream: Upstream) -> Any:
        value = upstream.query()
        if library_of(type(value)) == "pyspark":
            return value
        if is_lazy(value) and hasattr(value.database, "session"):
            return collect(value, kind="spark")
        return self.connect().createDataFrame(upstream.stream().read_all())

    def _write(self, upstream: Upstream) -> Mapping[str, Any] | None:
        spark, name, exists = self.connect(), self._name(), self._exists()
        if self._leaves_alone(exists):
            return {"note": self.LEFT_ALONE}
        key = f"tidemill.{digest_of(self._mark())}"
        note = f"SET TBLPROPERTIES ('{key}' = 'appended')"
        if exists and self.mode == "append":
            marks = dict(map(tuple, spark.sql(f"SHOW TBLPROPERTIES {name}").collect()))
            if key in marks and not spark.table(name).isEmpty():
                return {"note": self.HAS_THEM}
            frame = self._frame(upstream)
            names = spark.table(name).columns
            if sorted(map(str.lower, frame.columns)) != sorted(map(str.lower, names)):
                raise Error(f"{name} has the columns {names}, and the rows have {frame.columns}")
            frame.select(*(frame[f"`{each}`"] for each in names)).write.insertInto(name)
            spark.sql(f"ALTER TABLE {name} {note}")
            return None
        # Spark's own overwrite drops the table before it writes.
        new, old = self._name("_tidemill_new"), self._name("_tidemill_old")
        self._frame(upstream).write.saveAsTable(new, mode="overwrite")
        spark.sql(f"ALTER TABLE {new} {note}")
        if exists:
            spark.sql(f"DROP TABLE IF EXISTS {old}")
            spark.sql(f"ALTER TABLE {name} RENAME TO {old}")
        spark.sql(f"ALTER TABLE {new} RENAME TO {name}")
        spark.sql(f"DROP TABLE IF EXISTS {old}")
        return None
