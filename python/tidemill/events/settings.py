"""Turns Python's filters, windows and types into the engine's."""

import datetime as dt
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import pyarrow as pa

from tidemill._engine import native
from tidemill.times import Time, duration_text, time_of

#: Arrow types or their names, by property.
Properties: TypeAlias = Mapping[str, Any]
#: As `eventWindow` in an engine.json.
EventWindow: TypeAlias = Mapping[str, Any]


class Filters(TypedDict, total=False):
    start: Time | None
    #: It is left out.
    until: Time | None
    names: str | Sequence[str] | None
    entity_type: str | None
    entity_id: str | int | None
    target_entity_type: str | None
    target_entity_id: str | int | None


def name_list(names: str | Sequence[str]) -> list[str]:
    if len(names) == 0:
        raise ValueError("the list of event names is empty; give None for all events")
    return [names] if isinstance(names, str) else list(names)


def event_filter(filters: Filters) -> native.EventFilter:
    made = native.EventFilter()
    given: Mapping[str, Any] = filters
    for name, value in given.items():
        if name not in Filters.__optional_keys__:
            raise TypeError(f"{name!r} is no filter; they are {', '.join(Filters.__annotations__)}")
        if value is None:
            continue
        if name in ("start", "until"):
            setattr(made, name, time_of(name, value))
        else:
            setattr(made, name, name_list(value) if name == "names" else str(value))
    return made


def chosen_schema(properties: Properties | None) -> pa.Schema | None:
    if properties is None:
        return None
    if not isinstance(properties, Mapping):
        raise TypeError('properties must give a type for each name, as {"price": "double"} does')
    plain = {
        int: "int64",
        float: "double",
        str: "string",
        bool: "bool",
        dt.datetime: pa.timestamp("us", "UTC"),
    }
    return pa.schema({name: plain.get(kind, kind) for name, kind in properties.items()})


def engine_of(app: str, event_window: EventWindow) -> native.Engine:
    params = {"appName": app, "eventWindow": event_window}
    text = json.dumps({"datasource": {"params": params}}, default=to_json)
    return native.parse_engine(text, "event_window")


def to_json(value: object) -> object:
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        return duration_text(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be written as JSON")
