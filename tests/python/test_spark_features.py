import json
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from deltalake import DeltaTable, write_deltalake
from feature_stores import TIMES, at, history, users
from servers import eventually
from tidemill import _
from tidemill.features import (
    DerivedSet,
    ExternalTable,
    FeatureSet,
    KafkaSource,
    Window,
    WindowSet,
    list_training_set,
    read_training_set,
)
from tidemill.spark import consume, retrieval, retrieve

pytestmark = pytest.mark.slow


def skewed(random, count):
    """Half of the rows have one user, and many share their time."""
    user = np.where(random.random(count) < 0.5, 0, random.integers(0, 5000, count))
    times = 1767225600 * 10**6 + random.integers(0, 3000, count) * 10**6
    return {
        "user": user,
        "item": pa.array(random.integers(0, 50, count)).cast(pa.string()),
        "event_timestamp": pa.array(times, TIMES),
    }, times


def noting_parts(write_all, counts):
    def noted(spark, work):
        counts.append(len({past.part for past in work.past}))
        return write_all(spark, work)

    return noted


def test_retrieval_gives_the_rows_of_one_machine(features, spark, monkeypatch):
    random = np.random.default_rng(1)
    keys = {"user": "int64", "item": "string"}
    features.apply(
        users("10 minutes"),
        FeatureSet("pairs", keys, {"p": "double"}, table=ExternalTable("pairs")),
        WindowSet(
            "recent", {"user": "int64"}, {"v": "int64"}, {"sum": Window(_.v.sum(), "1 minute")}
        ),
        DerivedSet("both", ["users:v", "recent:sum"], {"ratio": _.v / _.sum}),
    )
    for _part in range(3):
        rows, times = skewed(random, 100_000)
        late = pa.array(times + random.integers(0, 20, len(times)) * 10**6, TIMES)
        table = pa.table(
            rows | {"v": random.integers(0, 100, len(times)), "created_timestamp": late}
        )
        for name in ("users", "recent"):
            features.ingest(name, table)
    pairs = pa.table(rows | {"p": random.random(len(times))})
    pairs = pairs >> tm.distinct(_.user, _.item, _.event_timestamp, _keep_all=True)
    write_deltalake("pairs", pairs, partition_by="item")
    Path("asked").mkdir()
    for number, count in enumerate([70_000, 0, 1, 300_000]):
        rows = skewed(random, count)[0]
        rows["user"] = pa.array(rows["user"], pa.int32(), mask=random.random(count) < 0.01)
        pq.write_table(pa.table(rows), f"asked/{number}.parquet")
    wanted = ["users:v", "pairs:p", "recent:sum", "both:ratio"]
    small, feast = {"max_memory": "100MB"}, {"as_known": False, "full_feature_names": True}
    shuffled = []
    monkeypatch.setattr(retrieval, "_write_all", noting_parts(retrieval._write_all, shuffled))
    for cost, options in ((0, small), (0.9, feast), (100, small)):
        monkeypatch.setattr(retrieval, "_COST_OF_A_SHUFFLE", cost)
        alone = features.get_historical_features("asked", wanted, **options).write()
        expected = read_training_set(alone)
        assert all(column.null_count < len(column) for column in expected.columns)
        found = read_training_set(retrieve(spark, features, "asked", wanted, **options))
        assert found.equals(expected, check_metadata=True)
    assert shuffled == [3, 2, 0]


def test_retrieval_takes_a_dataframe_and_names_a_fault(features, spark):
    features.apply(users())
    features.ingest("users", history((1, 0, 10), (2, 5, 10)))
    frame = spark.createDataFrame(
        [(7, at(20)), (8, at(20)), (7, at(3))], ["user", "event_timestamp"]
    )
    folder = retrieve(spark, features, frame, "users:v", format="avro")
    assert read_training_set(folder)["v"].to_pylist() == [2, None, None]
    assert list_training_set(folder)[0].endswith(".avro")
    assert list(Path(folder).parent.iterdir()) == [Path(folder)]
    with pytest.raises(tm.Error, match="as_known=False"):
        retrieve(spark, features, frame.where(frame.event_timestamp < at(9)), "users:v", "hidden")
    assert not Path("hidden/_SUCCESS").exists()
    with pytest.raises(tm.Error, match="no column 'user'"):
        retrieve(spark, features, frame.drop("user"), "users:v")


def messages(first, count):
    """Every tenth is not valid."""
    for number in range(first, first + count):
        row = {"user": number % 7, "v": number, "event_timestamp": at(number).isoformat()}
        yield json.dumps(row | ({"v": "text"} if number % 10 == 0 else {}))


def stored(features, name):
    rows = pa.table(DeltaTable(features.table_url(name)).scan()).sort_by("v")
    letters = features.dead_letters(name).select(["origin", "payload", "error_message"])
    return rows, letters.sort_by("origin")


def test_ingestion_gives_the_rows_of_one_machine(features, spark, kafka, certificates):
    topic = kafka.new_topic(3)
    sets = [
        FeatureSet(name, {"user": "int64"}, {"v": "int64"}, source=KafkaSource(servers, topic))
        for name, servers in (("alone", kafka.servers), ("shared", kafka.secure))
    ]
    features.apply(sets)
    login = {"security.protocol": "sasl_ssl", "ssl.ca.location": certificates / "authority.pem"}
    login |= {
        "sasl.mechanism": "PLAIN",
        "sasl.username": kafka.USER,
        "sasl.password": kafka.PASSWORD,
    }
    kafka.produce(topic, [*messages(0, 500), b"\xff", None])
    features.consume("shared", kafka=login)
    kafka.produce(topic, messages(500, 2000))
    assert consume(spark, features, "shared", kafka=login, max_messages=900)["rows"] == 1800

    # It and a consumer on one machine race for the same messages.
    stop = threading.Event()
    options = {"stop": stop, "kafka": login, "interval": "50 ms"}
    racers = [
        threading.Thread(target=consume, args=(spark, features, "shared"), kwargs=options),
        threading.Thread(target=features.consume, args=("shared",), kwargs=options),
    ]
    for racer in racers:
        racer.start()
    eventually(lambda: spark.streams.active)
    for first in range(2500, 4500, 100):
        kafka.produce(topic, messages(first, 100))
    eventually(lambda: DeltaTable(features.table_url("shared")).count() >= 4050)
    stop.set()
    for racer in racers:
        racer.join()

    features.consume("alone")
    assert stored(features, "shared") == stored(features, "alone")
    online = features.get_online_features(["alone:v", "shared:v"], {"user": [0, 5]}, True).to_dict()
    assert online["shared__v"] == online["alone__v"] == [4494, 4499]
    with pytest.raises(tm.Error, match="has no counterpart"):
        consume(spark, features, "alone", kafka={"fetch.min.bytes": 1})
