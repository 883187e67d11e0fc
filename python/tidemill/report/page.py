"""Puts a report's page together. It has no script, and loads nothing."""

import importlib.resources
from collections.abc import Callable, Iterator
from typing import Any

from tidemill._engine import Error
from tidemill.experiment.periods import now, text_of
from tidemill.features import FeatureStore
from tidemill.report import sections, subjects
from tidemill.report.markup import Markup, joined, table, tag
from tidemill.report.sections import figure
from tidemill.report.subjects import Subject

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_VERSIONS_SHOWN = 10


def _tiles(subject: Subject, entries: list[dict[str, Any]]) -> Markup:
    tiles = [(f"Live version of {e['name']}", e["version"]) for e in entries if "version" in e]
    for name, report in (runs[-1] for runs in subject.models[:1]):
        tiles += [
            (f"AUC in {name}", figure(report["progressive"]["auc"]) or "none"),
            ("Log loss", figure(report["progressive"]["log_loss"])),
            ("Calibration", figure(report["progressive"]["calibration"], 3) or "none"),
            ("Keys", figure(report["keys"], 0)),
        ]
    return tag("div", *(tag("div", name, tag("b", value)) for name, value in tiles), class_="tiles")


def _open_periods(subject: Subject) -> Iterator[Markup]:
    for period in subject.open_periods:
        if period["state"] == "failed":
            text = f"The period {period['period']} failed at attempt {period['attempts']}: "
            yield tag("p", text + period["error"], class_="alarm")
        else:
            yield tag("p", f"The period {period['period']} is {period['state']}.")


def _versions(entries: list[dict[str, Any]]) -> Markup:
    if not entries:
        return tag("p", "Nothing is known to be published. Name a registry with --registry.")
    rows = []
    for entry in entries:
        if "problem" in entry:
            rows.append((entry["name"], "", "", entry["problem"]))
        live = "live, and held since a rollback" if entry.get("held") else "live"
        for each in entry.get("history", ())[: -_VERSIONS_SHOWN - 1 : -1]:
            state = "rolled back" if each.get("rolled_back") else live
            live = live if each.get("rolled_back") else ""
            rows.append((entry["name"], each["version"], each["published"], state))
    return table(("Name", "Version", "Published", "State"), rows, range(4))


def _dead_letters(subject: Subject, store: FeatureStore) -> Markup:
    rows = [
        (
            s["feature_set"],
            figure(s["count_all"], 0),
            text_of(s["timestamp_last"]),
            s["error_message_last"],
        )
        for s in subjects.dead_letters(subject, store)
    ]
    head = "Feature set", "Rows", "Latest", "Its reason"
    return table(head, rows, (0, 2, 3)) if rows else tag("p", "There are none.")


def _graph(subject: Subject) -> Markup | None:
    if subject.pipeline is None:
        return None
    return tag("div", Markup(subject.pipeline.graph().svg()), class_="graph")


def _section(title: str, make: Callable[..., Markup | None], *arguments: object) -> Markup | None:
    """A report is most wanted when something is down."""
    try:
        content = make(*arguments)
    except Error as error:
        content = tag("p", f"This could not be read: {error}", class_="alarm")
    return content and tag("section", tag("h2", title), content)


def page_of(subject: Subject, store: FeatureStore) -> str:
    entries = subjects.versions(subject)
    parts: list[Markup | None] = [
        tag("h1", subject.title),
        tag("p", f"{subject.kind}, as of {text_of(now())}"),
        *_open_periods(subject),
        _tiles(subject, entries),
    ]
    for number, runs in enumerate(subject.models, 1):
        which = f", model {number}" if len(subject.models) > 1 else ""
        parts += [
            _section(f"Quality{which}", sections.quality, runs),
            _section(f"Curves{which}", sections.curves, runs),
            _section(f"Keys{which}", sections.keys, runs),
            _section(f"Jumps in missing or unseen values{which}", sections.jumps, runs),
            _section(f"Runs{which}", sections.history, runs),
        ]
    parts += [
        _section("Versions", _versions, entries),
        _section("Dead letters", _dead_letters, subject, store),
        _section("Pipeline", _graph, subject),
    ]
    style = importlib.resources.files(__package__).joinpath("page.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', subject.title)}<style>{style}</style></head>"
        f"<body>{joined(parts)}</body></html>\n"
    )
