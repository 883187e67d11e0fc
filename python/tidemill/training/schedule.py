"""What training, exporting and publishing do while an experiment's period is being run."""

import collections
import json
from dataclasses import dataclass, field
from typing import Any

from tidemill._engine import Error, native


@dataclass
class Scheduled:
    experiment: str
    period: str
    #: It grows with each rerun.
    revision: int
    #: By kind: "trained", "exported" and "published".
    made: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    _calls: collections.Counter[str | None] = field(default_factory=collections.Counter)

    def mark(self, options: native.TrainOptions) -> dict[str, Any] | None:
        """Has the run record its period. If `from_` has this very run, gives its report."""
        self._calls[options.out] += 1
        names = "experiment", "period", "revision", "call"
        values = self.experiment, self.period, self.revision, self._calls[options.out]
        options.schedule = own = dict(zip(names, map(str, values), strict=True))
        if options.from_ is None:
            return None
        model = json.loads(native.inspect_checkpoint(options.from_))
        for run in model["runs"]:
            earlier = run.get("schedule", {})
            if earlier == own:
                return {name: model[name] for name in ("model", "numeric")} | dict(run)
            is_this_period = all(earlier.get(name) == own[name] for name in names[:2])
            if is_this_period and earlier["revision"] != own["revision"]:
                raise Error(
                    f"the model to continue has already learned the period {self.period}; "
                    "a rerun must start from the model of the period before"
                )
        return None


current: Scheduled | None = None


def learned_already(options: native.TrainOptions) -> dict[str, Any] | None:
    return current.mark(options) if current else None


def note(kind: str, **facts: Any) -> None:
    if current:
        current.made.setdefault(kind, []).append(facts)


def note_training(options: native.TrainOptions, report: dict[str, Any] | None) -> None:
    note("trained", out=options.out, report=report, **{"from": options.from_})
