"""Where an experiment and its periods stand."""

import itertools

from tidemill.experiment import periods
from tidemill.experiment.ledger import Ledger, Record, schedule_of
from tidemill.experiment.periods import Period


def _unfinished(ledger: Ledger, record: Record, period: Period) -> Record:
    facts = {"period": str(period)}
    if tried := ledger.outcome("tried", period.start):
        return facts | {"state": "failed" if tried["error"] else "started"} | tried
    if period.end > periods.now():
        return facts | {"state": f"due at {periods.text_of(period.end)}"}
    job = ledger.awaited(record, period)
    return facts | {"state": f"waiting for {job}" if job else "due"}


def summary(ledger: Ledger) -> Record:
    record = ledger.read()
    first = next(ledger.unfinished(record), None)
    return {
        "name": ledger.name,
        "owner": record["owner"],
        "scheduler": "airflow" if record["airflow"] else "tidemill",
        "done": len(ledger.starts("done")),
        "next": first and _unfinished(ledger, record, first),
    }


def all_periods(ledger: Ledger) -> list[Record]:
    """Up to the last that has been tried, and one more."""
    record, done = ledger.read(), set(ledger.starts("done"))
    schedule = schedule_of(record)
    last = max([*done, *ledger.starts("tried")], default=None)
    begun = [*itertools.takewhile(lambda p: last and p.start <= last, schedule.periods())]
    listed = [*begun, *itertools.islice(schedule.periods(begun[-1].end if begun else None), 1)]
    return [
        {"period": str(period), "state": "done"} | (ledger.outcome("done", period.start) or {})
        if period.start in done
        else _unfinished(ledger, record, period)
        for period in listed
    ]
