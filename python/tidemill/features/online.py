"""Keeps the online store in step with the tables, and reads it."""

import base64
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import ArrowStream, to_table
from tidemill.delta import Delta
from tidemill.events.settings import to_json
from tidemill.features.offline import Offline, described, history
from tidemill.streams import reader_of

#: Rows, or columns, or a table.
Entities: TypeAlias = Sequence[Mapping[str, Any]] | Mapping[str, Sequence[Any]] | ArrowStream


def _to_json(value: Any) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else to_json(value)


def _for_json(entities: Entities) -> object:
    if isinstance(entities, Mapping):
        if any(isinstance(each, str | bytes | int | float) for each in entities.values()):
            raise Error('give a list of rows, as in [{"user": 7}], or a list for each column')
        return entities
    return entities if isinstance(entities, Sequence) else pa.table(to_table(entities)).to_pydict()


class OnlineResponse:
    """The entities' columns, and then the features."""

    def __init__(self, answer: native.OnlineAnswer) -> None:
        self._answer = answer

    def __repr__(self) -> str:
        return f"OnlineResponse({self.to_dict()})"

    def to_arrow(self) -> pa.Table:
        return reader_of(self._answer.values()).read_all()

    def to_dict(self) -> dict[str, list[Any]]:
        return dict(self._answer.to_dict())

    def to_pandas(self) -> Any:
        from tidemill.tables.pandas_holder import PandasHolder

        return PandasHolder.of_arrow(self.to_arrow()).data

    to_df = to_pandas

    @property
    def statuses(self) -> dict[str, list[str]]:
        """PRESENT, NULL_VALUE, NOT_FOUND or OUTSIDE_MAX_AGE for each value."""
        return {name: each["statuses"] for name, each in self._results.items()}

    @property
    def event_timestamps(self) -> dict[str, list[str]]:
        return {name: each["event_timestamps"] for name, each in self._results.items()}

    @functools.cached_property
    def _results(self) -> dict[str, Any]:
        answer = json.loads(self._answer.json())
        return dict(zip(answer["metadata"]["feature_names"], answer["results"], strict=True))


class Online:
    def __init__(self, store: native.OnlineStore, offline: Offline, quiet: bool) -> None:
        self._store = store
        self._offline = offline
        self._quiet = quiet

    def read(
        self, features: Sequence[str], entities: Entities, full_names: bool, at: int | None
    ) -> OnlineResponse:
        body = {
            "features": features,
            "entities": _for_json(entities),
            "full_feature_names": bool(full_names),
        }
        return OnlineResponse(self._store.read(json.dumps(body, default=_to_json), at))

    def define(self, stored: native.FeatureSet, table: Delta | None, was_online: bool) -> None:
        """For a set that is applied, and its own table."""
        if not described(stored)["online"]:
            if was_online:
                self._store.remove(stored)
        elif not self._store.follow(stored, self._state(table), True, self._quiet):
            # Another's table may be large, or not yet there.
            is_new = table is None and not (was_online and described(stored)["table"])
            self._rebuild(stored, None) if is_new else self.materialize(stored)

    def follow(self, stored: native.FeatureSet, table: Delta) -> None:
        if described(stored)["online"] and not self._store.follow(
            stored, self._state(table), False, self._quiet
        ):
            self._rebuild(stored, table)

    def materialize(self, stored: native.FeatureSet) -> int:
        is_derived = "derived" in described(stored)
        return self._rebuild(stored, None if is_derived else self._offline.source_of(stored))

    def _rebuild(self, stored: native.FeatureSet, source: Delta | str | None) -> int:
        table = source if isinstance(source, Delta) else None
        own = table if not described(stored)["table"] else None
        state = self._state(table, followed=own is not None)
        rows = None if source is None else history(stored, source, stored.columns())
        entities = self._store.rebuild(stored, state, rows, self._quiet)
        if own:
            # Others may have committed meanwhile, and written to what has now been replaced.
            own.refresh()
            self.follow(stored, own)
        return entities

    @staticmethod
    def _state(table: Delta | None, followed: bool = True) -> native.TableState:
        if table is None:
            return native.TableState("", "", -1, 0)
        return native.TableState(
            table.url, table.id if followed else "", table.version, table.bytes
        )
