"""The online store against Feast, and ingestion from Kafka against loops in Python."""

import contextlib
import io
import json
import shutil
import statistics
import subprocess
import time
import urllib.request
import uuid

import confluent_kafka
import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import pyarrow.json
from deltalake import CommitProperties, Transaction, write_deltalake
from tidemill.features import FeatureSet, FeatureStore, KafkaSource

from bench.brokers import Kafka, Redis, free_ports
from bench.features import FEAST, new_folder, random_rows, run_feast
from bench.harness import TIDEMILL, Settings
from bench.races import race, report
from bench.serving import load, write_bodies

ENTITIES, MESSAGES = 100_000, 1_000_000
FEATURES = {f"f{number}": ("double", "int64")[number % 2] for number in range(20)}


@contextlib.contextmanager
def _materialized(settings):
    """Gives the folder, Redis, our store, and the seconds that Feast took."""
    folder = new_folder(settings)
    rows = random_rows(np.random.default_rng(1), ENTITIES, FEATURES)
    rows = rows.with_columns(user=np.arange(ENTITIES))
    rows.write_parquet(folder / "rows.parquet")
    with Redis(folder) as redis:
        store = FeatureStore(folder, offline=folder / "offline", online=redis.url, quiet=True)
        store.apply(FeatureSet("users", {"user": "int64"}, FEATURES))
        store.ingest("users", rows)
        yield folder, redis, store, run_feast(folder, "materialize", f"127.0.0.1:{redis.port}")


def _post(url, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Content-Type": "application/json"}
    with direct.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        answer = json.load(response)
    values = (result["values"] for result in answer["results"])
    return dict(zip(answer["metadata"]["feature_names"], values, strict=True))


@contextlib.contextmanager
def _server(command, body):
    """Gives its URL, and its answer to `body`."""
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}/get-online-features"
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    answer = _post(url, body)
                    break
                except OSError:
                    time.sleep(0.1)
            yield url, answer
        finally:
            process.terminate()


def online(settings: Settings) -> bool:
    random = np.random.default_rng(2)
    with _materialized(settings) as (folder, redis, store, theirs):
        seconds = []
        for _ in range(settings.rounds):
            started = time.perf_counter()
            store.materialize()
            seconds.append(time.perf_counter() - started)
        print(f"\nMaterializing {ENTITIES:,} entities of 20 features into Redis, seconds")
        report("materialize", 20, {"Delta": statistics.median(seconds)}, {"Feast": theirs}, {"": 0})
        feast = [
            FEAST / "feast",
            "-c",
            folder,
            "serve",
            "--no-access-log",
            "-r",
            3600,
            "--max-requests",
            0,
            "--workers",
        ]
        commands = {
            "Tidemill": [TIDEMILL, "serve", "--home", folder, "--online", redis.url],
            "Feast, 1 worker": [*feast, 1],
            "Feast, 2 workers": [*feast, 2],
        }
        references = [f"users:{name}" for name in FEATURES]
        bodies = {
            count: [
                {"features": references, "entities": {"user": ids}}
                for ids in random.integers(0, ENTITIES, (1000, count)).tolist()
            ]
            for count in (1, 100)
        }
        rates, answers = {count: {} for count in bodies}, []
        for name, command in commands.items():
            with _server(command, bodies[100][0]) as (url, answer):
                answers.append(answer)
                for count, listed in bodies.items():
                    path = write_bodies(settings, listed)
                    runs = [load(url, path, 16)["rate"] for _ in range(settings.rounds + 1)]
                    rates[count][name] = statistics.median(runs[1:])
        print("\nOnline reads of 20 features from Redis, 16 connections, requests/s")
        for count, rate in rates.items():
            ratio = rate["Tidemill"] / max(r for name, r in rate.items() if name != "Tidemill")
            listed = ", ".join(f"{name} {each:,.0f}" for name, each in rate.items())
            verdict = "met" if ratio >= 50 else "MISSED"
            print(f"  {count} entities: {listed}; {ratio:.1f}x, target 50: {verdict}")
    return all(answer == answers[0] for answer in answers)


def _python_loop(kafka, topic, table, decode):
    """With a txn for each partition, but no validation, dead letters or sync."""
    settings = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    settings |= {"queued.min.messages": 10_000_000, "queued.max.messages.kbytes": 262_144}
    consumer = confluent_kafka.Consumer(
        kafka.client_settings() | settings | {"fetch.wait.max.ms": 100}
    )
    consumer.subscribe([topic])
    types = {"user": "int64", **FEATURES, "event_timestamp": "string"}
    schema = pa.schema({name: pa.type_for_alias(kind) for name, kind in types.items()})
    left = MESSAGES
    while left:
        messages = consumer.consume(min(left, 100_000), 1)
        if not messages:
            continue
        rows = decode([each.value() for each in messages], schema)
        times = rows["event_timestamp"].cast(pa.timestamp("us", "UTC"))
        marks = {str(each.partition()): each.offset() for each in messages}
        properties = CommitProperties(
            app_transactions=[Transaction(*mark) for mark in marks.items()]
        )
        rows = rows.set_column(len(schema) - 1, "event_timestamp", times)
        write_deltalake(table, rows, mode="append", commit_properties=properties)
        left -= len(messages)
    consumer.close()
    return _Table(table)


def _by_row(values, schema):
    return pa.Table.from_pylist([orjson.loads(each) for each in values], schema)


def _by_arrow(values, schema):
    options = pyarrow.json.ParseOptions(explicit_schema=schema)
    return pyarrow.json.read_json(io.BytesIO(b"\n".join(values)), parse_options=options)


class _Table:
    """Read only for the checksum, which is not timed."""

    def __init__(self, path):
        self.path = path

    def __arrow_c_stream__(self, requested_schema=None):
        return pl.read_delta(str(self.path)).__arrow_c_stream__()


def kafka_to_delta(settings: Settings) -> bool:
    folder = new_folder(settings)
    rows = random_rows(np.random.default_rng(1), MESSAGES, FEATURES)
    with Kafka(folder) as kafka:
        topic = kafka.new_topic(4)
        kafka.produce(topic, rows.write_ndjson().splitlines())

        def ours():
            store = FeatureStore(folder, project=f"p{uuid.uuid4().hex}", offline=folder, quiet=True)
            source = KafkaSource(kafka.servers, topic)
            store.apply(
                FeatureSet("users", {"user": "int64"}, FEATURES, source=source, online=False)
            )
            store.consume("users")
            return _Table(store.table_url("users"))

        def peer(decode):
            return lambda: _python_loop(kafka, topic, folder / uuid.uuid4().hex, decode)

        peers = {"orjson loop": peer(_by_row), "Arrow's JSON reader": peer(_by_arrow)}
        print(f"\nKafka to Delta, {MESSAGES:,} JSON messages of 20 features, seconds")
        figures = race({"Kafka": ours}, peers, [*FEATURES], settings.rounds)
    shutil.rmtree(folder)
    return report("4 partitions", 5, *figures)
