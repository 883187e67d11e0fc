import dataclasses
import datetime as dt
import json
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import Path, path_text
from tidemill.times import Duration, duration_of


def location_of(path: Path) -> str:
    """A URL, or a path that holds wherever the process goes."""
    text = path_text(path).removeprefix("file://")
    return text.rstrip("/") if "://" in text else os.path.abspath(text)


def _type_name(kind: Any) -> str:
    if isinstance(kind, pa.ListType | pa.LargeListType):
        return f"list<{kind.value_type}>"
    return "double" if kind is float else str(getattr(kind, "__name__", kind))


@dataclass(frozen=True)
class ExternalTable:
    """A Delta table, or Parquet or CSV files, that others write; and its columns of times."""

    path: Path
    event_timestamp: str = "event_timestamp"
    #: Only under its usual name may it be missing.
    created_timestamp: str = "created_timestamp"


@dataclass(frozen=True)
class FeatureSet:
    """Features that share their entities and their times. Types are such as "list<int64>"."""

    name: str
    entities: Mapping[str, Any]
    features: Mapping[str, Any]
    _: KW_ONLY
    #: A row that is older counts no longer. None or zero for no limit.
    max_age: Duration | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    #: Where its rows are, if they are not ingested.
    table: ExternalTable | None = None

    def __post_init__(self) -> None:
        self.for_engine("default")

    def for_engine(self, project: str) -> native.FeatureSet:
        if not (isinstance(self.entities, Mapping) and isinstance(self.features, Mapping)):
            raise TypeError('entities and features give a type for each name: {"user": "int64"}')
        table = self.table and dataclasses.asdict(self.table) | {
            "path": location_of(self.table.path)
        }
        if table and "@" in table["path"] and ":" in table["path"].split("@")[0].split("://")[-1]:
            raise Error("a table's URL is stored, so put its credentials in the environment")
        described = {
            "project": project,
            "name": self.name,
            "entities": {name: _type_name(kind) for name, kind in self.entities.items()},
            "features": {name: _type_name(kind) for name, kind in self.features.items()},
            "max_age_ms": duration_of("max_age", self.max_age) if self.max_age else 0,
            "labels": dict(self.labels),
            "table": table,
        }
        return native.FeatureSet(json.dumps(described))

    @classmethod
    def from_engine(cls, stored: native.FeatureSet) -> Self:
        described = json.loads(stored.json())
        return cls(
            described["name"],
            described["entities"],
            described["features"],
            max_age=dt.timedelta(milliseconds=described["max_age_ms"]) or None,
            labels=described["labels"],
            table=described["table"] and ExternalTable(**described["table"]),
        )
