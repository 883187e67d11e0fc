"""An experiment as its user states it, and its submission."""

import datetime as dt
import itertools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tidemill._engine import Error, native
from tidemill.data import Path, path_text
from tidemill.experiment import airflow, periods, work
from tidemill.experiment.ledger import Ledger, Record, schedule_of, store_url
from tidemill.experiment.periods import Schedule, in_utc, text_of
from tidemill.experiment.pruning import check_keep
from tidemill.experiment.settings import checked_settings
from tidemill.features.sources import location_of

_MOST_PERIODS_BEHIND = 100_000


@dataclass
class Experiment:
    """`func(execution_date, is_catchup, **kwargs)`, or a pipeline, for each interval in turn."""

    job_name: str
    experiment_name: str
    business_name: str
    owner: str
    schedule_interval: dt.timedelta | str
    func: Any
    start_date: dt.datetime
    #: The start of the last interval.
    end_date: dt.datetime | None = None
    upstream_job_names: Sequence[str] | None = None
    extra_dag_conf: Mapping[str, Any] | None = None
    _: KW_ONLY
    #: Prunes the checkpoints and exports of all but so many periods, after each.
    keep: int | None = None
    home: Path | None = None

    def __post_init__(self) -> None:
        if isinstance(self.upstream_job_names, str):
            self.upstream_job_names = [self.upstream_job_names]
        names = self.job_name, self.experiment_name, self.business_name
        for name in (*names, *(self.upstream_job_names or ())):
            if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,69}", str(name)):
                raise Error(f"a name has up to 70 letters, digits, _ and -, and {name!r} does not")
        if self.keep is not None:
            check_keep(self.keep)
        checked_settings(self.extra_dag_conf)
        if next(self._schedule().periods(), None) is None:
            raise Error("no interval starts from start_date to end_date")

    @property
    def name(self) -> str:
        """As `tidemill experiments` and Airflow know it."""
        return f"{self.business_name}.{self.experiment_name}.{self.job_name}"

    def submit_backfill(self) -> None:
        """Without an `end_date`, up to the last interval that has ended."""
        self._submit("backfill")

    def submit_online(self) -> None:
        """From the interval after the backfill's last, or if there is none from `start_date`."""
        self._submit("online")

    def _schedule(self) -> Schedule:
        end = None if self.end_date is None else in_utc("end_date", self.end_date)
        interval = periods.checked_interval(self.schedule_interval)
        return Schedule(interval, in_utc("start_date", self.start_date), end)

    def _submission(self, kind: str) -> Record:
        schedule, now = self._schedule(), periods.now()
        ended = itertools.takewhile(lambda period: period.end <= now, schedule.periods())
        behind = list(itertools.islice(ended, _MOST_PERIODS_BEHIND + 1))
        if len(behind) > _MOST_PERIODS_BEHIND:
            raise Error(f"over {_MOST_PERIODS_BEHIND:,} intervals have ended since start_date")
        end = schedule.end
        if end is None and kind == "backfill":
            if not behind:
                raise Error("no interval has ended since start_date, so give an end_date")
            end = behind[-1].start
        home = location_of(native.home_folder(path_text(self.home) if self.home else None))
        return {
            "start": str(next(schedule.periods())),
            "end": end and text_of(end),
            "upstream": list(self.upstream_job_names or ()),
            "work": work.packed(self.func, home),
            "folder": os.getcwd(),
            "home": home,
        }

    def _submit(self, kind: str) -> None:
        self.__post_init__()
        ledger = Ledger(store_url(self.home), self.name)
        _check_upstream(ledger, self.upstream_job_names or (), self.job_name)
        latest = {
            kind: self._submission(kind),
            "interval": self._schedule().interval,
            "owner": str(self.owner),
            "settings": checked_settings(self.extra_dag_conf),
            "keep": self.keep,
            "airflow": airflow.configured(ledger.store),
        }
        with ledger.locked("definition", None):
            old = ledger.read() if ledger.exists() else None
            new = {"backfill": None, "online": None, "revision": 0, "catch_up_before": ""}
            record = (old or new | {"published_before": {}}) | latest
            if old:
                _check_change(ledger, old, record, kind)
            record["resume"] = old and old["resume"]
            ledger.write(record)
            airflow.write_dag(ledger, record)
        print(_summary(ledger, record, kind), file=sys.stderr)


def _check_upstream(ledger: Ledger, jobs: Sequence[str], own: str) -> None:
    for job in jobs:
        if job == own:
            raise Error(f"the job {own!r} would wait for itself")
        if not (upstream := ledger.sibling(job)).exists():
            raise Error(f"submit the upstream job {upstream.name} first")
        record = upstream.read()
        theirs = (record[kind]["upstream"] for kind in ("backfill", "online") if record[kind])
        _check_upstream(ledger, [*{*itertools.chain(*theirs)}], own)


def _check_change(ledger: Ledger, old: Record, new: Record, kind: str) -> None:
    other = "online" if kind == "backfill" else "backfill"
    if old[other] and old["interval"] != new["interval"]:
        raise Error(f"{ledger.name} has another schedule_interval in its {other} submission")
    if old["airflow"] and (new["airflow"] or {}).get("dags") != old["airflow"]["dags"]:
        raise Error(
            f"{ledger.name} runs under Airflow; set {airflow.DAGS} to {old['airflow']['dags']}"
        )
    before, after = schedule_of(old), schedule_of(new)
    has_begun = old["airflow"] or ledger.starts("done")
    if has_begun and (before.start, before.interval) != (after.start, after.interval):
        raise Error(
            f"{ledger.name} has begun at {text_of(before.start)}, so its first period and its "
            "interval stay; for others, choose another experiment_name"
        )


def _summary(ledger: Ledger, record: Record, kind: str) -> str:
    schedule = schedule_of(record)
    first = schedule.start
    if kind == "online" and record["backfill"]:
        after = dt.datetime.fromisoformat(record["backfill"]["end"]) + dt.timedelta(seconds=1)
        first = next(Schedule(schedule.interval, schedule.start).periods(after)).start
    where = record["airflow"] and f"as a DAG in {record['airflow']['dags']}"
    how = where or "for `tidemill experiments run`"
    return f"Submitted {ledger.name}, {kind} from {text_of(first)}, {how}"
