import base64
import collections
import contextlib
import json
import random
import subprocess
import threading
import time
from pathlib import Path

import confluent_kafka
import pyarrow as pa
import pytest
import tidemill as tm
from confluent_kafka.admin import AdminClient
from deltalake import DeltaTable
from feature_stores import at, users
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from servers import eventually
from tidemill import _
from tidemill.delta import Conflict, Delta
from tidemill.features import FeatureSet, FeatureStore, KafkaSource, Window, WindowSet

pytestmark = pytest.mark.slow

TYPES = ["bytes", "string", "int32", "int64", "double", "float", "bool"]


def feature_row_class():
    """Feast's message, built by Google's library from its field numbers."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto3")
    file.dependency.append(timestamp_pb2.DESCRIPTOR.name)
    value = file.message_type.add(name="Value", oneof_decl=[{"name": "val"}])
    for number, kind in enumerate(TYPES, 1):
        own = {"type": getattr(field, f"TYPE_{kind.upper()}")}
        items = {"name": "val", "number": 1, "label": field.LABEL_REPEATED, **own}
        # Both encodings of a list.
        items |= {"options": {"packed": False}} if kind in ("int32", "float") else {}
        file.message_type.add(name=f"List{number}", field=[items])
        value.field.add(name=f"one_{kind}", number=number, oneof_index=0, **own)
        value.field.add(
            name=f"many_{kind}", number=10 + number, oneof_index=0, type_name=f".List{number}"
        )
    text = {"type": field.TYPE_STRING}
    named = [
        {"name": "name", "number": 1, **text},
        {"name": "value", "number": 2, "type_name": ".Value"},
    ]
    file.message_type.add(name="Field", field=named)
    row = file.message_type.add(name="Row")
    row.field.add(name="fields", number=2, type_name=".Field", label=field.LABEL_REPEATED)
    row.field.add(name="event_timestamp", number=3, type_name=".google.protobuf.Timestamp")
    row.field.add(name="feature_set", number=6, **text)
    row.field.add(name="ingestion_id", number=7, **text)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))


def message(user, v, seconds=0, **more):
    return json.dumps({"user": user, "v": v, "event_timestamp": at(seconds).isoformat(), **more})


def rows_of(store, name):
    rows = DeltaTable(store.table_url(name)).to_pyarrow_table(engine="datafusion").to_pylist()
    return sorted(rows, key=lambda row: row["arrival_number"])


def test_feature_rows_and_json_on_a_shared_topic(features, kafka):
    values = dict(zip(TYPES, [b"\xff", "é", -5, -(2**62), 0.1, 0.5, True], strict=True))
    row = {f"one_{kind}": value for kind, value in values.items()}
    row |= {f"many_{kind}": [value, value] for kind, value in values.items()}
    types = {n: n[4:] if n.startswith("one") else f"list<{n[5:]}>" for n in row}
    source = KafkaSource(kafka.servers, kafka.new_topic(1))
    features.apply(FeatureSet("all", {"user": "int64"}, types, source=source), users(source=source))
    row_class = feature_row_class()

    def encoded(fields, feature_set="default/all:3", time=True):
        made = row_class(
            fields=[{"name": k, "value": v} for k, v in fields], feature_set=feature_set
        )
        if time:
            made.event_timestamp.FromDatetime(at(1.000002))
        made.ingestion_id = "x"
        return made.SerializeToString()

    user = ("user", {"one_int64": 7})
    fields = [(k, {k: {"val": v} if isinstance(v, list) else v}) for k, v in row.items()]
    bad = {
        encoded(
            [user, ("one_double", {"one_int64": 1})]
        ): "one_double must be double, and is int64",
        encoded([user, ("user", {"one_int64": 8})]): "two values",
        encoded([("user", {})]): "user is missing",
        encoded([user], time=False): "event_timestamp is missing",
        encoded([user], "elsewhere/all"): "for the feature set",
        encoded([user, *fields])[:-9]: "neither a JSON object nor a FeatureRow",
        b"\xff\xfe": "not a JSON object",
        None: "not a JSON object",
    }
    good = [
        encoded([user, *fields, ("stray", {"one_bool": True})]),
        message(7, 1, feature_set="users"),
    ]
    kafka.produce(source.topic, [*good, *bad], timestamp=int(at(60).timestamp() * 1000))
    report = features.consume("all")
    assert (report["rows"], report["unknown_fields"]) == (1, {"stray": 1})
    times = {"event_timestamp": at(1.000002), "created_timestamp": at(60), "arrival_number": 0}
    assert rows_of(features, "all") == [{"user": 7, **row, **times}]
    letters = features.dead_letters("all").to_pylist()
    for offset, (letter, (payload, problem)) in enumerate(
        zip(letters, bad.items(), strict=True), 2
    ):
        assert problem in letter["error_message"]
        assert (letter["kafka_topic"], letter["kafka_offset"]) == (source.topic, offset)
        decode = base64.b64decode if letter["payload_is_base64"] else str.encode
        assert decode(letter["payload"]) == (payload or b"")
    assert features.consume("users")["rows"] == 1
    assert features.consume("all")["dead_letters"] == 0
    assert features.replay("all")["dead_letters"] == len(bad)
    assert features.dead_letters("all")["kafka_offset"].to_pylist() == [*range(2, 2 + len(bad))]


def test_sasl_over_tls(features, kafka, certificates, cli):
    topic = kafka.new_topic(2)
    features.apply(users(source=KafkaSource(kafka.secure, topic)))
    kafka.produce(topic, [message(7, 1)])
    settings = {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
    settings |= {"ssl.ca.location": certificates / "authority.pem", "sasl.username": kafka.USER}
    with pytest.raises(tm.Error, match=r"(?i)authentication") as raised:
        features.consume("users", kafka=settings | {"sasl.password": "hunter2"})
    assert "hunter2" not in str(raised.value)
    settings["sasl.password"] = kafka.PASSWORD
    Path("kafka.properties").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
    assert (
        cli.json("features", "ingest", "users", "--kafka-config", "kafka.properties")["rows"] == 1
    )


def test_a_missing_topic_and_expired_messages_are_errors(features, kafka):
    features.apply(users(source=KafkaSource(kafka.servers, "nowhere")))
    with pytest.raises(tm.Error, match=r"nowhere.*Unknown topic"):
        features.consume("users")
    topic = kafka.new_topic(1)
    features.apply(users(source=KafkaSource(kafka.servers, topic)))
    kafka.produce(topic, [message(7, 0)])
    features.consume("users")
    kafka.produce(topic, [message(7, v) for v in (1, 2, 3)])
    admin = AdminClient(kafka.client_settings())
    for done in admin.delete_records([confluent_kafka.TopicPartition(topic, 0, 3)]).values():
        done.result(60)
    with pytest.raises(tm.Error, match="lacks the messages"):
        features.consume("users")
    features.consume("users", kafka={"auto.offset.reset": "earliest"})
    assert [row["v"] for row in rows_of(features, "users")] == [0, 3]


def test_a_mark_that_another_writer_moved_is_a_conflict(features):
    features.apply(users())
    first, second, third = (Delta.open(features.table_url("users")) for _ in range(3))
    first.add([], {"lane": 5})
    third.add([], {"other": 1})
    with pytest.raises(Conflict):
        second.add([], {"lane": 3})
    second.refresh()
    assert (second.mark("lane"), second.mark("other")) == (5, 1)


def test_a_crash_between_the_two_commits(features, kafka, monkeypatch):
    topic = kafka.new_topic(1)
    features.apply(users(source=KafkaSource(kafka.servers, topic)))
    kafka.produce(topic, [message(7, 1), message(7, "x"), message(7, 3, w="no number")])
    add = Delta.add
    with monkeypatch.context() as patch:
        patch.setattr(Delta, "add", lambda t, *a: 1 / 0 if t.url.endswith("users") else add(t, *a))
        with pytest.raises(ZeroDivisionError):
            features.consume("users")
    types = {"v": "int64", "w": "int64"}
    features.apply(
        FeatureSet("users", {"user": "int64"}, types, source=KafkaSource(kafka.servers, topic))
    )
    features.consume("users")
    assert [row["v"] for row in rows_of(features, "users")] == [1]
    assert features.dead_letters()["kafka_offset"].to_pylist() == [1, 2]


def test_each_message_counts_once_through_every_fault(features, kafka, redis, cli):
    draw, topic = random.Random(1), kafka.new_topic(4)
    store = FeatureStore(online=redis.url)
    windows = {"n": Window(tm.n(_)), "total": Window(_.v.sum()), "newest": Window(_.v.last())}
    source = KafkaSource(kafka.servers, topic)
    store.apply(WindowSet("w", {"user": "int64"}, {"v": "int64"}, windows, source=source))
    Path("kafka.properties").write_text(
        "session.timeout.ms=1000\nheartbeat.interval.ms=100\nreconnect.backoff.max.ms=500"
    )
    command = cli.command("features", "ingest", "w", "--follow", "--interval=50ms", "--json")
    command += ["--online", redis.url, "--kafka-config", "kafka.properties"]
    sent, enough = [], threading.Event()

    def produce():
        while not enough.wait(0.02):
            numbers = range(len(sent), len(sent) + 100)
            values = [message(n % 20 if n % 50 else "nobody", n, n % 997) for n in numbers]
            kafka.produce(topic, zip(map(str, numbers), values, strict=True), keyed=True)
            sent.extend(numbers)

    def wait_for_a_commit():
        table = Delta.open(store.table_url("w"))
        version = table.version
        eventually(lambda: time.sleep(0.03) or table.refresh() or table.version > version, 90)

    with contextlib.ExitStack() as stack:

        def start():
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            return process

        producer = threading.Thread(target=produce)
        producer.start()
        stack.callback(enough.set)
        for turn in range(20):
            ingester = start()
            wait_for_a_commit()
            if turn == 5:
                redis.kill()
            if turn == 8:
                redis.start()
            if turn == 12:
                kafka.kill()
                kafka.start()
                wait_for_a_commit()
            time.sleep(draw.random() * 0.2)
            assert ingester.poll() is None
            ingester.kill()
        pair = [start()]
        wait_for_a_commit()
        pair.append(start())
        admin = AdminClient(kafka.client_settings())
        group = f"tidemill-default-w-{Delta.open(store.table_url('w')).id}"

        def shares():
            members = admin.describe_consumer_groups([group])[group].result(60).members
            return [len(each.assignment.topic_partitions) for each in members if each.assignment]

        eventually(lambda: time.sleep(0.2) or shares() == [2, 2], 60)
        for _turn in range(10):
            wait_for_a_commit()
        enough.set()
        producer.join()
        valid = [n for n in sent if n % 50]

        def served():
            return store.get_online_features("w:*", {"user": [*range(20)]}).to_dict()

        eventually(lambda: sum(served()["n"]) >= len(valid), 60)
        for each in pair:
            each.terminate()
            assert json.load(each.stdout)["rows"] > 0
    assert store.consume("w")["rows"] == 0
    assert sorted(row["v"] for row in rows_of(store, "w")) == valid
    dead = [json.loads(each)["v"] for each in store.dead_letters()["payload"].to_pylist()]
    assert sorted(dead) == [n for n in sent if n % 50 == 0]
    totals = collections.Counter()
    for n in valid:
        totals[n % 20] += n
    assert served()["total"] == [totals[user] for user in range(20)]
    rows = pa.table({"user": range(20), "event_timestamp": [at(10**9)] * 20})
    offline = store.get_historical_features(rows, "w:*").to_arrow()
    assert offline.drop_columns("event_timestamp").to_pydict() == served()
