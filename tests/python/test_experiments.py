"""Experiments under Tidemill's own runner."""

import datetime as dt
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tidemill as tm
from clicks import make_clicks
from hypothesis import given
from hypothesis import strategies as st
from servers import eventually
from tidemill.experiment import Experiment
from tidemill.experiment.periods import Schedule

FIRST = dt.datetime(2026, 3, 1, tzinfo=dt.UTC)
DAY = dt.timedelta(days=1)
slow = pytest.mark.slow


def experiment(func, start=FIRST, days=None, job="train", interval="@daily", **more):
    more["extra_dag_conf"] = {"retry_delay": 0, "retries": 0} | more.get("extra_dag_conf", {})
    end = None if days is None else FIRST + (days - 1) * DAY
    return Experiment(job, "clicks", "shop", "ads", interval, func, start, end, **more)


def logged(name="calls"):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def functions():
    """Made here, so that they do not take this module and pytest along."""
    names = {"FIRST": FIRST, "DAY": DAY, "__name__": "notebook"}
    exec(
        """
import os, tidemill as tm
def log(when, is_catchup, **kwargs):
    with open("calls", "a") as file:
        print(f"{when:%d}", is_catchup, file=file)
    if os.path.exists(f"fail-{when:%d}"):
        raise ValueError("no data at postgresql://user:hunter2@host/db")
def by_day(when, is_catchup):
    earlier = f"models/{when - DAY:%d}" if when > FIRST else None
    model = tm.train(f"{when:%d}.csv", "click", from_=earlier, out=f"models/{when:%d}", threads=1)
    model.export(f"exports/{when:%d}")
    if not is_catchup:
        tm.publish(f"exports/{when:%d}", "clicks", f"{when:%d}")
    log(when, is_catchup)
def in_place(when, is_catchup):
    for _twice in range(2):
        earlier = "model" if os.path.exists("model") else None
        tm.train(f"{when:%d}.csv", "click", from_=earlier, out="model", max_feature_age=2)
        log(when, is_catchup)
""",
        names,
    )
    return names["log"], names["by_day"], names["in_place"]


log, by_day, in_place = functions()


def write_days(count):
    for day in range(1, count + 1):
        rows = make_clicks(500, day)
        rows.assign(item=rows.item + f"-{day}").to_csv(f"{day:02}.csv", index=False)


