"""Each feature through each of its interfaces, on shapes that nothing was tuned on. No peers."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator

import tidemill as tm
from tidemill import _, group_by, mutate, n, summarize, ungroup
from tidemill.events import EventStore
from tidemill.features import FeatureSet, FeatureStore, Window, WindowSet, label
from tidemill.pipeline import Pipeline

from bench.harness import TIDEMILL, Settings, run
from bench.sweep_data import SHAPES, Rows

SMALL_BYTES = 100_000
BYTES_FOR_A_ROW = 15
PIPELINE = """
from tidemill.pipeline import *
class Raw(ParquetInput):
    connection = "data"; path = "rows.parquet"
class Lines(JsonLinesOutput):
    requires = [Raw]; connection = "data"; path = "rows.jsonl"
"""
# Each is timed before the next is prepared.
Jobs = Iterator[tuple[str, str, Callable[[], object]]]


def _command(*arguments: object) -> Callable[[], object]:
    return lambda: run([TIDEMILL, *arguments])


@contextlib.contextmanager
def _server(*arguments: object):
    """Gives a function that makes a job of posting bodies, on one connection."""
    command = [*map(str, (TIDEMILL, *arguments)), "--port", "0", "--json", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        link = http.client.HTTPConnection(
            "127.0.0.1", json.loads(process.stdout.readline())["port"]
        )

        def post(path, bodies):
            for body in bodies:
                link.request("POST", path, body)
                answer = link.getresponse()
                text = answer.read()
                assert answer.status == 200, text

        try:
            yield lambda path, bodies: lambda: post(path, bodies)
        finally:
            link.close()
            process.terminate()


def _models(rows: Rows, spark) -> Jobs:
    model, export, registry = (rows.folder / name for name in ("model", "export", "registry"))
    options = {"model": "fm", "ignore": "user,event_timestamp"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    frame = spark.read.parquet(str(rows.parquet))
    yield (
        "train",
        "command",
        _command("train", rows.parquet, "--label=click", *flags, "--out", model),
    )
    yield "train", "Python", lambda: tm.train(rows.table, "click", quiet=True, **options)
    yield "train", "Spark", lambda: tm.train(frame, "click", quiet=True, **options)
    network = options | {"model": "deepfm", "hidden_units": [64], "quiet": True}
    yield "train a network", "Python", lambda: tm.train(rows.table, "click", **network)
    loaded = tm.load(model)
    yield "export", "command", _command("export", model, "--out", export)
    yield "publish", "Python", lambda: loaded.publish("clicks", 1, registry, quiet=True)
    yield "evaluate", "command", _command("evaluate", model, rows.parquet, "--group", "user")
    yield (
        "score",
        "command",
        _command("predict", model, rows.parquet, "--out", rows.folder / "scores.csv"),
    )
    yield "score", "Python", lambda: loaded.predict(rows.table, quiet=True)
    yield "score", "Spark", lambda: loaded.transform(frame).agg({"rawPrediction": "sum"}).collect()
    with _server("serve", export) as posting:
        yield "score", "HTTP", posting("/v1/models/default/score", rows.to_score())
    yield "report", "command", _command("report", model, "--out", rows.folder / "report.html")


def _tables(rows: Rows, spark) -> Jobs:
    def by_user(table):
        lagged = table >> group_by(_.user) >> mutate(clicks=_.click.cumsum(), before=_.c0.shift())
        return lagged >> ungroup()

    ordered = tm.arrange(_.event_timestamp)
    yield "expressions", "Python", lambda: by_user(rows.table >> ordered)
    frame = spark.read.parquet(str(rows.parquet))
    totals = group_by(_.user) >> summarize(clicks=_.click.sum()) >> tm.collect()
    yield "expressions", "Spark", lambda: tm.tbl(frame) >> totals
    file, props = (
        rows.folder / "pipeline.py",
        {"con.data.type": "dir", "con.data.path": rows.folder},
    )
    file.write_text(PIPELINE)
    listed = [f"--props={name}={value}" for name, value in props.items()]
    yield "pipeline", "command", _command("run", file, *listed)
    yield "pipeline", "Python", lambda: Pipeline(file, props=props).run(force=True, quiet=True)


def _events(rows: Rows, spark) -> Jobs:
    store = EventStore()
    keys = {name: store.new_app(name) for name in ("command", "python", "http")}
    yield "take events", "command", _command("events", "import", "--app", "command", rows.events)
    yield "take events", "Python", lambda: store.import_events("python", rows.events, quiet=True)
    with _server("events", "serve") as posting:
        yield (
            "take events",
            "HTTP",
            posting(f"/batch/events.json?accessKey={keys['http']}", rows.to_post()),
        )
    out = rows.folder / "events.parquet"
    yield "read events", "command", _command("events", "export", "--app", "command", "--out", out)
    yield "read events", "Python", lambda: store.events("python")
    middle = rows.frame["event_timestamp"].median()
    window = {"duration": "1 s", "removeDuplicates": True}
    yield "clean events", "Python", lambda: store.clean("python", window, now=middle, quiet=True)


def _features(rows: Rows, spark) -> Jobs:
    store, user = FeatureStore(quiet=True), {"user": "string"}
    types = dict.fromkeys(rows.columns, rows.kind)
    store.apply([FeatureSet(name, user, types) for name in ("there", "here", "pushed")])
    windows = {"views": Window(n(_), "30 days"), "rate": Window(_.click.mean())}
    store.apply(WindowSet("windows", user, {"click": "int64"}, windows))
    yield "ingest", "command", _command("features", "ingest", "there", rows.parquet)
    yield "ingest", "Python", lambda: store.ingest("here", rows.table)
    yield "materialize", "Python", lambda: store.materialize("here")
    asked = rows.frame.select("user").to_arrow()
    batches = asked.to_batches(1000)

    def look_up(features, some):
        return lambda: [store.get_online_features([features], part).to_arrow() for part in some]

    yield "read online", "Python", look_up("here:*", batches)
    with _server("serve") as posting:
        yield "read online", "HTTP", posting("/get-online-features", rows.to_look_up())
        yield "ingest", "HTTP", posting("/push", rows.to_push())
    yield "retrieve", "command", _command("features", "retrieve", rows.asked, "--features=here:*")
    yield (
        "retrieve",
        "Python",
        lambda: store.get_historical_features(rows.asked, "here:*").to_arrow(),
    )
    yield "retrieve", "Spark", lambda: tm.spark.retrieve(spark, store, rows.asked, "here:*")
    yield "windows: ingest", "Python", lambda: store.ingest("windows", rows.table)
    yield (
        "windows: retrieve",
        "Python",
        lambda: store.get_historical_features(rows.asked, "windows:*").to_arrow(),
    )
    yield "windows: read online", "Python", look_up("windows:*", batches)
    clicks = rows.frame.filter(click=1).select("user", "event_timestamp")
    yield "label", "Python", lambda: label(rows.table, clicks, on="user", window="1 hour")


def _seconds(settings: Settings, spark, shape: str, size: int) -> tuple[float, dict]:
    folder = settings.folder / "sweep"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.environ["TIDEMILL_HOME"] = str(folder / "home")
    rows, seconds = Rows(folder, shape, size), {}
    for part in (_models, _tables, _events, _features):
        for feature, interface, job in part(rows, spark):
            started = time.perf_counter()
            job()
            seconds[feature, interface] = time.perf_counter() - started
    shutil.rmtree(os.environ.pop("TIDEMILL_HOME"))
    return rows.megabytes, seconds


def sweep(settings: Settings) -> bool:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    quiet = {"log_level": "ERROR", "spark_confs": {"spark.ui.showConsoleProgress": False}}
    sizes = SMALL_BYTES, BYTES_FOR_A_ROW * settings.rows
    with tm.spark.get_session(True, **quiet) as spark:
        _seconds(settings, spark, "plain", SMALL_BYTES)
        found = [[_seconds(settings, spark, shape, size) for shape in SHAPES] for size in sizes]
    for by_shape in found:
        print(f"\nSeconds for {by_shape[0][0]:.1f} MB of rows, as JSON lines")
        print(f"  {'':30}" + "".join(f"{shape:>9}" for shape in SHAPES) + "    worst over plain")
        for job in sorted(by_shape[0][1]):
            times = [seconds[job] for _, seconds in by_shape]
            figures = "".join(f"{each:9.3f}" for each in times)
            print(f"  {', '.join(job):30}{figures}{max(times) / times[0]:9.1f}x")
    return True
