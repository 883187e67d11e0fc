"""What training, exporting and publishing do while an experiment's period is being run."""

import collections
import json
import os
import shutil
import sys
from dataclasses import dataclass, field
from typing import Any

from tidemill._engine import Error, native

_KEPT = ".before-"


def _model_in(url: str) -> dict[str, Any]:
    return dict(json.loads(native.inspect_checkpoint(url)))


def _link(model: str, kept: str) -> None:
    """A checkpoint's files never change, so hard links keep it without a copy."""
    shutil.rmtree(kept, ignore_errors=True)
    try:
        shutil.copytree(model, kept, ignore=shutil.ignore_patterns(".*"), copy_function=os.link)
    except OSError:
        # Without links, a retry keeps the first attempt's run, as on an object store.
        shutil.rmtree(kept, ignore_errors=True)


@dataclass
class Scheduled:
    experiment: str
    period: str
    #: It grows with each rerun.
    revision: int
    #: The period was done before, as when its task is cleared in Airflow.
    is_repeat: bool = False
    #: By kind: "trained", "exported" and "published".
    made: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    _calls: collections.Counter[str | None] = field(default_factory=collections.Counter)
    _kept: set[str] = field(default_factory=set)

    def mark(self, options: native.TrainOptions) -> dict[str, Any] | None:
        """Has the run record its period. Gives its report, if `from_` has it for good."""
        self._calls[options.out] += 1
        names = "experiment", "period", "revision", "call"
        values = self.experiment, self.period, self.revision, self._calls[options.out]
        options.schedule = own = dict(zip(names, map(str, values), strict=True))
        if self.is_repeat and options.out is not None:
            self._spare_later_periods(options.out)
        if options.from_ is None:
            return None
        model, kept = _model_in(options.from_), self._place_to_keep(options)
        for run in model["runs"]:
            earlier = run.get("schedule", {})
            if earlier == own:
                if kept and os.path.isdir(kept) and self._is_ours(model["runs"][-1]):
                    options.from_ = kept
                    return None
                print(f"{options.from_} has this run already, and stays as it is", file=sys.stderr)
                return {name: model[name] for name in ("model", "numeric")} | dict(run)
            if self._is_ours(run) and earlier["revision"] != own["revision"]:
                raise Error(
                    f"the model to continue has already learned the period {self.period}; "
                    "a rerun must start from the model of the period before"
                )
        if kept:
            _link(options.from_, kept)
        return None

    def finish(self) -> None:
        for kept in self._kept:
            shutil.rmtree(kept, ignore_errors=True)

    def _is_ours(self, run: dict[str, Any]) -> bool:
        earlier = run.get("schedule", {})
        return (earlier.get("experiment"), earlier.get("period")) == (self.experiment, self.period)

    def _place_to_keep(self, options: native.TrainOptions) -> str | None:
        """For a local model that the period replaces, so that a retry can start from it again."""
        source, out = options.from_ or "", options.out
        if (
            out is None
            or self._calls[out] > 1
            or not (os.path.isdir(source) and os.path.isdir(out))
        ):
            return None
        if not os.path.samefile(source, out):
            return None
        kept = os.path.abspath(f"{out}/{_KEPT}{self.experiment}-{self.period.replace(':', '')}")
        self._kept.add(kept)
        return kept

    def _spare_later_periods(self, out: str) -> None:
        if native.kind_of_file(f"{out}/tidemill-model.json") != "file":
            return
        for run in _model_in(out)["runs"][-1:]:
            last = run.get("schedule", {})
            if last.get("experiment") == self.experiment and last["period"] > self.period:
                raise Error(
                    f"{out} has learned the later period {last['period']}, which this would lose; "
                    "use `tidemill experiments rerun`"
                )


current: Scheduled | None = None


def learned_already(options: native.TrainOptions) -> dict[str, Any] | None:
    return current.mark(options) if current else None


def note(kind: str, **facts: Any) -> None:
    if current:
        current.made.setdefault(kind, []).append(facts)


def note_training(options: native.TrainOptions, report: dict[str, Any] | None) -> None:
    is_retry = os.path.basename(options.from_ or "").startswith(_KEPT)
    source = options.out if is_retry else options.from_
    note("trained", out=options.out, report=report, **{"from": source})
