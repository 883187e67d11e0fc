"""PredictionIO's self-cleaning data source."""

import json
import pathlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self, Unpack

import pyarrow as pa

from tidemill._engine import native
from tidemill.data import Path, path_text
from tidemill.events import settings
from tidemill.events.settings import EventWindow, Filters, Properties
from tidemill.events.store import EventStore
from tidemill.times import Time


@dataclass
class EventSource:
    """An app's events. With an `event_window`, each read cleans the app first."""

    app: str
    _: KW_ONLY
    event_names: Sequence[str] | None = None
    event_window: EventWindow | None = None
    channel: str | None = None
    store: EventStore = field(default_factory=EventStore)
    #: The report of the latest clean.
    cleaned: dict[str, Any] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.event_window is not None:
            settings.engine_of(self.app, self.event_window)

    @classmethod
    def from_engine(cls, path: Path, *, store: EventStore | None = None) -> Self:
        """From `appName`, `eventNames` and `eventWindow` in an engine.json."""
        text = pathlib.Path(path_text(path)).read_text(encoding="utf-8")
        engine = native.parse_engine(text, str(path))
        params = {name.lower(): value for name, value in json.loads(engine.params).items()}
        return cls(
            engine.app,
            event_names=params.get("eventnames"),
            event_window=params.get("eventwindow"),
            store=store or EventStore(),
        )

    def events(
        self, *, properties: Properties | None = None, **filters: Unpack[Filters]
    ) -> pa.Table:
        self._clean()
        filters.setdefault("names", self.event_names)
        return self.store.events(self.app, channel=self.channel, properties=properties, **filters)

    def stream(
        self, *, properties: Properties | None = None, **filters: Unpack[Filters]
    ) -> pa.RecordBatchReader:
        self._clean()
        filters.setdefault("names", self.event_names)
        return self.store.stream(self.app, channel=self.channel, properties=properties, **filters)

    def properties(
        self, entity_type: str, *, at: Time | None = None, properties: Properties | None = None
    ) -> pa.Table:
        self._clean()
        return self.store.properties(
            self.app, entity_type, at=at, channel=self.channel, properties=properties
        )

    def _clean(self) -> None:
        if self.event_window is not None:
            self.cleaned = self.store.clean(self.app, self.event_window, wait="1 hour")
