"""What the sweep times: each feature, through each interface that it has."""

import contextlib
import datetime as dt
import http.client
import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

import tidemill as tm
from tidemill import _, group_by, mutate, n, summarize, ungroup
from tidemill.events import EventStore
from tidemill.features import (
    DerivedSet,
    EventStoreSource,
    FeatureSet,
    FeatureStore,
    KafkaSource,
    Window,
    WindowSet,
    label,
)
from tidemill.jobs import JobManager, RetrievalJob
from tidemill.pipeline import Pipeline

from bench.brokers import Kafka
from bench.harness import TIDEMILL, run
from bench.sweep_data import Rows

COMMAND, PYTHON, HTTP, SPARK = "command", "Python", "HTTP", "Spark"
# Each is timed before the next is prepared.
Jobs = Iterator[tuple[str, str, Callable[[], object]]]

_USER = {"user": "string"}
_IGNORED = "user,event_timestamp"
_PIPELINE = """
from tidemill.pipeline import *
class Raw({input}):
    connection = "{connection}"; path = "rows.parquet"; table = "rows"
class Lines(JsonLinesOutput):
    requires = [Raw]; connection = "data"; path = "rows.jsonl"
"""


def _command(*arguments: object) -> Callable[[], object]:
    return partial(run, [TIDEMILL, *arguments])


