"""What the tutorial does not ask of Airflow."""

from pathlib import Path

import pytest
from airflow_server import Airflow
from servers import eventually
from test_experiments import experiment, log, logged

pytestmark = pytest.mark.long


def test_cron_upstream_jobs_settings_and_a_rerun(cli, monkeypatch):
    airflow = Airflow(Path("airflow").absolute())
    monkeypatch.setenv("TIDEMILL_AIRFLOW_DAGS", str(airflow.dags))
    settings = {"retries": 50, "retry_delay": 2, "tags": ['it\'s "quoted"'], "priority_weight": 3}
    experiment(log, days=2, job="load", extra_dag_conf=settings).submit_backfill()
    experiment(log, days=1, upstream_job_names=["load"]).submit_online()
    Path("fail-01").touch()

    def states(dag):
        return [state for _, state, _ in airflow.tasks(f"shop.clicks.{dag}")]

    with airflow.running():
        eventually(lambda: "up_for_reschedule" in states("train") and len(logged()) > 1, 240)
        assert set(logged()) == {"01 True"}
        Path("fail-01").unlink()
        eventually(lambda: states("load") == states("train") == ["success"] * 2, 240)
        assert sorted(logged()[-2:]) == ["01 False", "02 True"]

        # A finished DAG takes up a later submission.
        experiment(log, days=3, job="load").submit_online()
        eventually(lambda: states("load") == ["success"] * 3, 240)
        cli("experiments", "rerun", "load", "--from", "2026-03-02")
        eventually(lambda: states("load.rerun-1") == ["success"] * 2, 240)
    assert logged()[-3:] == ["03 False", "02 True", "03 False"]
