"""The commands under `tidemill events`, and reading into Arrow tables."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import pyarrow as pa

from tidemill._engine import native
from tidemill.data import Path, path_text
from tidemill.events import settings
from tidemill.events.settings import EventWindow, Filters, Properties
from tidemill.siu import _
from tidemill.streams import read_all, reader_of
from tidemill.tables.verbs import arrange
from tidemill.times import Duration, Time, duration_of, time_of


def _log(app: str, channel: str | None) -> native.LogName:
    if channel == "":
        raise ValueError("channel is empty; give None for the app's main log")
    return native.LogName(app, channel or "")


class EventStore:
    """In `url`, an SQLite file or a postgresql:// URL, or else in the folder `home`.

    With neither, it is where the command line's is. It holds no connection between calls.
    """

    def __init__(self, home: Path | None = None, *, url: Path | None = None) -> None:
        self._store = native.EventStore(
            None if url is None else path_text(url), None if home is None else path_text(home)
        )

    def new_app(
        self, name: str, *, events: Sequence[str] | None = None, key: str | None = None
    ) -> str:
        """Returns its first access key, which cannot be shown again."""
        return self._new_key(name, True, events, key)

    def new_key(
        self, app: str, *, events: Sequence[str] | None = None, key: str | None = None
    ) -> str:
        """A key for only these `events`, or for all. `key` is one that clients already have."""
        return self._new_key(app, False, events, key)

    def _new_key(
        self, app: str, with_app: bool, events: Sequence[str] | None, key: str | None
    ) -> str:
        names = [] if events is None else settings.name_list(events)
        return str(json.loads(self._store.new_key(app, with_app, names, key))["accessKey"])

    def apps(self) -> list[dict[str, Any]]:
        return list(json.loads(self._store.apps())["apps"])

    def delete_key(self, app: str, key_id: str) -> None:
        self._store.delete_key(app, key_id)

    def delete_app(self, name: str, *, channel: str | None = None) -> None:
        """Deletes it, or only this channel, for good."""
        self._store.delete(_log(name, channel))

    def insert(
        self, app: str, events: Iterable[Mapping[str, Any]], *, channel: str | None = None
    ) -> list[str]:
        """Stores all of the events or none, and returns their ids."""
        if hasattr(events, "__arrow_c_stream__"):
            raise TypeError("insert takes a list of dicts, one for each event, and not a table")
        listed = [events] if isinstance(events, Mapping) else list(events)
        text = json.dumps(listed, default=settings.to_json, allow_nan=False)
        return self._store.insert(_log(app, channel), text)

    def import_events(
        self,
        app: str,
        files: Path | Sequence[Path],
        *,
        channel: str | None = None,
        quiet: bool = False,
    ) -> dict[str, Any]:
        """Stores every event of these files of JSON lines, or none."""
        paths = [files] if isinstance(files, str | os.PathLike) else files
        patterns = [path_text(path) for path in paths]
        return dict(json.loads(self._store.import_events(_log(app, channel), patterns, quiet)))

    def export_events(
        self,
        app: str,
        out: Path,
        *,
        channel: str | None = None,
        quiet: bool = False,
        **filters: Unpack[Filters],
    ) -> int:
        """Writes JSON lines or Parquet, and returns the number of events."""
        wanted = settings.event_filter(filters)
        return self._store.export_events(_log(app, channel), wanted, path_text(out), quiet)

    def version(self, app: str, *, channel: str | None = None) -> str:
        """Text that changes whenever its events do."""
        return self._store.version(_log(app, channel))

    def stream(
        self,
        app: str,
        *,
        channel: str | None = None,
        properties: Properties | None = None,
        **filters: Unpack[Filters],
    ) -> pa.RecordBatchReader:
        """The events that are there now, in the order of their arrival, a few MB at a time."""
        capsule = self._store.events(
            _log(app, channel), settings.event_filter(filters), settings.chosen_schema(properties)
        )
        return reader_of(capsule)

    def events(
        self,
        app: str,
        *,
        channel: str | None = None,
        properties: Properties | None = None,
        **filters: Unpack[Filters],
    ) -> pa.Table:
        """By event time, and then by arrival. `properties` become typed columns."""
        table = read_all(self.stream(app, channel=channel, properties=properties, **filters))
        return arrange(table, _.eventTime)

    def properties(
        self,
        app: str,
        entity_type: str,
        *,
        at: Time | None = None,
        channel: str | None = None,
        properties: Properties | None = None,
    ) -> pa.Table:
        """A row for each entity that exists, now or at the time `at`."""
        capsule = self._store.entities(
            _log(app, channel),
            entity_type,
            None if at is None else time_of("at", at),
            settings.chosen_schema(properties),
        )
        return read_all(reader_of(capsule))

    def clean(
        self,
        app: str,
        event_window: EventWindow,
        *,
        now: Time | None = None,
        dry_run: bool = False,
        keep_archive: Duration | None = None,
        wait: Duration = "0 s",
        quiet: bool = False,
    ) -> dict[str, Any]:
        """Cleans every channel of the app, and returns what `--json` prints.

        It fails if another clean has not ended after `wait`.
        """
        options = native.CleanOptions()
        options.patience = duration_of("wait", wait)
        options.dry_run = dry_run
        if now is not None:
            options.now = time_of("now", now)
        if keep_archive is not None:
            options.keep_archive = duration_of("keep_archive", keep_archive)
        engine = settings.engine_of(app, event_window)
        return dict(json.loads(self._store.clean(engine, options, quiet)))

    def undo(self, app: str, *, quiet: bool = False) -> dict[str, Any]:
        """Puts back what the latest clean removed."""
        return dict(json.loads(self._store.undo(app, quiet)))
