"""The parts of a report that come from training runs."""

import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tidemill.report.charts import Axis, Point, chart
from tidemill.report.markup import Markup, joined, table, tag

_RUNS_IN_THE_USUAL = 7
_LEAST_JUMP = 0.1
_MOST_JUMPS = 100


class Run(NamedTuple):
    #: Its period, or its number.
    name: str
    report: Mapping[str, Any]


def figure(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value:,.{digits}f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def shortened(names: Sequence[str]) -> list[str]:
    """Times, without an end that they share and that says nothing."""
    ends = (e for e in ("T00:00:00Z", ":00Z") if all(name.endswith(e) for name in names))
    end = next(ends, "")
    return [name.removesuffix(end).replace("T", " ") for name in names]


def _by_run(
    title: str, runs: Sequence[Run], lines: Mapping[str, Sequence[Any]], ideal: float | None = None
) -> Markup | None:
    points = {
        name: [
            Point(at, value, f"{runs[at].name}: {value:,.4f}".removesuffix(".0000"))
            for at, value in enumerate(values)
            if value is not None
        ]
        for name, values in lines.items()
    }
    if not (values := [point.y for line in points.values() for point in line]):
        return None
    across = Axis.of_names("", [run.name for run in runs])
    up = Axis.of_numbers("", values if ideal is None else [*values, ideal])
    guide = (across.low, ideal, across.high, ideal) if ideal else None
    return chart(title, across, up, points, guide)


def quality(runs: Sequence[Run]) -> Markup:
    def line(name: str) -> dict[str, list[Any]]:
        return {"": [run.report["progressive"][name] for run in runs]}

    charts = (
        _by_run("AUC", runs, line("auc")),
        _by_run("Log loss", runs, line("log_loss")),
        _by_run("Calibration: predicted over observed", runs, line("calibration"), 1),
    )
    note = "Each row was scored before it was learned from."
    return joined([tag("p", note), tag("div", *charts, class_="charts")])


def _roc(bands: Sequence[Sequence[float]]) -> list[Point]:
    positives = [0, *itertools.accumulate(positive for _, positive, _ in bands)]
    negatives = [0, *itertools.accumulate(weight - positive for weight, positive, _ in bands)]
    if not (positives[-1] and negatives[-1]):
        return []
    shares = (
        (n / negatives[-1], p / positives[-1]) for n, p in zip(negatives, positives, strict=True)
    )
    return [Point(x, y, f"{y:.0%} of positives, {x:.0%} of negatives") for x, y in shares]


def _calibration(bands: Sequence[Sequence[float]]) -> list[Point]:
    rates = ((predicted / weight, positive / weight) for weight, positive, predicted in bands)
    return [Point(x, y, f"predicted {x:.4f}, observed {y:.4f}") for x, y in rates]


def curves(runs: Sequence[Run]) -> Markup | None:
    latest = {run.name: run.report["bands"] for run in runs[:-3:-1] if run.report.get("bands")}
    if not latest:
        return None
    rocs = {name: _roc(bands) for name, bands in latest.items()}
    axes = (Axis.of_numbers(f"Share of {kind}", [0, 1]) for kind in ("negatives", "positives"))
    roc = chart("ROC", next(axes), next(axes), rocs, (0, 0, 1, 1))
    rates = {name: _calibration(bands) for name, bands in latest.items()}
    scale = Axis.of_numbers(
        "Predicted", [0, *(v for line in rates.values() for p in line for v in p[:2])]
    )
    diagonal = (0, 0, scale.high, scale.high)
    calibration = chart("Calibration", scale, scale._replace(title="Observed"), rates, diagonal)
    return tag("div", roc, calibration, class_="charts")


def _features(run: Run) -> dict[str, Mapping[str, Any]]:
    return {
        f"{each['name']} in {each['embedding']}" if "embedding" in each else each["name"]: each
        for each in run.report["features"]
    }


def keys(runs: Sequence[Run]) -> Markup:
    def counts(name: str) -> list[int]:
        return [run.report[name] for run in runs]

    changes = {"added": counts("keys_added"), "expired": counts("keys_expired")}
    charts = _by_run("Keys", runs, {"": counts("keys")}, 0), _by_run("Changes", runs, changes, 0)
    by_run = [*map(_features, runs)]
    rows = [
        (
            name,
            *(figure(latest.get(count), 0) for count in ("keys_added", "keys_expired")),
            *(
                figure(sum(each.get(name, {}).get(count, 0) for each in by_run), 0)
                if count in latest
                else ""
                for count in ("keys_added", "keys_expired")
            ),
            _percent(latest["missing"]),
            _percent(latest["unseen"]),
        )
        for name, latest in by_run[-1].items()
    ]
    head = "Feature", "Added", "Expired", "Added in all", "Expired in all", "Missing", "Unseen"
    note = tag("p", f"By feature, in {runs[-1].name} and in all that are shown:")
    return joined([tag("div", *charts, class_="charts"), note, table(head, rows)])


def _jumps(runs: Sequence[Run]) -> Iterator[tuple[str, ...]]:
    by_run = [*map(_features, runs)]
    for at in range(len(runs) - 1, 0, -1):
        rows = runs[at].report["progressive"]["rows"]
        # Small periods vary by chance: this is four standard errors at most.
        least = max(_LEAST_JUMP, 2 / math.sqrt(max(rows, 1)))
        for (name, now), kind in itertools.product(by_run[at].items(), ("missing", "unseen")):
            earlier = (
                each.get(name, {}).get(kind)
                for each in by_run[max(at - _RUNS_IN_THE_USUAL, 0) : at]
            )
            known = [share for share in earlier if share is not None]
            if not known or now[kind] is None:
                continue
            change = now[kind] - (usual := statistics.median(known))
            # A young model meets ever fewer new values.
            if change >= least or (kind == "missing" and -change >= least):
                yield runs[at].name, name, kind, _percent(usual), _percent(now[kind])


def jumps(runs: Sequence[Run]) -> Markup:
    if not (found := [*itertools.islice(_jumps(runs), _MOST_JUMPS)]):
        return tag("p", "No share has jumped by ten points from the median of the runs before.")
    return table(("When", "Feature", "Values", "Usually", "Then"), found, (0, 1, 2))


def history(runs: Sequence[Run]) -> Markup:
    head = "When", "Rows", "Positives", "AUC", "Log loss", "Calibration", "Keys", "Seconds"
    rows = (
        (
            name,
            *(figure(report["progressive"][count], 0) for count in ("rows", "positives")),
            *(figure(report["progressive"][each]) for each in ("auc", "log_loss", "calibration")),
            figure(report["keys"], 0),
            figure(report["seconds"], 1),
        )
        for name, report in reversed(runs)
    )
    return table(head, rows)
