import dataclasses
import datetime as dt
import os
import re
import shutil
import signal
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from deltalake import DeltaTable
from feature_stores import history, users
from redis import Redis
from servers import eventually
from test_spark_features import messages, stored
from tidemill.features import FeatureSet, FeatureStore, KafkaSource, read_training_set
from tidemill.jobs import Databricks, IngestionJob, JobManager, RetrievalJob
from tidemill.jobs.databricks import DatabricksRunner
from workspaces import processes_here

from bench.brokers import spark_kafka_jars

pytestmark = pytest.mark.slow
CLUSTER = {"spark_version": "17.3.x-scala2.13", "node_type_id": "small", "num_workers": 2}


@pytest.fixture
def wheel():
    """An empty one, so that the cluster runs the Tidemill under test."""
    with zipfile.ZipFile("empty-1-py3-none-any.whl", "w") as files:
        files.writestr(
            "empty-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: empty\nVersion: 1"
        )
        files.writestr("empty-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        files.writestr("empty-1.dist-info/RECORD", "")
    return os.path.abspath(files.filename)


class Stream:
    """The set `users`, and what has been sent to its topic."""

    def __init__(self, store, kafka):
        self.store, self.kafka, self.topic, self.sent = store, kafka, kafka.new_topic(3), 0
        store.apply(users(source=KafkaSource(kafka.servers, self.topic)))

    def send(self, count=200):
        self.kafka.produce(self.topic, messages(self.sent, count))
        self.sent += count

    def is_stored(self):
        return DeltaTable(self.store.table_url("users")).count() >= self.sent * 0.9

    def last_of(self, user):
        return max(n for n in range(user, self.sent, 7) if n % 10)

    def check(self):
        rows, letters = stored(self.store, "users")
        assert rows["v"].to_pylist() == [n for n in range(self.sent) if n % 10]
        assert len(letters) == self.sent // 10
        last = self.sent - 1
        ask = self.store.get_online_features
        eventually(lambda: ask("users:v", [{"user": last % 7}]).to_dict()["v"] == [last])


def write_entity_row():
    later = dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)
    pq.write_table(pa.table({"user": [2], "event_timestamp": [later]}), "asked")


def test_the_documented_examples_run(root, features, kafka, spark, cli):
    page = (root / "docs/jobs.md").read_text()
    on_spark, definitions = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    stream = Stream(features, kafka)
    stream.send()
    write_entity_row()
    Path("impressions/2026-03").mkdir(parents=True)
    Path("asked").rename("impressions/2026-03/asked.parquet")
    names = {"spark": spark, "store": features}
    exec(on_spark.replace("s3://bucket/", ""), names)
    Path("jobs.py").write_text(definitions)
    (done,) = cli.json("jobs", "start", "jobs.py", "march", "--wait")["jobs"]
    for folder in (names["folder"], done["out"]):
        assert read_training_set(folder)["v"].to_pylist() == [stream.last_of(2)]


def test_local_jobs_from_the_command_line(features, kafka, cli):
    stream = Stream(features, kafka)
    write_entity_row()
    Path("jobs.py").write_text(
        "from tidemill.jobs import *\n"
        "a = IngestionJob('in', 'users', interval='100 ms', kafka={'session.timeout.ms': 1000,\n"
        "  'heartbeat.interval.ms': 200})\n"
        "b = RetrievalJob('out', 'asked', ['users:v'])\n"
        "c = RetrievalJob('bad', 'asked', ['users:v'], timestamp='time')\n"
    )
    (first,) = cli.json("jobs", "start", "jobs.py", "in")["jobs"]
    try:
        assert (
            cli.json("jobs", "start", "jobs.py", "in")["jobs"][0]["external_id"]
            == first["external_id"]
        )
        for _ in range(2):
            stream.send()
            eventually(stream.is_stored)
            (task,) = processes_here(b"tidemill.jobs.task")
            os.kill(task, signal.SIGKILL)
        eventually(lambda: JobManager().status("in")["attempt"] == 3)
        Path("jobs.py").write_text(Path("jobs.py").read_text().replace("100 ms", "200 ms"))
        assert "update it" in cli.error("jobs", "start", "jobs.py", "in")
        for command in (["update", "jobs.py", "in"], ["restart", "in"]):
            cli("jobs", *command)
            stream.send()
            eventually(stream.is_stored)
            assert len(processes_here(b"tidemill.jobs.supervisor")) == 1
        stream.check()
    finally:
        assert cli.json("jobs", "stop", "in")["state"] == "ABORTED"
    (done,) = cli.json("jobs", "start", "jobs.py", "out", "--wait")["jobs"]
    assert read_training_set(done["out"])["v"].to_pylist() == [stream.last_of(2)]
    assert "no column 'time'" in cli.error("jobs", "start", "jobs.py", "bad", "--wait")
    states = {job["name"]: job["state"] for job in cli.json("jobs", "list")["jobs"]}
    assert states == {"bad": "ERROR", "in": "ABORTED", "out": "COMPLETED"}
    eventually(lambda: processes_here(b"tidemill.jobs") == [])


