"""Inputs and outputs for Tidemill's own parts: events and the model registry."""

import contextlib
import datetime as dt
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tidemill._engine import Error
from tidemill.pipeline import history
from tidemill.pipeline.modules import Input, Output
from tidemill.serving import registry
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
