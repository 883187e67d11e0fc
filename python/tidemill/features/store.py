import datetime as dt
import json
import os
import sys
import uuid
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import Data, Path, paths_in, to_dataset, to_table
from tidemill.events.settings import to_json
from tidemill.features.delta import Delta
from tidemill.features.feature_set import FeatureSet, location_of
from tidemill.features.training_set import TrainingSet
from tidemill.streams import reader_of
from tidemill.times import Duration, duration_of


def _with_own_types(series: Any) -> Any:
    """A column of mixed objects goes as JSON, so that each value is judged alone."""
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, TypeError):
        values = series.astype(object).where(series.notna(), None)
        return pa.array([json.dumps(each, default=to_json) for each in values], pa.json_())


class FeatureStore:
    """One project's feature sets. Their definitions are in the folder `home`, and their history is
    too, unless `offline` or $TIDEMILL_OFFLINE_STORE names another folder or an object store.
    """

    def __init__(
        self,
        home: Path | None = None,
        *,
        project: str = "default",
        offline: Path | None = None,
        quiet: bool = False,
    ) -> None:
        folder = location_of(native.home_folder(None if home is None else os.fspath(home)))
        if "://" in folder:
            raise Error("home must be a local folder; give an object store as offline")
        own = f"{folder}/features/offline"
        self.project = project
        self.offline = location_of(offline or os.environ.get("TIDEMILL_OFFLINE_STORE") or own)
        if set(self.offline) & set("[]|"):
            raise Error(f"deltalake cannot use {self.offline}, since its path has [, ] or |")
        self.quiet = quiet
        self._registry = native.SetRegistry(folder, project)
        self._letters_url = f"{self.offline}/{project}/dead-letters"

    def apply(self, *sets: FeatureSet | Sequence[FeatureSet]) -> None:
        """Adds sets, or changes them. A feature that a set no longer lists is retired."""
        given = [each for one in sets for each in ([one] if isinstance(one, FeatureSet) else one)]
        self._registry.apply([each.for_engine(self.project) for each in given], self._prepare)

    def _prepare(self, stored: native.FeatureSet) -> None:
        declared = FeatureSet.from_engine(stored)
        if declared.table is None:
            Delta.with_columns(self._letters_url, reader_of(native.no_dead_letters()).schema)
            Delta.with_columns(self.table_url(declared.name), reader_of(stored.no_rows()).schema)

    def get_feature_set(self, name: str) -> FeatureSet:
        return FeatureSet.from_engine(self._registry.get(name))

    def list_feature_sets(self) -> list[FeatureSet]:
        return [self.get_feature_set(name) for name in self._registry.names()]

    def table_url(self, name: str) -> str:
        """Of a set's Delta table."""
        return f"{self.offline}/{self.project}/{name}"

    def _open(self, url: str) -> Delta:
        if table := Delta.open(url):
            return table
        raise Error(f"there is no Delta table at {url}; apply its set with this offline store")

    def ingest(self, name: str, data: Data, *, max_ahead: Duration = "1 day") -> dict[str, Any]:
        """Stores the valid rows of files or a table at once, and the others as dead letters."""
        rows = to_table(data, _with_own_types) if paths_in(data) is None else data
        return self._ingest(name, to_dataset(rows), max_ahead, replay=False)

    def _ingest(
        self, name: str, data: native.Dataset, max_ahead: Duration, replay: bool
    ) -> dict[str, Any]:
        if self.get_feature_set(name).table:
            raise Error(f"{name!r} is read from a table that others write, and takes no rows")
        table, letters = self._open(self.table_url(name)), self._open(self._letters_url)
        job = f"{'replay' if replay else 'ingest'}-{uuid.uuid4().hex}"
        ahead = duration_of("max_ahead", max_ahead)
        options = native.IngestOptions(table.url, letters.url, job, ahead, replay)
        report = json.loads(native.ingest(self._registry.get(name), data, options, self.quiet))
        letters.add(report.pop("dead_letter_files"))
        table.add(report.pop("files"))
        if report["dead_letters"]:
            self._note(
                f"{report['dead_letters']:,} rows were not valid, and are among the dead letters. "
                f"The first: {report['first_problem']}"
            )
        if report["unknown_fields"]:
            unknown = ", ".join(report["unknown_fields"])
            self._note(f"{name} has no such features, so these were left out: {unknown}")
        return {**report, "job_name": job}

    def dead_letters(self, name: str | None = None) -> pa.Table:
        """The rows that were refused, of one set or of all, in the order in which they came."""
        if name is not None:
            self._registry.get(name)
        letters = self._open(self._letters_url).scan(None, name and f"feature_set = '{name}'")
        return (
            letters.read_all()
            .cast(reader_of(native.no_dead_letters()).schema)
            .sort_by("arrival_number")
        )

    def replay(self, name: str, *, max_ahead: Duration = "1 day") -> dict[str, Any]:
        """Tries a set's dead letters again. Those that are now valid are no longer among them."""
        self._registry.get(name)
        letters = self._open(self._letters_url)
        own = f"feature_set = '{name}'"
        jobs = letters.scan(["job_name"], own).read_all()["job_name"].cast(pa.string()).unique()
        rows = native.Dataset.from_table(letters.scan(None, own), False)
        report = self._ingest(name, rows, max_ahead, replay=True)
        if len(jobs):
            listed = ", ".join("'" + job.replace("'", "''") + "'" for job in jobs.to_pylist())
            self._open(self._letters_url).delete(f"{own} AND job_name IN ({listed})")
        return report

    def compact(self, name: str | None = None) -> dict[str, dict[str, int]]:
        """Joins small files, and deletes those that have not been needed for a week."""
        sets = self.list_feature_sets() if name is None else [self.get_feature_set(name)]
        urls = {each.name: self.table_url(each.name) for each in sets if each.table is None}
        if urls and name is None:
            urls["dead-letters"] = self._letters_url
        return {name: self._open(url).compact() for name, url in urls.items()}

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
        wanted = self._wanted([features] if isinstance(features, str) else features)
        table: Any = to_table(entity_df) if paths_in(entity_df) is None else None
        limit = 0 if max_memory is None else native.parse_size(str(max_memory))
        rows = native.retrieval(
            to_dataset(entity_df if table is None else table),
            pa.table(table).schema if hasattr(table, "__len__") and not len(table) else None,
            native.RetrievalOptions(timestamp, as_known, limit, len(wanted)),
            self.quiet,
        )
        report = {}
        for name, chosen in wanted.items():
            columns = [(each, f"{name}__{each}" if full_feature_names else each) for each in chosen]
            history, is_delta = self._history(self.get_feature_set(name), chosen, rows.time_range())
            asked = native.Wanted(self._registry.get(name), columns, is_delta)
            report[name] = json.loads(rows.join(asked, history, self.quiet))
            if hidden := report[name]["hidden"]:
                self._note(f"{name}: for {hidden:,} rows, a better match was created too late")
        return TrainingSet(rows, f"{self.offline}/{self.project}/training-sets", self.quiet, report)

    def _wanted(self, features: Sequence[str]) -> dict[str, list[str]]:
        wanted: dict[str, list[str]] = {}
        for reference in features:
            name, colon, feature = reference.partition(":")
            if not colon:
                raise Error(f"a feature is named as set:feature, and not {reference!r}")
            known = list(self.get_feature_set(name).features)
            if feature not in (*known, "*"):
                raise Error(f"{name!r} has no feature {feature!r}; it has: {', '.join(known)}")
            chosen = known if feature == "*" else [feature]
            wanted[name] = list(dict.fromkeys([*wanted.get(name, ()), *chosen]))
        if not wanted:
            raise Error("no features were asked for")
        return wanted

    def _history(
        self, declared: FeatureSet, features: list[str], times: tuple[int, int] | None
    ) -> tuple[native.Dataset | None, bool]:
        """The rows that may matter, and whether they are a Delta table's."""
        url = os.fspath(declared.table.path) if declared.table else self.table_url(declared.name)
        table = Delta.open(url) if declared.table else self._open(url)
        if table is None:
            return native.Dataset.from_files([url]), False
        event = declared.table.event_timestamp if declared.table else "event_timestamp"
        created = declared.table.created_timestamp if declared.table else "created_timestamp"
        stored = {name.lower(): name for name in table.names}
        needed = [*declared.entities, *features, event]
        for name in needed:
            if name.lower() not in stored:
                raise Error(f"{url} has no column {name!r}; it has: {', '.join(table.names)}")
        if times is None:
            return None, True
        names = [name.lower() for name in (*needed, created, "arrival_number")]
        start = None
        if isinstance(declared.max_age, dt.timedelta):
            start = times[0] - declared.max_age // dt.timedelta(microseconds=1)
        columns = [stored[name] for name in names if name in stored]
        return table.history(columns, stored[event.lower()], start, times[1]), True

    def _note(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr)