@contextlib.contextmanager
def _server(*arguments: object):
    """Gives a function that makes a job of sending bodies, on one connection. None is a GET."""
    command = [*map(str, (TIDEMILL, *arguments)), "--port", "0", "--json", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        port = json.loads(process.stdout.readline())["port"]
        link = http.client.HTTPConnection("127.0.0.1", port)

        def send(path, bodies):
            for body in bodies:
                link.request("POST" if body else "GET", path, body)
                answer = link.getresponse()
                text = answer.read()
                assert answer.status == 200, text

        try:
            yield lambda path, bodies: partial(send, path, bodies)
        finally:
            link.close()
            process.terminate()


def _model(rows: Rows, spark, kind: str, options: dict, *flags: str) -> Jobs:
    model, export, registry = (rows.folder / kind / name for name in ("model", "export", "all"))
    flags = [f"--model={options['model']}", f"--ignore={_IGNORED}", *flags]
    frame = spark.read.parquet(str(rows.parquet))
    train = partial(tm.train, label="click", ignore=_IGNORED, quiet=True, **options)
    job = f"{kind}: train"
    yield job, COMMAND, _command("train", rows.parquet, "--label=click", *flags, "--out", model)
    yield job, PYTHON, partial(train, rows.table)
    yield job, SPARK, partial(train, frame)
    loaded = tm.load(model)
    yield f"{kind}: export", COMMAND, _command("export", model, "--out", export)
    yield f"{kind}: export", PYTHON, partial(loaded.export, rows.folder / kind / "own", quiet=True)
    job = f"{kind}: publish"
    yield job, COMMAND, _command("publish", export, "--name=a", "--version=1", "--to", registry)
    yield job, PYTHON, partial(tm.publish, export, "b", 1, registry, quiet=True)
    job = f"{kind}: evaluate"
    yield job, COMMAND, _command("evaluate", model, rows.parquet, "--group=user")
    yield job, PYTHON, partial(loaded.evaluate, rows.table, group="user", quiet=True)
    job = f"{kind}: score"
    yield job, COMMAND, _command("predict", model, rows.parquet, "--out", rows.folder / "out.csv")
    yield job, PYTHON, partial(loaded.predict, rows.table, quiet=True)
    yield job, SPARK, lambda: loaded.transform(frame).agg({"rawPrediction": "sum"}).collect()
    with _server("serve", export) as sending:
        yield job, HTTP, sending("/v1/models/default/score", rows.to_score("rows"))
        ranked = rows.to_score("candidates")
        yield f"{kind}: rank", HTTP, sending("/v1/models/default/rank", ranked)


def learner(rows: Rows, spark) -> Jobs:
    return _model(rows, spark, "learner", {"model": "fm"})


def network(rows: Rows, spark) -> Jobs:
    options = {"model": "deepfm", "hidden_units": [64]}
    return _model(rows, spark, "network", options, "--hidden-units=64")


def schedule(rows: Rows, _spark) -> Jobs:
    data, model = rows.parquet, rows.folder / "scheduled"

    def train(execution_date, is_catchup):
        start = {"from_": model} if model.exists() else {"label": "click", "ignore": _IGNORED}
        tm.train(data, out=model, **start)

    first = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
    names = dict.fromkeys(("job_name", "experiment_name", "business_name", "owner"), "sweep")
    days = {"start_date": first, "end_date": first.replace(day=2), "schedule_interval": "@daily"}
    tm.experiment.Experiment(**names, **days, func=train).submit_backfill()
    yield "two periods", COMMAND, _command("experiments", "run")
    yield "report", COMMAND, _command("report", "sweep", "--out", rows.folder / "report.html")


def tables(rows: Rows, spark) -> Jobs:
    def running_totals():
        by_user = rows.table >> tm.arrange(_.event_timestamp) >> group_by(_.user)
        return by_user >> mutate(clicks=_.click.cumsum(), before=_.c0.shift()) >> ungroup()

    frame = spark.read.parquet(str(rows.parquet))
    totals = group_by(_.user) >> summarize(clicks=_.click.sum()) >> tm.collect()
    yield "expressions", PYTHON, running_totals
    yield "expressions", SPARK, lambda: tm.tbl(frame) >> totals
    clicks = rows.frame.filter(click=1).select("user", "event_timestamp")
    yield "label", PYTHON, partial(label, rows.table, clicks, on="user", window="1 hour")

    here, there = rows.folder / "here.py", rows.folder / "there.py"
    here.write_text(_PIPELINE.format(input="ParquetInput", connection="data"))
    there.write_text(_PIPELINE.format(input="SparkInput", connection="spark"))
    frame.createOrReplaceGlobalTempView("rows")
    props = {"con.data.type": "dir", "con.data.path": rows.folder}
    props |= {"con.spark.type": "hive", "con.spark.schema": "global_temp"}
    yield "pipeline", COMMAND, _command("run", here, *(f"--props={k}={props[k]}" for k in props))
    for interface, file in ((PYTHON, here), (SPARK, there)):
        yield (
            "pipeline",
            interface,
            partial(Pipeline(file, props=props).run, force=True, quiet=True),
        )


def events(rows: Rows, _spark) -> Jobs:
    store, command = EventStore(), partial(_command, "events")
    keys = {name: store.new_app(name) for name in ("command", "python", "http", "items")}
    yield "events: take", COMMAND, command("import", "--app=command", rows.events)
    yield "events: take", PYTHON, partial(store.import_events, "python", rows.events, quiet=True)
    with _server("events", "serve") as sending:
        key = f"accessKey={keys['http']}"
        yield "events: take", HTTP, sending(f"/batch/events.json?{key}", rows.to_post())
        yield "events: read", HTTP, sending(f"/events.json?{key}&limit=-1", [None])
    out = rows.folder / "events.parquet"
    yield "events: read", COMMAND, command("export", "--app=command", "--out", out)
    yield "events: read", PYTHON, partial(store.events, "python")

    changes = rows.folder / "changes.jsonl"
    changes.write_bytes(rows.events.read_bytes().replace(b'"view"', b'"$set"'))
    store.import_events("items", changes, quiet=True)
    job = "events: properties"
    yield job, COMMAND, command("properties", "--app=items", "--entity-type=user")
    yield job, PYTHON, partial(store.properties, "items", "user")

    features, job = FeatureStore(quiet=True), "events: to features"
    types, source = dict.fromkeys(rows.columns, rows.kind), EventStoreSource("http", "user", "view")
    features.apply([FeatureSet(name, _USER, types, source=source) for name in ("first", "second")])
    yield job, COMMAND, _command("features", "ingest", "first")
    yield job, PYTHON, partial(features.consume, "second")

    middle = rows.frame["event_timestamp"].median()
    window, engine = {"duration": "1 s", "removeDuplicates": True}, rows.folder / "engine.json"
    settings = {"appName": "command", "eventWindow": window}
    engine.write_text(json.dumps({"datasource": {"params": settings}}))
    yield "events: clean", COMMAND, command("clean", engine, "--now", middle.isoformat())
    yield "events: clean", PYTHON, partial(store.clean, "python", window, now=middle, quiet=True)


def _reads(rows: Rows, spark, store: FeatureStore, kind: str, name: str, sending) -> Jobs:
    wanted, parts = f"{name}:*", rows.frame.select("user").to_arrow().to_batches(1000)
    job = f"{kind}: read online"
    yield job, PYTHON, lambda: [store.get_online_features([wanted], p).to_arrow() for p in parts]
    yield job, HTTP, sending("/get-online-features", rows.to_look_up(wanted))
    job = f"{kind}: retrieve"
    yield job, COMMAND, _command("features", "retrieve", rows.asked, "--features", wanted)
    yield job, PYTHON, lambda: store.get_historical_features(rows.asked, wanted).to_arrow()
    yield job, SPARK, partial(tm.spark.retrieve, spark, store, rows.asked, wanted)


def features(rows: Rows, spark) -> Jobs:
    store, types = FeatureStore(quiet=True), dict.fromkeys(rows.columns, rows.kind)
    windows = {"views": Window(n(_), "30 days"), "rate": Window(_.click.mean())}
    kinds = {
        "features": lambda name: FeatureSet(name, _USER, types),
        "windows": lambda name: WindowSet(name, _USER, {"click": "int64"}, windows),
    }
    with _server("serve") as sending:
        for kind, make in kinds.items():
            there, pushed, job = f"{kind}_there", f"{kind}_pushed", f"{kind}: ingest"
            store.apply([make(name) for name in (kind, there, pushed)])
            yield job, COMMAND, _command("features", "ingest", there, rows.parquet)
            yield job, PYTHON, partial(store.ingest, kind, rows.table)
            yield job, HTTP, sending("/push", rows.to_push(pushed))
            yield f"{kind}: materialize", COMMAND, _command("features", "materialize", there)
            yield f"{kind}: materialize", PYTHON, partial(store.materialize, kind)
            yield from _reads(rows, spark, store, kind, kind, sending)
        store.apply(DerivedSet("derived", ["windows:rate"], {"odds": _.rate / (1.1 - _.rate)}))
        yield from _reads(rows, spark, store, "derived", "derived", sending)

    asked = rows.frame.select("user", "event_timestamp", "click")
    training = store.get_historical_features(asked, "features:*").to_arrow()
    tm.train(training, "click", ignore=_IGNORED, out=rows.folder / "looks-up", quiet=True)
    with _server("serve", rows.folder / "looks-up") as sending:
        bodies = rows.to_score("rows", ["user"])
        yield "features: score by id", HTTP, sending("/v1/models/default/score", bodies)

    definition = "retrieval", str(rows.asked), ["features:*"]
    file = rows.folder / "jobs.py"
    file.write_text(f"from tidemill.jobs import *\njob = RetrievalJob{definition!r}")
    job = "features: job"
    yield job, COMMAND, _command("jobs", "start", file, "--wait")
    yield job, PYTHON, partial(JobManager(store).retrieve, RetrievalJob("own", *definition[1:]))


def streams(kafka: Kafka, rows: Rows, spark) -> Jobs:
    store, source = FeatureStore(quiet=True), KafkaSource(kafka.servers, kafka.new_topic(4))
    kafka.produce(source.topic, rows.to_stream())
    types = dict.fromkeys(rows.columns, rows.kind)
    store.apply([FeatureSet(name, _USER, types, source=source) for name in ("one", "two", "three")])
    job = "features: from Kafka"
    yield job, COMMAND, _command("features", "ingest", "one")
    yield job, PYTHON, partial(store.consume, "two")
    yield job, SPARK, partial(tm.spark.consume, spark, store, "three")
