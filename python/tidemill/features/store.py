import json
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import Data, Path, path_text, paths_in, to_dataset, to_table
from tidemill.events.settings import to_json
from tidemill.features.consumer import Consumer, open_streams
from tidemill.features.definitions import AnySet, DerivedSet, from_engine
from tidemill.features.event_sources import leave_source, reads_events
from tidemill.features.intake import Intake
from tidemill.features.offline import Offline, described, history, takes_rows
from tidemill.features.online import Entities, Online, OnlineResponse
from tidemill.features.sources import location_of
from tidemill.features.training_set import TrainingSet
from tidemill.streams import reader_of
from tidemill.times import Duration, Time, duration_of, time_of


def _listed(features: str | Sequence[str]) -> list[str]:
    return [features] if isinstance(features, str) else list(features)


def _with_own_types(series: Any) -> Any:
    """A column of mixed objects goes as JSON, so that each value is judged alone."""
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, TypeError):
        values = series.astype(object).where(series.notna(), None)
        return pa.array([json.dumps(each, default=to_json) for each in values], pa.json_())


class FeatureStore:
    """One project's feature sets. Their definitions are in the folder `home`.

    So is all else, unless `offline` names another folder or an object store, `online` a Redis, or
    `event_store` a database; or their variables do, such as $TIDEMILL_ONLINE_STORE.
    """

    def __init__(
        self,
        home: Path | None = None,
        *,
        project: str = "default",
        offline: Path | None = None,
        online: Path | None = None,
        event_store: Path | None = None,
        quiet: bool = False,
    ) -> None:
        given = None if home is None else path_text(home)
        self.home = location_of(native.home_folder(given))
        if "://" in self.home:
            raise Error("home must be a local folder; give an object store as offline")
        own = f"{self.home}/features/offline"
        self.project = project
        self.offline = location_of(offline or os.environ.get("TIDEMILL_OFFLINE_STORE") or own)
        if set(self.offline) & set("[]|"):
            raise Error(f"deltalake cannot use {self.offline}, since its path has [, ] or |")
        self.quiet = quiet
        self._registry = native.SetRegistry(self.home, project)
        self._offline = Offline(f"{self.offline}/{project}")
        named = online or os.environ.get("TIDEMILL_ONLINE_STORE")
        self._online_url = location_of(named) if named else None
        store = native.OnlineStore(self._online_url, self.home, project)
        self._online = Online(store, self._offline, quiet)
        events = native.event_store_url(path_text(event_store) if event_store else None, given)
        self._event_store = events if "://" in events else os.path.abspath(events)

    def apply(self, *sets: AnySet | Sequence[AnySet]) -> None:
        """Adds sets, or changes them. A feature that a set no longer lists is retired."""
        given = [each for one in sets for each in ([one] if isinstance(one, AnySet) else one)]
        stored = [
            each.for_engine(self.project) for each in given if not isinstance(each, DerivedSet)
        ]

        def find(name: str) -> native.FeatureSet:
            if any(isinstance(each, DerivedSet) and each.name == name for each in given):
                raise Error(f"{name!r} is derived, and cannot be an input")
            return next((each for each in stored if each.name == name), None) or self._registry.get(
                name
            )

        stored += [
            each.for_engine(self.project, find) for each in given if isinstance(each, DerivedSet)
        ]
        for kept in self.list_feature_sets():
            if isinstance(kept, DerivedSet) and all(each.name != kept.name for each in given):
                kept.for_engine(self.project, find)
        self._registry.apply(stored, self._prepare)
        for each in stored:
            self._drain(each, pushes_only=True)

    def _prepare(self, stored: native.FeatureSet) -> None:
        old = self._registry.get(stored.name) if stored.name in self._registry.names() else None
        if old and takes_rows(old):
            leave_source(old, stored, self._offline, self._event_store)
        table = self._offline.create(stored) if takes_rows(stored) else None
        if table and reads_events(stored):
            native.open_events(stored, table.id, self._event_store, table.mark)
        self._online.define(stored, table, bool(old and described(old)["online"]))

    def get_feature_set(self, name: str) -> AnySet:
        return from_engine(self._registry.get(name))

    def list_feature_sets(self) -> list[AnySet]:
        return [self.get_feature_set(name) for name in self._registry.names()]

    def describe(self) -> list[dict[str, Any]]:
        """Each set as it is stored."""
        return [described(each) for each in self._chosen(None)]

    def table_url(self, name: str) -> str:
        """Of a set's Delta table."""
        return f"{self._offline.url}/{name}"

    def ingest(
        self, name: str, data: Data, *, max_ahead: Duration = "1 day", once: str | None = None
    ) -> dict[str, Any]:
        """Stores the valid rows of files or a table at once, and the others as dead letters.

        Of the calls with the same text as `once`, only the first that stores rows counts.
        """
        rows = to_table(data, _with_own_types) if paths_in(data) is None else data
        intake = self._intake(name, "ingest", max_ahead)
        intake.take(to_dataset(rows), False, self.quiet, once)
        report = self._finish(intake)
        self._drain(intake.stored, pushes_only=True)
        return report

    def consume(
        self,
        name: str,
        *,
        stop: threading.Event | None = None,
        interval: Duration = "1 s",
        kafka: Mapping[str, Any] | None = None,
        max_ahead: Duration = "1 day",
    ) -> dict[str, Any]:
        """Ingests what the set's source has, and what was pushed, with a commit each `interval`.

        It ends once it has caught up, or else when `stop` is set. `kafka` is for librdkafka.
        """
        milliseconds = duration_of("interval", interval)
        if not 0 < milliseconds <= 60_000:
            raise Error("interval must be from 1 ms to a minute")
        intake = self._intake(name, "consume", max_ahead)
        first = described(intake.stored)["source"]

        def reload() -> None:
            intake.stored = self._registry.get(name)
            if described(intake.stored)["source"] != first:
                raise Error(f"the source of {name!r} has changed; start again")
            intake.neighbours = self._neighbours(intake.stored)

        reload()
        consumer = Consumer(intake, self._online, self.quiet)
        streams = open_streams(intake, self.home, self._event_store, kafka or {})
        try:
            consumer.run(streams, milliseconds, stop, reload)
        finally:
            # A traceback would keep them, and with them a place in Kafka's group.
            streams.clear()
        return self._finish(intake, consumer)

    def _neighbours(self, stored: native.FeatureSet) -> list[str]:
        source = described(stored)["source"]
        sharing = [each for each in self.describe() if source and each["source"] == source]
        return [f"{self.project}/{each['name']}" for each in sharing]

    def _intake(self, name: str, job: str, max_ahead: Duration = "1 day") -> Intake:
        ahead = duration_of("max_ahead", max_ahead)
        return Intake(self._registry.get(name), self._offline, job, ahead)

    def _finish(self, intake: Intake, consumer: Consumer | None = None) -> dict[str, Any]:
        consumer = consumer or Consumer(intake, self._online, self.quiet)
        consumer.follow()
        report = intake.report
        if report["dead_letters"]:
            self._note(
                f"Not valid, and now dead letters: {report['dead_letters']:,} of the rows. "
                f"The first: {report['first_problem']}"
            )
        if unknown := dict(report["unknown_fields"]):
            name = intake.stored.name
            self._note(f"{name} has no such features, so these were left out: {', '.join(unknown)}")
        return report | {"unknown_fields": unknown, "online_problem": consumer.online_problem}

    def _drain(self, stored: native.FeatureSet, pushes_only: bool = False) -> None:
        """Copies what waits in the push log, which a rebuilt set lacks, and in the event store."""
        events = self._event_store if reads_events(stored) and not pushes_only else None
        if not takes_rows(stored) or not (
            events or os.path.exists(f"{self.home}/features/pushes.db")
        ):
            return
        intake = self._intake(stored.name, "drain")
        consumer = Consumer(intake, self._online, self.quiet)
        consumer.run(open_streams(intake, self.home, events, None), 0, None, lambda: None)
        if intake.report["dead_letters"]:
            self._finish(intake, consumer)

    def materialize(self, name: str | None = None) -> dict[str, int]:
        """Builds one set or all anew online, and returns how many entities each has."""
        entities = {}
        for stored in self._chosen(name):
            if described(stored)["online"]:
                self._drain(stored)
                count = self._online.materialize(stored)
                if "derived" not in described(stored):
                    entities[stored.name] = count
                self._drain(stored)
            elif name is not None:
                raise Error(f"{name!r} has online=False")
        return entities

    def dead_letters(self, name: str | None = None) -> pa.Table:
        """The rows that were refused, of one set or of all, in the order in which they came."""
        if name is not None:
            self._registry.get(name)
        letters = self._offline.letters().scan(None, name and f"feature_set = '{name}'")
        return (
            letters.read_all()
            .cast(reader_of(native.no_dead_letters()).schema)
            .sort_by([("timestamp", "ascending"), ("arrival_number", "ascending")])
        )

    def replay(self, name: str, *, max_ahead: Duration = "1 day") -> dict[str, Any]:
        """Tries a set's dead letters again. Those that are now valid are no longer among them."""
        intake = self._intake(name, "replay", max_ahead)
        intake.replay(self.quiet)
        return self._finish(intake)

    def compact(self, name: str | None = None) -> dict[str, dict[str, int]]:
        """Joins small files, and deletes those that are no longer needed."""
        sets = [each for each in self._chosen(name) if takes_rows(each)]
        report = {each.name: self._offline.table(each).compact() for each in sets}
        if sets and name is None:
            report["dead-letters"] = self._offline.letters().compact()
        return report

    def get_historical_features(
        self,
        entity_df: Data,
        features: Sequence[str],
        full_feature_names: bool = False,
        *,
        as_known: bool = True,
        timestamp: str = "event_timestamp",
        max_memory: str | int | None = None,
    ) -> TrainingSet:
        """Adds `features`, each "set:feature" or "set:*", as they were at each row's `timestamp`.

        With `as_known`, a row of features counts only from when it was created.
        """
        plan = native.Plan(_listed(features), full_feature_names, self._registry)
        table: Any = to_table(entity_df) if paths_in(entity_df) is None else None
        limit = 0 if max_memory is None else native.parse_size(str(max_memory))
        rows = native.retrieval(
            to_dataset(entity_df if table is None else table),
            pa.table(table).schema if hasattr(table, "__len__") and not len(table) else None,
            plan,
            native.RetrievalOptions(timestamp, as_known, limit),
            self.quiet,
        )
        times = rows.time_range()
        report = {}
        for part, stored, columns, reach in plan.stored_parts():
            self._drain(stored)
            source = self._offline.source_of(stored)
            start = times[0] - reach if times and reach else None
            past = times and history(stored, source, columns, start, times[1])
            counts = json.loads(rows.join(part, past, not isinstance(source, str), self.quiet))
            native.require_a_match(stored.name, counts["matched"], counts["hidden"])
            report[stored.name] = counts
            if hidden := counts["hidden"]:
                self._note(
                    f"{stored.name}: for {hidden:,} rows, a better match was created too late"
                )
        return TrainingSet(rows, f"{self._offline.url}/training-sets", self.quiet, report)

    def version(self, features: Sequence[str]) -> str:
        """Text that changes whenever a training set with these features might."""
        plan = native.Plan(_listed(features), True, self._registry)
        versions: list[object] = [self.describe()]
        for _, stored, _, _ in plan.stored_parts():
            self._drain(stored)
            source = self._offline.source_of(stored)
            if isinstance(source, str):
                versions.append(native.TableFiles(source).stamps())
            else:
                versions.append((source.id, source.version))
        return repr(versions)

    def get_online_features(
        self,
        features: Sequence[str],
        entity_rows: Entities,
        full_feature_names: bool = False,
        *,
        at: Time | None = None,
    ) -> OnlineResponse:
        """What a training set would have for now, or for a time `at` since the last row arrived."""
        time = None if at is None else 1000 * time_of("at", at)
        return self._online.read(_listed(features), entity_rows, full_feature_names, time)

    def _chosen(self, name: str | None) -> list[native.FeatureSet]:
        return [self._registry.get(each) for each in ([name] if name else self._registry.names())]

    def _note(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr)
