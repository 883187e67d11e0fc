"""Gathers what a report tells."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.delta import Delta
from tidemill.experiment import status
from tidemill.experiment.ledger import Ledger
from tidemill.experiment.work import pipeline_of
from tidemill.features import FeatureStore
from tidemill.pipeline import Pipeline
from tidemill.pipeline.config import without_secrets
from tidemill.report.sections import Run, shortened
from tidemill.serving import registry
from tidemill.training import load

MOST_RUNS = 1000
_LETTERS = pa.schema(
    {
        "feature_set": pa.string(),
        "timestamp": pa.timestamp("us", "UTC"),
        "error_message": pa.string(),
    }
)


@dataclass
class Subject:
    title: str
    kind: str
    #: A list for each model that a period trains.
    models: list[list[Run]]
    #: Pairs of a registry and a name, or None for all of its names.
    published: list[tuple[str | None, str | None]] = field(default_factory=list)
    pipeline: Pipeline | None = None
    #: The periods that are not done.
    open_periods: list[dict[str, Any]] = field(default_factory=list)


def _named(runs: list[Run]) -> list[Run]:
    latest = runs[-MOST_RUNS:]
    return [*map(Run, shortened([run.name for run in latest]), (run.report for run in latest))]


def of_model(url: str) -> Subject:
    is_export = native.stored_generation(url)[2]
    facts = load(url).inspect() if is_export else json.loads(native.inspect_checkpoint(url))
    runs = [
        Run(run.get("schedule", {}).get("period", f"run {run['run']}"), run)
        for run in facts["runs"]
    ]
    kind = f"{facts['model']} {'export' if is_export else 'model'} of {facts['label']}"
    return Subject(without_secrets(url), kind, [_named(runs)] if runs else [])


def of_experiment(ledger: Ledger) -> Subject:
    record, periods = ledger.read(), status.all_periods(ledger)
    models: dict[int, list[Run]] = {}
    for period in periods:
        for place, trained in enumerate(period.get("trained", ())):
            models.setdefault(place, []).append(Run(period["period"], trained["report"]))
    published = {(p["to"], p["name"]): None for each in periods for p in each.get("published", ())}
    return Subject(
        ledger.name,
        f"experiment of {record['owner']}",
        [*map(_named, models.values())],
        [*published],
        pipeline_of((record["online"] or record["backfill"])["work"]),
        [period for period in periods if period["state"] != "done"],
    )


def versions(subject: Subject) -> list[dict[str, Any]]:
    """Each name's entry, or its `problem`."""
    found = []
    for to, name in subject.published:
        try:
            found += registry.versions(name, to)["models"]
        except Error as error:
            found.append({"name": name, "problem": str(error)})
    return found


def _letters_of(store: FeatureStore) -> list[dict[str, Any]]:
    if (table := Delta.open(f"{store.offline}/{store.project}/dead-letters")) is None:
        return []
    sets: dict[str, dict[str, Any]] = {}
    for batch in table.scan(_LETTERS.names, None):
        rows = pa.table(batch).cast(_LETTERS).sort_by("timestamp")
        wanted = [([], "count_all"), ("timestamp", "last"), ("error_message", "last")]
        for each in rows.group_by("feature_set", use_threads=False).aggregate(wanted).to_pylist():
            known = sets.get(each["feature_set"], each | {"count_all": 0})
            newer = max(known, each, key=lambda letter: letter["timestamp_last"])
            sets[each["feature_set"]] = newer | {
                "count_all": known["count_all"] + each["count_all"]
            }
    return [sets[name] for name in sorted(sets)]


def dead_letters(subject: Subject, usual: FeatureStore) -> list[dict[str, Any]]:
    """For each set with any: their count, and the latest one's time and reason."""
    with contextlib.ExitStack() as stack:
        stores = subject.pipeline and stack.enter_context(subject.pipeline.connected("features"))
        return [letter for store in stores or [usual] for letter in _letters_of(store)]
