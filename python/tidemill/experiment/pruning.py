"""Deletes old periods' checkpoints and exports."""

import datetime as dt
from typing import Any

from tidemill._engine import Error, native
from tidemill.experiment.ledger import Ledger, Record
from tidemill.features.sources import location_of
from tidemill.pipeline.config import secrets_in
from tidemill.serving import registry

_MANIFEST = "tidemill-model.json"
_KINDS = ("trained", "exported")


def check_keep(keep: int) -> None:
    if not isinstance(keep, int) or keep < 2:
        raise Error(f"keep must be 2 or more, not {keep!r}")


def generation_in(url: str) -> str | None:
    if native.kind_of_file(f"{url}/{_MANIFEST}") != "file":
        return None
    return native.stored_generation(url)[0]


def placed(made: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """Each folder as its `url`, and the `generation` that the period left there."""

    def place(path: str | None) -> Record | None:
        if path is None or secrets_in(path):
            return None
        generation = generation_in(url := location_of(path))
        return {"url": url, "generation": generation} if generation else None

    def with_places(facts: Record) -> Record:
        places: Record = {name: place(facts[name]) for name in ("out", "from") if name in facts}
        return facts | places | ({"to": location_of(facts["to"])} if "to" in facts else {})

    return {kind: [*map(with_places, made.get(kind, ()))] for kind in (*_KINDS, "published")}


def _folders(outcome: Record) -> list[Record]:
    return [facts["out"] for kind in _KINDS for facts in outcome[kind] if facts.get("out")]


def _in_use(outcomes: dict[dt.datetime, Record]) -> set[tuple[str, str, str]]:
    """The live version of each name, and the one that a rollback would bring."""
    used = set()
    for to, name in {(p["to"], p["name"]) for each in outcomes.values() for p in each["published"]}:
        (model,) = registry.versions(name, to)["models"]
        standing = [entry["version"] for entry in model["history"] if not entry.get("rolled_back")]
        used |= {(to, name, version) for version in [*dict.fromkeys(standing[::-1])][:2]}
    return used


def _is_published_by_others(outcome: Record) -> bool:
    pins = (
        f"{folder['url']}/{folder['generation']}/published.json" for folder in _folders(outcome)
    )
    return not outcome["published"] and any(native.kind_of_file(pin) == "file" for pin in pins)


def hints(ledger: Ledger) -> list[str]:
    record = ledger.read()
    files = {
        record[kind]["work"].get("pipeline") for kind in ("backfill", "online") if record[kind]
    }
    return [
        f"A pipeline's models are in its cache: tidemill run {file} --prune AGE"
        for file in sorted(files - {None})
    ]


def prune(ledger: Ledger, keep: int, dry_run: bool = False) -> list[str]:
    """Gives the folders that it deletes."""
    check_keep(keep)
    record, starts = ledger.read(), ledger.starts("done")
    outcomes: dict[dt.datetime, Any] = {start: ledger.outcome("done", start) for start in starts}
    used = _in_use(outcomes)
    # A period that has failed must find the model before it.
    unfinished = next(ledger.unfinished(record), None)
    old = [start for start in starts if unfinished is None or start < unfinished.start][:-keep]
    doomed = {
        start
        for start in old
        if not any((p["to"], p["name"], p["version"]) in used for p in outcomes[start]["published"])
        and not _is_published_by_others(outcomes[start])
    }
    kept = {f["url"] for start in starts if start not in doomed for f in _folders(outcomes[start])}
    deleted = []
    for folder in (f for start in sorted(doomed) for f in _folders(outcomes[start])):
        url = folder["url"]
        if url not in kept and url not in deleted and generation_in(url) == folder["generation"]:
            deleted.append(url)
    for url in [] if dry_run else deleted:
        ours = [name for name in native.list_folder(url) if name.startswith("generation-")]
        others = set(native.list_folder(url)) - {_MANIFEST, *ours}
        for name in (_MANIFEST, *ours):
            native.remove_files(f"{url}/{name}")
        if not others:
            native.remove_files(url)
    return deleted
