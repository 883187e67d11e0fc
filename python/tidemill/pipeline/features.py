"""The input and the output for the feature store."""

import dataclasses
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tidemill._engine import Error, native
from tidemill.data import to_table
from tidemill.pipeline.modules import Input, Output, Upstream
from tidemill.pipeline.results import consume
from tidemill.tables.values import missing


def _feature_set_place(connection: Any, name: str) -> str:
    return f"the feature set {name} of {connection.name}"


def _on_spark(spark: Any, store: Any, rows: Any, features: Any, options: dict[str, Any]) -> Any:
    from tidemill.features import read_training_set
    from tidemill.spark import retrieve

    staging = f"{store.offline}/{store.project}/training-sets/{uuid.uuid4().hex}"
    entities = f"{staging}/entities.parquet"
    given = {name: value for name, value in options.items() if value is not None}
    try:
        if not native.write_table(to_table(rows), entities, native.Format.PARQUET, None, True)[0]:
            return store.get_historical_features(entities, features, **options)
        return read_training_set(
            retrieve(spark, store, entities, features, f"{staging}/rows", **given)
        )
    finally:
        native.remove_files(staging)


class FeatureInput(Input):
    """The rows of the one module that it requires, with `features` as they were at their times."""

    connection_types = ("features",)
    needs = ("connection", "features", "requires")
    features: ClassVar[Any] = None
    #: Sets to apply, and to bring up to date with their sources, before each run.
    feature_sets: ClassVar[Sequence[Any]] = ()
    timestamp: ClassVar[str] = "event_timestamp"
    full_feature_names: ClassVar[bool] = False
    as_known: ClassVar[bool] = True
    max_memory: ClassVar[str | None] = None

    def reads(self, destination: str) -> bool:
        # A derived set may read any other.
        before, after = _feature_set_place(self.connection_of(), "\0").split("\0")
        return destination.startswith(before) and destination.endswith(after)

    def check(self) -> None:
        if not (self._context.around.dry_run or self.feature_sets):
            self.version()

    def _linked(self, attribute: str, kind: str) -> Any:
        """The opened connection that the feature store's names, if it does."""
        own = self.connection_of()
        if (name := getattr(own, attribute)) and self.connection_of(name).type != kind:
            raise Error(f"con.{own.name}.{attribute} must name a {kind} connection")
        return name and self.connect(name)

    def refresh(self) -> None:
        """Its version also copies what waits in the event store, which a dry run must not."""
        from tidemill.features import EventStoreSource

        if not self.feature_sets:
            return
        topic, settings = self._linked("stream", "kafka") or (None, None)
        sets = [
            dataclasses.replace(each, source=topic)
            if topic and isinstance(getattr(each, "source", None), EventStoreSource)
            else each
            for each in self.feature_sets
        ]
        store = self.connect()
        store.apply(sets)
        for each in sets:
            if getattr(each, "source", None):
                store.consume(each.name, kafka=settings)

    def version(self) -> object:
        return self.connect().version(self.features)

    def doit(self, rows: Any = None) -> Any:
        store = self.connect()
        options = {k: getattr(self, k) for k in ("as_known", "timestamp", "max_memory")}
        options["full_feature_names"] = self.full_feature_names
        if spark := self._linked("spark", "spark"):
            return consume(rows, lambda r: _on_spark(spark, store, r, self.features, options))
        return consume(rows, lambda r: store.get_historical_features(r, self.features, **options))


class FeatureSetOutput(Output):
    """Ingests rows, and the same rows only once. A set that is given whole is applied first."""

    connection_types = ("features",)
    needs = ("connection", "feature_set")
    #: A FeatureSet or WindowSet, or the name of one that is applied.
    feature_set: ClassVar[Any] = None

    def _name(self) -> str:
        return str(getattr(self.feature_set, "name", self.feature_set))

    def destination(self) -> str:
        return _feature_set_place(self.connection_of(), self._name())

    def adds(self) -> bool:
        return True

    def _period(self) -> str:
        return self._context.given_date()

    def check(self) -> None:
        if isinstance(self.feature_set, str) and not self._context.around.dry_run:
            known = [each["name"] for each in self.connect().describe()]
            if self.feature_set not in known:
                raise missing("feature set", self.feature_set, known)

    def state(self) -> object:
        from tidemill.delta import Delta

        table = Delta.open(self.connect().table_url(self._name()))
        return table and table.id

    def _write(self, upstream: Upstream) -> Mapping[str, Any] | None:
        store = self.connect()
        if not isinstance(self.feature_set, str):
            store.apply(self.feature_set)
        once = self._context.mark("")
        report = consume(upstream.stream(), lambda r: store.ingest(self._name(), r, once=once))
        if report["dead_letters"] and not report["rows"]:
            raise Error(f"no row was valid; the first: {report['first_problem']}")
        unknown = ", ".join(report["unknown_fields"])
        notes = [
            report["first_problem"],
            unknown and f"left out: {unknown}",
            report["online_problem"],
        ]
        counts = {name: report[name] for name in ("rows", "dead_letters")}
        return counts | {"note": "; ".join(filter(None, notes))}
