"""The example project: embedded, on services, and replayed through the live path."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tidemill as tm
from tidemill.events import EventStore
from tidemill.features import FeatureStore
from tidemill.pipeline import Pipeline

pytestmark = pytest.mark.slow


def python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-5000:]
    return result.stdout


def run_demo(cli, folder, *options):
    """Gives the lines with each year's AUC and with the ranking."""
    cli("init", folder, *options)
    output = python(f"{folder}/demo.py")
    assert "GroupLens" in output
    return [line for line in output.splitlines() if " auc " in line or line.startswith("  0.")]


@pytest.fixture(scope="module")
def demo(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, run_demo(cli, folder)


@pytest.mark.long
def test_the_demo_runs_again_with_a_new_feature(cli):
    run_demo(cli, "project")
    pipeline = Path("project/pipeline.py")
    pipeline.write_text(pipeline.read_text().replace('"about:*"', '"about:*", "users:likes"'))
    python("project/demo.py")
    (live,) = tm.versions("movies", "project/.tidemill/registry")["models"]
    assert "users__likes" in json.dumps(tm.load(live["path"]).inspect())


def test_the_demo_runs_the_whole_loop(cli, demo):
    folder, lines = demo
    assert len(lines) == 8 + 5
    periods = cli.json("experiments", "list", "movies", "--home", folder / ".tidemill")["periods"]
    assert all(0.75 < p["trained"][0]["report"]["progressive"]["auc"] < 0.9 for p in periods)
    page = (folder / "report.html").read_text()
    assert "Live version of movies<b>2016</b>" in page
    assert ">TrainingSet</text>" in page
    registry = folder / ".tidemill/registry"
    tm.rollback("movies", registry)
    tm.release("movies", registry)
    cli("experiments", "rerun", "movies", "--from", "2015-01-01", "--home", folder / ".tidemill")
    assert tm.versions("movies", registry)["models"][0]["version"] == "2016"
    assert "pipeline.py --prune" in cli(
        "experiments", "prune", "movies", "--keep=2", "--home", folder / ".tidemill"
    )
    assert "exists" in cli.attempt("init", folder).stderr.decode()


@pytest.mark.long
def test_the_same_on_services(cli, demo, kafka, postgresql, redis, s3, consul, monkeypatch):
    kafka.new_topic(3, "ratings")
    kafka.produce("ratings", python(demo[0] / "movielens.py").splitlines())
    places = {
        "TIDEMILL_EVENT_STORE": postgresql.replace("+psycopg", ""),
        "TIDEMILL_OFFLINE_STORE": "s3://data/demo/features",
        "TIDEMILL_ONLINE_STORE": redis.url,
        "KAFKA_SERVERS": kafka.servers,
        "SPARK_MASTER": "local[2]",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "MODEL_REGISTRY": consul.url,
        "MODEL_EXPORTS": "s3://data/demo/exports",
    }
    for name, value in places.items():
        monkeypatch.setenv(name, value)
    assert run_demo(cli, "project", "--services") == demo[1]
    assert not [*Path("project/.tidemill").glob("events/*")]
    users = FeatureStore("project/.tidemill").get_feature_set("users")
    assert users.source.topic == "ratings"
    assert tm.versions("movies", consul.url)["models"][0]["path"].startswith("s3://data/demo")


def steps_of(rows):
    """Moments, joined where no user or film is in two, since those cannot affect each other."""
    steps, last = [], {}
    for _, group in itertools.groupby(rows, lambda row: row["event_timestamp"]):
        moment = list(group)
        names = [(kind, row[kind]) for row in moment for kind in ("user", "movie")]
        step = max(last.get(name, -1) for name in names) + 1
        last |= dict.fromkeys(names, step)
        if step == len(steps):
            steps.append([])
        steps[step] += moment
    return steps


def replay(demo, serve, years, send):
    """Scores each rating as it comes, in a new home that has only the events before `years`."""
    home = demo / ".tidemill"
    pipeline = Pipeline(demo / "pipeline.py", home=home)
    tables = [pipeline.run("TrainingSet", date=f"{year}-01-01", quiet=True) for year in years]
    rows = pa.concat_tables(run["TrainingSet"] for run in tables)
    stars = pa.concat_tables(run["Ratings"] for run in tables)["stars"]
    export = tm.versions("movies", home / "registry")["models"][0]["path"]
    rows = rows.append_column("score", pa.array(tm.load(export).predict(rows)))
    rows = rows.append_column("stars", stars).select(
        ["user", "movie", "event_timestamp", "stars", "score"]
    )

    EventStore(home).export_events("movies", "before.jsonl", until=f"{years[0]}-01-01")
    events, store = EventStore(), FeatureStore(quiet=True)
    key = events.new_app("movies")
    events.import_events("movies", "before.jsonl")
    store.apply(FeatureStore(home).list_feature_sets())
    for name in ("about", "users", "movies"):
        store.consume(name)
    server, count = serve(export), 0
    for step in send(server, store, key, steps_of(rows.to_pylist())):
        served = server.scores([{"user": row["user"], "movie": row["movie"]} for row in step])
        np.testing.assert_allclose(served, [row["score"] for row in step], atol=1e-6)
        count += len(step)
    return count


def test_served_scores_are_those_of_the_training_rows(demo, serve):
    def through_the_event_server(server, store, key, steps):
        events = serve(under=["events"])
        for step in steps[:40]:
            yield step
            for row in step:
                event = {"event": "rate", "entityType": "user", "targetEntityType": "movie"}
                event |= {"entityId": row["user"], "targetEntityId": row["movie"]}
                event["properties"] = {"stars": row["stars"]}
                event["eventTime"] = row["event_timestamp"].isoformat()
                assert events.call(f"/events.json?accessKey={key}", event)[0] == 201
            for name in ("users", "movies"):
                store.consume(name)

    assert replay(demo[0], serve, [2016], through_the_event_server) > 100


@pytest.mark.long
def test_the_same_over_all_of_the_history(demo, serve):
    def by_pushes(server, store, key, steps):
        for step in steps:
            yield step
            for name, entity in (("users", "user"), ("movies", "movie")):
                frame = {c: [row[c] for row in step] for c in (entity, "stars", "event_timestamp")}
                body = json.dumps({"push_source_name": name, "df": frame}, default=str)
                assert server.call("/push", body)[0] == 200

    assert replay(demo[0], serve, range(2000, 2017), by_pushes) == 100_004 - 22_209
