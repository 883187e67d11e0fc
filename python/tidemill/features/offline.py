"""A project's Delta tables."""

import json
from collections.abc import Sequence
from typing import Any

from tidemill._engine import Error, native
from tidemill.delta import Delta
from tidemill.streams import reader_of


def described(stored: native.FeatureSet) -> dict[str, Any]:
    return dict(json.loads(stored.json()))


def takes_rows(stored: native.FeatureSet) -> bool:
    """Whether it has a table of its own."""
    definition = described(stored)
    return not definition["table"] and "derived" not in definition


class Offline:
    def __init__(self, url: str) -> None:
        self.url = url

    def create(self, stored: native.FeatureSet) -> Delta:
        Delta.with_columns(f"{self.url}/dead-letters", reader_of(native.no_dead_letters()).schema)
        return Delta.with_columns(f"{self.url}/{stored.name}", reader_of(stored.no_rows()).schema)

    def table(self, stored: native.FeatureSet) -> Delta:
        if not takes_rows(stored):
            raise Error(
                f"{stored.name!r} is derived, or is read from a table that others write, and takes "
                "no rows"
            )
        return self._open(stored.name)

    def letters(self) -> Delta:
        return self._open("dead-letters")

    def _open(self, name: str) -> Delta:
        if table := Delta.open(f"{self.url}/{name}"):
            return table
        raise Error(
            f"there is no Delta table at {self.url}/{name}; apply its set with this offline store"
        )

    def source_of(self, stored: native.FeatureSet) -> Delta | str:
        """Its own table or another's, or else the path of plain files."""
        external = described(stored)["table"]
        return Delta.open(external["path"]) or external["path"] if external else self.table(stored)


def history(
    stored: native.FeatureSet,
    source: Delta | str,
    columns: Sequence[str],
    start: int | None = None,
    end: int | None = None,
) -> native.Dataset | None:
    """The engine's `columns` of the rows that may be from these microseconds."""
    if isinstance(source, str):
        return native.Dataset.from_files([source])
    keys = len(described(stored)["entities"])
    names = {name.lower(): name for name in source.names}
    for name in (*columns[: keys + 1], *columns[keys + 3 :]):
        if name.lower() not in names:
            raise Error(f"{source.url} has no column {name!r}; it has: {', '.join(source.names)}")
    present = [names[name.lower()] for name in columns if name.lower() in names]
    return source.history(present, present[keys], start, end)
