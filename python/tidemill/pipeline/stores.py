"""Inputs and outputs for Tidemill's own parts: events, features and the model registry."""

import contextlib
import datetime as dt
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tidemill._engine import Error
from tidemill.pipeline import history
from tidemill.pipeline.modules import Input, Output, Upstream
from tidemill.pipeline.results import consume
from tidemill.serving import registry
from tidemill.tables.values import missing
from tidemill.training import Model


class EventInput(Input):
    """An app's events by time. With an `event_window`, each run cleans the app first."""

    connection_types = ("events",)
    needs = ("connection", "app")
    app: ClassVar[Any] = None
    channel: ClassVar[str | None] = None
    event_names: ClassVar[Sequence[str] | None] = None
    event_window: ClassVar[Mapping[str, Any] | None] = None
    entity_type: ClassVar[str | None] = None
    #: Arrow types by name, for those that become columns.
    properties: ClassVar[Mapping[str, Any] | None] = None
    #: Times. As text, they may have `{date}`.
    start: ClassVar[Any] = None
    until: ClassVar[Any] = None

    def check(self) -> None:
        if not self._context.around.dry_run:
            self.connect().version(self.app, channel=self.channel)

    def refresh(self) -> None:
        if self.event_window is not None:
            self.connect().clean(self.app, self.event_window, wait="1 hour", quiet=True)

    def version(self) -> object:
        return self.connect().version(self.app, channel=self.channel)

    def doit(self) -> Any:
        start, until = (
            self.dated(t) if isinstance(t, str) else t for t in (self.start, self.until)
        )
        return self.connect().events(
            self.app,
            channel=self.channel,
            properties=self.properties,
            names=self.event_names,
            entity_type=self.entity_type,
            start=start,
            until=until,
        )


def _feature_set_place(connection: Any, name: str) -> str:
    return f"the feature set {name} of {connection.name}"


class FeatureInput(Input):
    """The rows of the one module that it requires, with `features` as they were at their times."""

    connection_types = ("features",)
    needs = ("connection", "features", "requires")
    features: ClassVar[Any] = None
    timestamp: ClassVar[str] = "event_timestamp"
    full_feature_names: ClassVar[bool] = False
    as_known: ClassVar[bool] = True
    max_memory: ClassVar[str | None] = None

    def reads(self, destination: str) -> bool:
        # A derived set may read any other.
        before, after = _feature_set_place(self.connection_of(), "\0").split("\0")
        return destination.startswith(before) and destination.endswith(after)

    def check(self) -> None:
        if not self._context.around.dry_run:
            self.version()

    def refresh(self) -> None:
        """Its version copies what waits in the event store, which a dry run must not."""

    def version(self) -> object:
        return self.connect().version(self.features)

    def doit(self, rows: Any = None) -> Any:
        store = self.connect()
        options = {k: getattr(self, k) for k in ("as_known", "timestamp", "max_memory")}
        names = self.features, self.full_feature_names
        return consume(rows, lambda r: store.get_historical_features(r, *names, **options))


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


class ModelOutput(Output):
    """Exports a model and publishes it, to a folder that is a registry or to Consul."""

    connection_types = ("dir", "consul")
    needs = ("connection", "name")
    name: ClassVar[Any] = None
    #: It may have `{date}`. The default is the time of publishing.
    version: ClassVar[str | None] = None
    #: The registry within a folder's connection.
    path: ClassVar[str] = "registry"
    bits: ClassVar[int] = 32
    #: For `tm.publish`, such as `keep` and `gate`.
    options: ClassVar[Mapping[str, Any]] = {}

    def _registry(self) -> str:
        url = str(self.connect())
        return url if url.startswith("consul://") else f"{url.rstrip('/')}/{self.path}"

    def destination(self) -> str:
        return f"the model {self.name} in {self._registry()}"

    def state(self) -> object:
        """Not which version is live, so that a rollback stands."""
        try:
            return bool(registry.versions(self.name, self._registry()))
        except Error:
            return False

    def doit(self, data: Any) -> Mapping[str, Any]:
        if not isinstance(data, Model):
            raise Error(f"a model is needed, and not a {type(data).__name__}")
        around, date = self._context.around, self._context.given_date()
        published = history.module_runs(around.index, self._context.name, 10_000, "ran")
        latest = max((run["metadata"].get("for_date", "") for run in published), default="")
        if date and date < latest and not around.force and self.state():
            return {"note": f"not published, since the model for {latest} was; --force would"}
        now = dt.datetime.now(dt.UTC).strftime("%Y%m%d%H%M%S%f")[:-3]
        version = self.dated(str(self.version)) if self.version else now
        with self._export_folder(version) as folder:
            data.export(folder, bits=self.bits, version=version, quiet=True)
            registry.publish(
                folder, self.name, version, self._registry(), quiet=True, **self.options
            )
        return {"version": version, "for_date": date, "note": f"version {version} is live"}

    def _export_folder(self, version: str) -> contextlib.AbstractContextManager[str]:
        """Consul only points to an export, where a folder copies it."""
        if exports := self.connection_of().located("exports"):
            unique = f"{version}-{uuid.uuid4().hex[:8]}"
            return contextlib.nullcontext(f"{exports.rstrip('/')}/{self.name}/{unique}")
        return tempfile.TemporaryDirectory(prefix="tidemill-")
