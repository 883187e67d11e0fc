"""An experiment as a DAG's file. It needs only Airflow, and runs Tidemill in another process."""

import json
import os
import sys

from tidemill._engine import Error, native
from tidemill.experiment.ledger import Ledger, Record, schedule_of
from tidemill.experiment.periods import text_of
from tidemill.experiment.settings import DURATIONS, OF_THE_DAG
from tidemill.features.sources import location_of
from tidemill.pipeline.config import secrets_in

DAGS = "TIDEMILL_AIRFLOW_DAGS"

_DAG = '''"""Tidemill writes this file anew at each submission."""

import datetime as dt
import json
import subprocess

from airflow.sdk import DAG, CronDataIntervalTimetable, DeltaDataIntervalTimetable, task

SPEC = json.loads({spec!r})


def settings(given):
    return {{k: dt.timedelta(seconds=v) if k in SPEC["durations"] else v for k, v in given.items()}}


def tidemill(start, *more):
    return subprocess.run([*SPEC["command"], start.isoformat(), *more], check=False).returncode


if isinstance(SPEC["interval"], str):
    timetable = CronDataIntervalTimetable(SPEC["interval"], "UTC")
else:
    timetable = DeltaDataIntervalTimetable(dt.timedelta(seconds=SPEC["interval"]))

with DAG(
    SPEC["id"],
    schedule=timetable,
    start_date=dt.datetime.fromisoformat(SPEC["start"]),
    end_date=SPEC["end"] and dt.datetime.fromisoformat(SPEC["end"]),
    catchup=True,
    default_args=settings(SPEC["task"]),
    **settings(SPEC["dag"]),
):

    @task(task_id=SPEC["job"])
    def run_period(data_interval_start=None):
        if status := tidemill(data_interval_start):
            raise RuntimeError(f"the period ended with status {{status}}")

    @task.sensor(task_id="upstream.jobs", mode="reschedule", poke_interval=20)
    def upstream(data_interval_start=None):
        return tidemill(data_interval_start, "--is-ready") == 0

    period = run_period()
    if SPEC["has_upstream"]:
        upstream() >> period
'''


def configured(store: str) -> Record | None:
    if not (dags := os.environ.get(DAGS)):
        return None
    if secrets_in(dags) or secrets_in(store):
        raise Error("a DAG is stored, so give an object store's credentials in the environment")
    if "://" in location_of(dags) and "://" not in store:
        raise Error(
            f"Airflow's workers would not see {store}; set TIDEMILL_EXPERIMENTS to a folder in "
            "the object store too"
        )
    python = os.environ.get("TIDEMILL_AIRFLOW_PYTHON") or sys.executable
    return {"dags": location_of(dags), "python": python}


def write_dag(ledger: Ledger, record: Record) -> None:
    """Airflow repeats no interval of a DAG, so a rerun gets a DAG of its own."""
    if not (airflow := record["airflow"]):
        return
    schedule, settings, revision = schedule_of(record), record["settings"], record["revision"]
    task = ["-P", "-m", "tidemill.experiment.task", ledger.store, ledger.name, str(revision)]
    spec = {
        "id": f"{ledger.name}.rerun-{revision}" if revision else ledger.name,
        "job": ledger.name.rpartition(".")[2],
        "command": [airflow["python"], *task],
        "interval": schedule.interval,
        "start": record["resume"] or text_of(schedule.start),
        "end": schedule.end and text_of(schedule.end),
        "has_upstream": any(
            (record[kind] or {}).get("upstream") for kind in ("backfill", "online")
        ),
        "durations": DURATIONS,
        "dag": {k: v for k, v in settings.items() if k in OF_THE_DAG},
        "task": {k: v for k, v in settings.items() if k not in OF_THE_DAG}
        | {"owner": record["owner"]},
    }
    file = f"{airflow['dags']}/tidemill-{ledger.name}.py"
    native.write_file(file, _DAG.format(spec=json.dumps(spec)).encode())
