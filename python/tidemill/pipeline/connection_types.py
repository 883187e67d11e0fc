"""The built-in types of connection. Each imports its library when it is opened."""

import os
import re
import urllib.parse
from typing import Any

from tidemill._engine import Error, native
from tidemill.pipeline.connections import TYPES, Connection


class DirConnection(Connection):
    type = "dir"
    attributes = ("path",)

    def open(self) -> str:
        return self.located("path") or ""

    def test(self, opened: str) -> None:
        if native.kind_of_file(opened) != "folder":
            raise Error(f"{opened}: no such folder")

    def identity(self) -> str:
        return self.open()


TYPES["hdfs"] = DirConnection


class JdbcConnection(Connection):
    type = "jdbc"
    attributes = ("url",)
    optional = ("user", "password", "schema")
    url: str
    user: str | None
    password: str | None
    schema: str | None

    def database_file(self) -> str | None:
        found = re.fullmatch(r"jdbc:(?:sqlite|duckdb):(.+)|(?:sqlite|duckdb)\S*?:///(.+)", self.url)
        path = found and os.path.expanduser((found[1] or found[2]).partition("?")[0])
        return path and os.path.normpath(os.path.join(self._folders["url"], path))

    def identity(self) -> str:
        return self.database_file() or super().identity()

    def open(self) -> Any:
        from tidemill.sql.connecting import engine_for

        try:
            return engine_for(self.url, self.database_file(), self.user, self.password)
        except Error as error:
            raise Error(f"con.{self.name}.url: {error}") from None

    def close(self, opened: Any) -> None:
        opened.dispose()

    def test(self, opened: Any) -> None:
        if (file := self.database_file()) and not os.path.exists(file):
            raise Error(f"{file}: no such file")
        with opened.connect() as connection:
            opened.dialect.get_table_names(connection, self.schema)


class SparkConnection(Connection):
    """Attributes with a dot are Spark's settings, as in con.NAME.spark.executor.memory."""

    type = "spark"
    optional = ("master",)
    master: str | None

    @classmethod
    def _takes(cls, attribute: str) -> bool:
        return attribute.startswith("spark.") or super()._takes(attribute)

    def _builder(self, builder: Any) -> Any:
        settings = {name: value for name, value in self._values.items() if "." in name}
        return builder.config(map=settings | ({"spark.master": self.master} if self.master else {}))

    def open(self) -> Any:
        try:
            from pyspark import SparkContext
            from pyspark.sql import SparkSession
        except ImportError:
            raise Error(f"{self.name} needs PySpark: install Tidemill's spark extra") from None
        from tidemill.spark.session import with_this_python

        self._is_ours = SparkContext._active_spark_context is None
        builder = self._builder(SparkSession.builder) if self._is_ours else SparkSession.builder
        return with_this_python(builder.getOrCreate())

    def close(self, opened: Any) -> None:
        if self._is_ours:
            opened.stop()

    def test(self, opened: Any) -> None:
        opened.range(1).count()


class HiveConnection(SparkConnection):
    type = "hive"
    attributes = ("schema",)
    schema: str

    def _builder(self, builder: Any) -> Any:
        return super()._builder(builder).enableHiveSupport()

    def test(self, opened: Any) -> None:
        if not opened.catalog.databaseExists(self.schema):
            raise Error(f"Spark's catalog has no schema {self.schema!r}")


class EventsConnection(Connection):
    type = "events"
    optional = ("url", "home")

    def address(self) -> str:
        return native.event_store_url(self.located("url"), self.located("home") or self._home)

    def open(self) -> Any:
        from tidemill.events import EventStore

        return EventStore(url=self.address())

    def test(self, opened: Any) -> None:
        opened.apps()


class FeaturesConnection(Connection):
    type = "features"
    optional = ("home", "project", "offline", "online", "event_store", "stream", "spark")
    references = ("online", "event_store")
    project: str | None
    #: The names of a kafka and a spark connection, for a FeatureInput.
    stream: str | None
    spark: str | None

    def open(self) -> Any:
        from tidemill.features import FeatureStore

        return FeatureStore(
            self.located("home") or self._home,
            project=self.project or "default",
            offline=self.located("offline"),
            online=self.located("online"),
            event_store=self.located("event_store"),
            quiet=True,
        )

    def test(self, opened: Any) -> None:
        opened.describe()
        native.kind_of_file(opened.offline)
        native.OnlineStore(self.located("online"), opened.home, opened.project).ping()


class KafkaConnection(Connection):
    """It opens as the source of a feature set, and the settings for `consume`."""

    type = "kafka"
    attributes = ("servers", "topic")
    servers: str
    topic: str

    @classmethod
    def _takes(cls, attribute: str) -> bool:
        # librdkafka checks its own, which all have a dot.
        return "." in attribute or super()._takes(attribute)

    @classmethod
    def _hides(cls, attribute: str) -> bool:
        return attribute in ("ssl.key.pem", "sasl.oauthbearer.config") or super()._hides(attribute)

    def open(self) -> Any:
        from tidemill.features import KafkaSource

        settings = {name: value for name, value in self._values.items() if "." in name}
        return KafkaSource(self.servers, self.topic), settings

    def test(self, opened: Any) -> None:
        native.kafka_partitions(self.servers, self.topic, opened[1])


class RedisConnection(Connection):
    type = "redis"
    attributes = ("url",)
    optional = ("password",)
    url: str
    password: str | None

    def address(self) -> str:
        if not self.url.startswith(("redis://", "rediss://")):
            raise Error(f"con.{self.name}.url must start with redis:// or rediss://")
        if self.password is None:
            return self.url
        parts = urllib.parse.urlsplit(self.url)
        login = f"{parts.username or ''}:{urllib.parse.quote(self.password, safe='')}"
        return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()

    open = address

    def test(self, opened: str) -> None:
        native.OnlineStore(opened, self._home, "default").ping()


class ConsulConnection(Connection):
    type = "consul"
    attributes = ("url", "exports")
    url: str

    def open(self) -> str:
        if not self.url.startswith("consul://"):
            raise Error(f"con.{self.name}.url must be consul://host:port/prefix")
        return self.url

    def test(self, opened: str) -> None:
        native.versions(opened, None)


class DatabricksConnection(Connection):
    type = "databricks"
    attributes = ("host", "token")
    host: str
    token: str

    def open(self) -> Any:
        from tidemill.jobs.databricks import workspace_client

        return workspace_client(self.host, self.token)

    def test(self, opened: Any) -> None:
        next(iter(opened.jobs.list(limit=1)), None)
