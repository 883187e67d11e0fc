"""Where a set's rows come from, other than by `ingest`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from tidemill._engine import Error
from tidemill.data import Path, path_text
from tidemill.events.settings import name_list


def location_of(path: Path) -> str:
    """A URL, or a path that holds wherever the process goes."""
    text = path_text(path).removeprefix("file://")
    return text.rstrip("/") if "://" in text else os.path.abspath(text)


@dataclass(frozen=True)
class ExternalTable:
    """A Delta table, or Parquet or CSV files, that others write; and its columns of times."""

    path: Path
    event_timestamp: str = "event_timestamp"
    #: Only under its usual name may it be missing.
    created_timestamp: str = "created_timestamp"

    def described(self) -> dict[str, Any]:
        path = location_of(self.path)
        if "@" in path and ":" in path.split("@")[0].split("://")[-1]:
            raise Error("a table's URL is stored, so put its credentials in the environment")
        return dataclasses.asdict(self) | {"path": path}


@dataclass(frozen=True)
class KafkaSource:
    """A topic of JSON objects or FeatureRows. Secrets and other settings go to `consume`."""

    #: As "host:9092,other:9092".
    servers: str
    topic: str

    def described(self) -> dict[str, Any]:
        return {"kind": "kafka", **dataclasses.asdict(self)}


@dataclass(frozen=True)
class PropertySource:
    """The properties of one type of entity in the event store, as they change."""

    app: str
    entity_type: str
    _: KW_ONLY
    channel: str | None = None
    #: For a column that has another name than its property, or than its field of an event.
    columns: Mapping[str, str] = field(default_factory=dict)

    def described(self) -> dict[str, Any]:
        return {
            "kind": "properties",
            "app": self.app,
            "channel": self.channel or "",
            "entity_type": self.entity_type,
            "event_names": [],
            "columns": dict(self.columns),
        }


@dataclass(frozen=True)
class EventStoreSource(PropertySource):
    """The named events of one type of entity. The set's first entity is their `entityId`."""

    events: str | Sequence[str] | None = None

    def described(self) -> dict[str, Any]:
        names = [] if self.events is None else name_list(self.events)
        return super().described() | {"kind": "events", "event_names": names}


Source: TypeAlias = KafkaSource | PropertySource


def source_of(described: Mapping[str, Any]) -> Source:
    if described["kind"] == "kafka":
        return KafkaSource(described["servers"], described["topic"])
    names = described["app"], described["entity_type"]
    options = {"channel": described["channel"] or None, "columns": described["columns"]}
    if described["kind"] == "properties":
        return PropertySource(*names, **options)
    return EventStoreSource(*names, described["event_names"] or None, **options)