@given(st.integers(1, 10**6), st.integers(0, 10**7), st.integers(0, 50))
def test_periods_touch_and_are_found_again(seconds, offset, count):
    start = FIRST + dt.timedelta(seconds=offset)
    end = start + dt.timedelta(seconds=seconds * count + seconds // 2)
    schedule = Schedule(seconds, start, end)
    expected = [start + dt.timedelta(seconds=seconds * n) for n in range(count + 2)]
    assert [*schedule.periods()] == [*zip(expected, expected[1:], strict=False)]  # noqa: RUF007
    assert schedule.at(expected[-2]).end == expected[-1]


def test_a_cron_line_is_in_utc():
    start = dt.datetime(2026, 3, 6, 23, tzinfo=dt.timezone(dt.timedelta(hours=-5)))
    schedule = experiment(log, start, 11, interval="30 4 * * 1-5")._schedule()
    assert [*map(str, schedule.periods())] == ["2026-03-09T04:30:00Z", "2026-03-10T04:30:00Z"]


def test_mistakes_are_refused_at_once():
    lock = threading.Lock()
    for make, problem in [
        (lambda: experiment(log, dt.datetime(2026, 3, 1)), "start_date must be .* time zone"),
        (lambda: experiment(log, interval="daily"), "schedule_interval must be"),
        (lambda: experiment(log, interval="0 0 31 2 *"), "schedule_interval must be"),
        (lambda: experiment(log, job="../up"), "a name has"),
        (lambda: experiment(log, FIRST + DAY, 1), "no interval starts"),
        (lambda: experiment(log, interval=dt.timedelta(seconds=1)), "over 100,000"),
        (lambda: experiment(log, extra_dag_conf={"depend_on_past": True}), "'depends_on_past'"),
        (lambda: experiment(log, upstream_job_names=["load"]), "shop.clicks.load first"),
        (lambda: experiment(lambda when: None), "take execution_date and is_catchup"),
        (lambda: experiment(lambda *_: lock), "cannot be stored"),
        (lambda: experiment("pipeline.py"), "no such file"),
    ]:
        with pytest.raises(tm.Error, match=problem):
            make().submit_backfill()
    assert not [*Path().rglob("experiment.json")]


@slow
@pytest.mark.parametrize("stated", [0, 4])
def test_online_starts_where_the_backfill_ends(cli, stated):
    experiment(log, days=2).submit_backfill()
    experiment(log, FIRST + stated * DAY, 5).submit_online()
    assert len(cli.json("experiments", "run")["done"]) == 5
    assert logged() == ["01 True", "02 True", "03 False", "04 False", "05 False"]
    assert cli.json("experiments", "run")["done"] == []
    with pytest.raises(tm.Error, match="has begun at 2026-03-01"):
        experiment(log, FIRST + DAY, 2).submit_backfill()


@slow
def test_a_failed_period_holds_back_the_later_and_the_downstream(cli):
    experiment(log, days=3, extra_dag_conf={"retries": 1}).submit_backfill()
    after = {"job": "after", "interval": 2 * DAY, "upstream_job_names": ["train"]}
    experiment(log, days=1, **after).submit_online()
    Path("fail-02").touch()
    error = cli.error("experiments", "run")
    assert "2026-03-02T00:00:00Z failed: ValueError: no data at" in error
    assert logged() == ["01 True", "02 True", "02 True"]
    listed = cli("experiments", "list")
    assert re.search(r"after .* waiting for train\n.*train .* failed  2 attempts", listed)
    stored = "".join(path.read_text() for path in Path(".tidemill").rglob("tried/*"))
    assert "hunter2" not in error + listed + stored
    Path("fail-02").unlink()
    cli("experiments", "run")
    assert logged()[3:] == ["02 True", "01 False", "03 True"]


@slow
def test_without_depends_on_past_later_periods_go_on(cli):
    experiment(log, days=2, extra_dag_conf={"depends_on_past": False}).submit_backfill()
    Path("fail-01").touch()
    assert "2026-03-01" in cli.error("experiments", "run")
    states = [period["state"] for period in cli.json("experiments", "list", "clicks")["periods"]]
    assert states == ["failed", "done"]


@slow
def test_a_retry_learns_nothing_twice_and_ages_nothing_twice(cli):
    write_days(2)
    for day in (1, 1, 2, 2):
        earlier = "expected" if Path("expected").exists() else None
        tm.train(f"{day:02}.csv", "click", from_=earlier, out="expected", max_feature_age=2)
    experiment(in_place, days=2, extra_dag_conf={"retries": 1}).submit_backfill()
    Path("fail-02").touch()
    cli.error("experiments", "run")
    Path("fail-02").unlink()
    cli("experiments", "run")
    model, expected = tm.load("model"), tm.load("expected")
    np.testing.assert_array_equal(model.predict("01.csv"), expected.predict("01.csv"))
    periods = [run["schedule"]["period"][:10] for run in model.inspect()["runs"]]
    assert periods == ["2026-03-01"] * 2 + ["2026-03-02"] * 2
    assert "replaced" in cli.error("experiments", "rerun", "clicks", "--from", "2026-03-02")
    assert cli.json("experiments", "list")["experiments"][0]["done"] == 2


@slow
def test_a_retry_learns_corrected_rows(cli):
    write_days(2)
    expected = None
    for day in (1, 1, 2, 2):
        expected = tm.train(f"{day:02}.csv", "click", from_=expected, max_feature_age=2)
    whole = Path("02.csv").read_text()
    Path("02.csv").write_text("".join(whole.splitlines(keepends=True)[:50]))
    experiment(in_place, days=2).submit_backfill()
    Path("fail-02").touch()
    assert 'File "<string>", line' in cli.attempt("experiments", "run").stderr.decode()
    Path("fail-02").unlink()
    Path("02.csv").write_text(whole)
    cli("experiments", "run")
    np.testing.assert_array_equal(tm.load("model").predict("02.csv"), expected.predict("02.csv"))
    assert not [*Path("model").glob(".before*")]

    # As Airflow runs a task that was cleared.
    task = [".tidemill/experiments", "shop.clicks.train", "0", FIRST.isoformat()]
    command = [sys.executable, "-m", "tidemill.experiment.task", *task]
    cleared = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "has learned the later period 2026-03-02" in cleared.stderr


@slow
def test_rerun_and_prune(cli):
    write_days(6)
    experiment(by_day, days=1).submit_backfill()
    experiment(by_day, days=6).submit_online()
    cli("experiments", "run")
    before = tm.versions("clicks")["models"][0]
    make_clicks(500, 99).to_csv("05.csv", index=False)
    assert "no period starts" in cli.error(
        "experiments", "rerun", "clicks", "--from", "2026-03-05T01:00"
    )
    cli("experiments", "rerun", "clicks", "--from", "2026-03-05")
    assert logged()[6:] == ["05 True", "06 False"]
    assert cli("experiments", "list", "clicks").count("published") == 5
    expected = tm.train("06.csv", from_=tm.train("05.csv", from_="models/04"))
    live = tm.versions("clicks")["models"][0]
    assert (live["version"], live["path"] != before["path"]) == ("06", True)
    np.testing.assert_allclose(
        tm.load(live["path"]).predict("06.csv"), expected.predict("06.csv"), atol=1e-6
    )

    tm.rollback("clicks", version="04")
    Path("models/01/notes.txt").touch()
    assert "2 or more" in cli.error("experiments", "prune", "clicks", "--keep", 1)
    planned = cli.json("experiments", "prune", "clicks", "--keep", 2, "--dry-run")
    assert cli.json("experiments", "prune", "clicks", "--keep", 2) == planned
    for kind in ("models", "exports"):
        left = sorted(path.parent.name for path in Path(kind).glob("*/tidemill-model.json"))
        assert left == ["03", "04", "05", "06"]
    assert [*Path("models/01").iterdir()] == [Path("models/01/notes.txt")]
    assert "deleted" in cli.error("experiments", "rerun", "clicks", "--from", "2026-03-03")


@slow
def test_a_follower_keeps_up_with_the_clock_and_keeps_others_out(cli):
    start = dt.datetime.now(dt.UTC).replace(microsecond=0) + dt.timedelta(seconds=2)
    with subprocess.Popen(cli.command("experiments", "run", "--follow")) as follower:
        try:
            experiment(log, start, interval=dt.timedelta(seconds=2)).submit_online()
            eventually(lambda: len(logged()) >= 2)
            assert dt.datetime.now(dt.UTC) >= start + dt.timedelta(seconds=4)
            assert "another process is running it" in cli.error("experiments", "run")
            with subprocess.Popen(follower.args, stderr=subprocess.PIPE) as second:
                try:
                    assert b"waiting" in second.stderr.readline()
                    follower.kill()
                    count = len(logged())
                    eventually(lambda: len(logged()) >= count + 2)
                finally:
                    second.kill()
        finally:
            follower.kill()


@slow
def test_the_store_and_the_dags_may_be_on_s3(cli, s3, monkeypatch):
    monkeypatch.setenv("TIDEMILL_AIRFLOW_DAGS", "s3://data/dags")
    with pytest.raises(tm.Error, match="set TIDEMILL_EXPERIMENTS"):
        experiment(log, days=2).submit_backfill()
    monkeypatch.setenv("TIDEMILL_EXPERIMENTS", "s3://data/experiments")
    experiment(log, days=2, job="remote").submit_backfill()
    (dag,) = s3.list_objects_v2(Bucket="data", Prefix="dags/tidemill")["Contents"]
    assert b"s3://data/experiments" in s3.get_object(Bucket="data", Key=dag["Key"])["Body"].read()
    assert "Airflow" in cli.error("experiments", "run", "remote")
    monkeypatch.delenv("TIDEMILL_AIRFLOW_DAGS")
    experiment(log, days=2).submit_backfill()
    cli("experiments", "run")
    cli("experiments", "rerun", "train", "--from", "2026-03-02")
    assert logged() == ["01 True", "02 True", "02 True"]


def test_format_1_opens(cli, root):
    shutil.copytree(root / "tests" / "formats" / "experiments-1", ".tidemill/experiments")
    periods = cli.json("experiments", "list", "clicks")["periods"]
    assert [period["state"] for period in periods] == ["done", "failed"]
    assert periods[0]["trained"][0]["report"]["rows"] == 500
