"""The three kinds of set, and their JSON."""

import datetime as dt
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.features.sources import ExternalTable, Source, source_of
from tidemill.features.windows import Stored, Window, tree_of
from tidemill.tables.trees import Tree, rewritten
from tidemill.times import Duration, duration_of


def _type_name(kind: Any) -> str:
    if isinstance(kind, pa.ListType | pa.LargeListType):
        return f"list<{kind.value_type}>"
    return "double" if kind is float else str(getattr(kind, "__name__", kind))


def _types(fields: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(fields, Mapping):
        raise TypeError('give a type for each name, as in {"user": "int64"}')
    return {name: _type_name(kind) for name, kind in fields.items()}


def _for_engine(project: str, name: str, **described: Any) -> native.FeatureSet:
    usual = {"project": project, "name": name, "entities": {}, "max_age_ms": 0}
    return native.FeatureSet(json.dumps(usual | described))


@dataclass(frozen=True)
class _StoredSet:
    name: str
    entities: Mapping[str, Any]
    _: KW_ONLY
    source: Source | None = None
    #: Where its rows are, if they are not ingested.
    table: ExternalTable | None = None
    #: Whether it is kept in the online store too.
    online: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)

    def _for_engine(self, project: str, **described: Any) -> native.FeatureSet:
        return _for_engine(
            project,
            self.name,
            entities=_types(self.entities),
            labels=dict(self.labels),
            online=bool(self.online),
            source=self.source and self.source.described(),
            table=self.table and self.table.described(),
            **described,
        )


@dataclass(frozen=True)
class FeatureSet(_StoredSet):
    """Features that share their entities and their times. Types are such as "list<int64>"."""

    features: Mapping[str, Any]
    _: KW_ONLY
    #: A row that is older counts no longer. None or zero for no limit.
    max_age: Duration | None = None

    def __post_init__(self) -> None:
        self.for_engine("default")

    def for_engine(self, project: str) -> native.FeatureSet:
        age = duration_of("max_age", self.max_age) if self.max_age else 0
        return self._for_engine(project, features=_types(self.features), max_age_ms=age)


@dataclass(frozen=True)
class WindowSet(_StoredSet):
    """Windows over each entity's events, which have the typed `fields`."""

    fields: Mapping[str, Any]
    features: Mapping[str, Window]

    def __post_init__(self) -> None:
        self.for_engine("default")

    def for_engine(self, project: str) -> native.FeatureSet:
        fields = _types(self.fields)
        columns = [*self.entities, *fields, "event_timestamp"]
        if not all(isinstance(each, Window) for each in self.features.values()):
            raise TypeError('each feature is a Window, as in Window(_.price.sum(), "7 days")')
        windows = {name: each.described(name, columns) for name, each in self.features.items()}
        return self._for_engine(project, features=fields, windows=windows)


@dataclass(frozen=True, eq=False)
class DerivedSet:
    """Row-wise expressions over other sets' features and the typed fields of the `request`."""

    name: str
    #: Each as "set:feature". An expression calls it `feature`, or `set__feature`.
    inputs: Sequence[str]
    features: Mapping[str, Any]
    _: KW_ONLY
    request: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)

    def for_engine(
        self, project: str, find: Callable[[str], native.FeatureSet]
    ) -> native.FeatureSet:
        inputs = {}
        for reference in [self.inputs] if isinstance(self.inputs, str) else self.inputs:
            name, _, feature = reference.partition(":")
            offered = dict(find(name).offered())
            if feature not in offered:
                raise Error(
                    f"{self.name!r} reads {reference}, but {name!r} has only: {', '.join(offered)}"
                )
            inputs[reference] = offered[feature]
        own = [*self.request, "event_timestamp"]
        names = {name: name for name in (*own, *(each.replace(":", "__") for each in inputs))}
        short = [reference.partition(":")[2] for reference in inputs]
        for reference, name in zip(inputs, short, strict=True):
            if [*own, *short].count(name) == 1:
                names[name] = reference.replace(":", "__")

        def spelled_out(node: Tree) -> Tree:
            return node | {"column": names[node["column"]]} if "column" in node else node

        return _for_engine(
            project,
            self.name,
            features=_types(self.request),
            labels=dict(self.labels),
            inputs=inputs,
            derived={
                name: rewritten(tree_of(name, each, names), spelled_out)
                for name, each in self.features.items()
            },
        )


AnySet: TypeAlias = FeatureSet | WindowSet | DerivedSet


def from_engine(stored: native.FeatureSet) -> AnySet:
    described = json.loads(stored.json())
    name, fields, labels = described["name"], described["features"], described["labels"]
    if "derived" in described:
        features = {name: Stored(tree) for name, tree in described["derived"].items()}
        return DerivedSet(name, list(described["inputs"]), features, request=fields, labels=labels)
    options = {
        "source": described["source"] and source_of(described["source"]),
        "table": described["table"] and ExternalTable(**described["table"]),
        "online": described["online"],
        "labels": labels,
    }
    if "windows" in described:
        windows = {name: Window.from_described(each) for name, each in described["windows"].items()}
        return WindowSet(name, described["entities"], fields, windows, **options)
    max_age = dt.timedelta(milliseconds=described["max_age_ms"]) or None
    return FeatureSet(name, described["entities"], fields, max_age=max_age, **options)