@pytest.mark.long
def test_the_sdk_drives_spark_jobs_on_the_emulator(features, kafka, redis, workspace, wheel):
    redis_client = Redis.from_url(redis.url)
    redis_client.config_set("requirepass", "hunter2")
    store = FeatureStore(online=redis.url.replace("//", "//:hunter2@"))
    stream = Stream(store, kafka)
    workspace.secrets.create_scope("s")
    workspace.secrets.put_secret("s", "redis", string_value="hunter2")
    cluster = CLUSTER | {"spark_env_vars": {"TIDEMILL_REDIS_PASSWORD": "{{secrets/s/redis}}"}}
    cluster["spark_conf"] = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
    runner = Databricks(cluster, wheel, [{"jar": jar} for jar in spark_kafka_jars().split(",")])
    job = IngestionJob("in", "users", interval="100 ms", runner=runner)
    with pytest.raises(tm.Error, match="password as a secret"):
        JobManager(store).start(job)

    def manager():
        return JobManager(FeatureStore(online=redis.url))

    run_id = int(manager().start(job)["external_id"])
    assert next(workspace.jobs.list(expand_tasks=True)).settings.tasks[0].max_retries == -1
    stream.send()
    eventually(stream.is_stored, 120)
    # While it is at work on these.
    stream.send(100_000)
    (driver,) = processes_here(b"entry_points")
    os.killpg(driver, signal.SIGKILL)
    stream.send()
    eventually(stream.is_stored, 120)
    status = manager().status("in")
    assert (status["state"], status["attempt"], status["external_id"]) == (
        "RUNNING",
        2,
        str(run_id),
    )

    store.apply(
        FeatureSet(
            "users",
            {"user": "int64"},
            {"v": "int64", "w": "int64"},
            source=store.get_feature_set("users").source,
        )
    )
    assert manager().update(dataclasses.replace(job, interval="1 s"))["external_id"] != str(run_id)
    assert workspace.jobs.get_run(run_id).state.result_state.value == "CANCELED"
    stream.send()
    eventually(stream.is_stored, 120)
    stream.check()
    assert manager().stop("in")["state"] == "ABORTED"
    assert len(list(workspace.jobs.list())) == 1

    write_entity_row()
    retrieval = RetrievalJob("out", "asked", ["users:v"], format="avro", runner=runner)
    assert read_training_set(manager().retrieve(retrieval))["v"].to_pylist() == [stream.last_of(2)]
    with pytest.raises(tm.Error, match=r"deadline|timed out"):
        manager().retrieve(dataclasses.replace(retrieval, deadline="1 s"))
    eventually(lambda: processes_here(b"spark") == [])
    assert [p for p in Path().rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()] == []


@pytest.mark.parametrize("call", ["create", "reset", "run_now"])
def test_a_manager_that_dies_after_any_call_duplicates_nothing(
    features, workspace, wheel, call, monkeypatch
):
    features.apply(users(source=KafkaSource("127.0.0.1:1", "t"), online=False))
    job = IngestionJob("in", "users", runner=Databricks(CLUSTER, wheel + ".missing"))
    real = getattr(type(workspace.jobs), call)

    def twice_and_die(*arguments, **options):
        for _ in range(2):
            real(*arguments, **options)
        raise SystemExit

    for then in (JobManager().start, lambda job: JobManager().stop(job.name)):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
            patch.setattr(type(workspace.jobs), call, twice_and_die)
            JobManager().update(job)
        assert JobManager().status("in")["state"] == "PENDING"
        active = then(job)["state"] != "ABORTED"
        assert len(list(workspace.jobs.list_runs(active_only=True))) == active
        assert len(list(workspace.jobs.list())) == 1
        if call == "create":
            break


def test_what_cannot_work_or_be_stored_is_refused(features, workspace, wheel, monkeypatch):
    features.apply(users(source=KafkaSource("127.0.0.1:1", "t")))
    monkeypatch.setattr(DatabricksRunner, "launch", None)
    Path("asked").write_text("user,event_timestamp\n")

    def on(**settings):
        return {"runner": Databricks(CLUSTER | settings, wheel)}

    for job, problem in [
        (IngestionJob("a", "users", kafka={"sasl.password": "x"}), "give sasl.password as"),
        (
            IngestionJob("a", "users", **on(spark_env_vars={"AWS_SECRET_ACCESS_KEY": "x"})),
            "secrets/",
        ),
        (IngestionJob("a", "users", **on()), "cannot reach the embedded"),
        (IngestionJob("a", "user"), "no feature set"),
        (IngestionJob("../a", "users"), "a job's name"),
        (RetrievalJob("a", "asked", "users:v", **on(num_worker=1)), "did you mean 'num_workers'"),
        (RetrievalJob("a", "asked", "users:v", out="."), "new or empty"),
    ]:
        with pytest.raises(tm.Error, match=problem):
            JobManager().start(job)
    assert JobManager().names() == []


def test_format_1_opens(features, root):
    shutil.copytree(root / "tests" / "formats" / "jobs-1", Path(features.home, "jobs"))
    status = JobManager().status("in")
    assert (status["kind"], status["state"]) == ("ingestion", "ABORTED")


@pytest.mark.skipif("TIDEMILL_TEST_WORKSPACE" not in os.environ, reason="it needs a real workspace")
def test_a_retrieval_on_a_real_workspace():
    """The variable names a Python file with `runner`, and `offline`: a URL that both can reach."""
    given = {}
    exec(Path(os.environ["TIDEMILL_TEST_WORKSPACE"]).read_text(), given)
    store = FeatureStore("home", offline=given["offline"], project=f"test{os.getpid()}")
    store.apply(users(online=False))
    store.ingest("users", history((1, 0)))
    asked = history((0, 9)).select(["user", "event_timestamp"])
    entities = store.get_historical_features(asked, "users:v", True).write()
    job = RetrievalJob("test", entities, "users:v", runner=given["runner"], deadline="30 minutes")
    assert read_training_set(JobManager(store).retrieve(job))["v"].to_pylist() == [1]
