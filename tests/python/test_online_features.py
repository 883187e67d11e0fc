import datetime as dt
import multiprocessing
import random
import shutil
import signal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import redis as redis_client
import tidemill as tm
from deltalake import DeltaTable
from feature_stores import ask, at, history, users
from tidemill import _
from tidemill.features import DerivedSet, ExternalTable, FeatureSet, FeatureStore, Window, WindowSet

COUNTS = WindowSet("counts", {"user": "int64"}, {"v": "int64"}, {"n": Window(tm.n(_))})


def now(store, feature="users:v", user=7, **options):
    answer = store.get_online_features([feature], [{"user": user}], **options)
    name = feature.partition(":")[2]
    return answer.to_dict()[name][0], answer.statuses[name][0]


@pytest.mark.parametrize(
    ("batches", "value"),
    [
        ([[(30, 3), (20, 2), (10, 1)]], 30),
        ([[(30, 3)], [(20, 2)], [(10, 1)]], 30),
        ([[(1, 10)], [(2, 10)]], 2),
        ([[(1, 10), (2, 10)]], 2),
        ([[(2, 10, 30)], [(1, 10, 10)]], 2),
        ([[(1, 1)], [(None, 2)]], None),
    ],
)
def test_the_newest_wins(online, batches, value):
    online.apply(users())
    for rows in batches:
        online.ingest("users", history(*rows))
    expected = (value, "NULL_VALUE" if value is None else "PRESENT")
    assert now(online) == expected
    assert online.materialize() == {"users": 1}
    assert now(online) == expected
    assert now(online, user=8) == now(online, user=None) == (None, "NOT_FOUND")


def test_rows_come_of_age_and_grow_too_old(online):
    online.apply(users("10 s"))
    online.ingest("users", history((7, 0)))
    assert now(online, at=at(10)) == (7, "PRESENT")
    assert now(online, at=at(11)) == now(online) == (None, "OUTSIDE_MAX_AGE")
    with pytest.raises(tm.Error, match="cannot tell what was before"):
        now(online, at=at(-1))
    moment = dt.datetime.now(dt.UTC)
    soon = moment + dt.timedelta(hours=1)
    online.ingest(
        "users", pa.table({"user": [7, 7], "v": [9, 8], "event_timestamp": [soon, moment]})
    )
    assert now(online) == (8, "PRESENT")
    assert now(online, at=soon + dt.timedelta(seconds=1)) == (9, "PRESENT")


def test_requests_at_fault_are_named(online):
    online.apply(users())
    for feature, row, problem in [
        ("users:v", {"usr": 7}, "needs 'user', and the request has: usr"),
        ("users:v", {"user": "x"}, "user must be int64"),
        ("users:w", {"user": 7}, "no feature 'w'; it has: v"),
        ("user:v", {"user": 7}, "no feature set 'user'"),
        ("../x:v", {"user": 7}, "the name of a feature set"),
    ]:
        with pytest.raises(tm.Error, match=problem):
            online.get_online_features([feature], [row])
    for rows in ([{"user": 7}, {"other": 7}], [{"user": 7}, {"user": 8, "other": 7}], [7]):
        with pytest.raises(tm.Error, match="must have the same keys"):
            online.get_online_features("users:v", rows)
    assert online.get_online_features("users:v", []).to_dict() == {"user": [], "v": []}


def test_every_type_and_key(online):
    values = {"bytes": b"\xff\0", "string": "é" * 400, "int32": -5, "int64": 2**62 + 1}
    values |= {"double": -0.1, "float": 0.5, "bool": True}
    row = {f"one_{kind}": value for kind, value in values.items()}
    row |= {f"many_{kind}": [value, None] for kind, value in values.items()}
    types = {n: n[4:] if n.startswith("one") else f"list<{n[5:]}>" for n in row}
    keys = {f"key_{kind}": value for kind, value in values.items()}
    online.apply(FeatureSet("all", {name: name[4:] for name in keys}, types))
    online.ingest("all", pa.Table.from_pylist([keys | row | {"event_timestamp": at(0)}]))
    answer = online.get_online_features("all:*", [keys, keys | {"key_string": "é" * 401}])
    assert answer.to_arrow().to_pylist()[0] == keys | row
    assert answer.to_dict() == answer.to_arrow().to_pydict()
    assert answer.statuses["one_bool"] == ["PRESENT", "NOT_FOUND"]
    assert answer.event_timestamps["one_bool"] == ["2026-01-01T00:00:00Z", "1970-01-01T00:00:00Z"]


def test_a_reader_follows_changes_of_the_definition(online):
    online.apply(users())
    online.ingest("users", history((5, 1)))
    reader = FeatureStore()
    assert now(reader)[0] == 5
    online.apply(FeatureSet("users", {"user": "int64"}, {"name": "string", "v": "int64"}))
    assert now(reader)[0] == 5
    assert now(reader, "users:name") == (None, "NULL_VALUE")
    online.apply(users(online=False))
    with pytest.raises(tm.Error, match="no feature set"):
        now(reader)


def _write_counts(writer):
    store = FeatureStore()
    for batch in range(4):
        store.ingest("counts", history(*[(1, batch)] * 1500))
        store.ingest("users", history((10 * batch + writer, 10 * batch + writer)))


@pytest.mark.slow
def test_writers_at_once_count_each_row_once(online):
    online.apply(users(), COUNTS)
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.map(_write_counts, range(3))
    assert now(online, "counts:n")[0] == 3 * 4 * 1500
    assert now(online)[0] == 32


def test_rows_that_are_deleted_offline_go_online_too(online):
    online.apply(users())
    online.ingest("users", history((1, 1), (2, 2)))
    DeltaTable(online.table_url("users")).delete("v = 2")
    online.consume("users")
    assert now(online)[0] == 1


def test_another_table_cannot_take_over_unasked(features, redis):
    first, second = (FeatureStore(home, online=redis.url) for home in "ab")
    first.apply(users())
    first.ingest("users", history((1, 1)))
    with pytest.raises(tm.Error, match="from another table"):
        second.apply(users())
    assert now(second)[0] == 1


def test_redis_going_away_loses_nothing(features, redis, capfd):
    store = FeatureStore(online=redis.url)
    store.apply(COUNTS)
    store.ingest("counts", history((1, 1)))
    redis.kill()
    assert "Redis at" in store.ingest("counts", history((1, 2)))["online_problem"]
    assert "online store is behind" in capfd.readouterr().err
    redis.start()
    assert store.ingest("counts", history((1, 3)))["online_problem"] is None
    assert now(store, "counts:n")[0] == 3


@pytest.mark.slow
def test_a_redis_that_hangs_has_a_deadline(features, redis):
    store = FeatureStore(online=redis.url)
    store.apply(users())
    redis.process.send_signal(signal.SIGSTOP)
    with pytest.raises(tm.Error, match="no answer within"):
        now(store)
    redis.process.send_signal(signal.SIGCONT)
    assert now(store)[1] == "NOT_FOUND"


def test_redis_with_a_password_and_tls(features, redis, certificates, monkeypatch, cli):
    redis_client.Redis(port=redis.port).config_set("requirepass", "p@ss/word")
    place = f"127.0.0.1:{redis.tls_port}/2"
    trusted = f"{place}?ssl_ca_certs={certificates}/authority.pem"
    store = FeatureStore(online=f"rediss://:p%40ss%2Fword@{trusted}")
    store.apply(users())
    store.ingest("users", history(*[(v, v) for v in range(20_000)]))
    assert now(store)[0] == 19_999
    for url, problem in [
        (f"rediss://:p%40ss%2Fword@{place}", "certificate"),
        (f"rediss://:hunter2@{trusted}", "WRONGPASS"),
        (f"rediss://:hunter2@{place}?ssl_cert_reqs=none", "URL must be"),
        (redis.url, "NOAUTH"),
    ]:
        with pytest.raises(tm.Error, match=problem) as raised:
            now(FeatureStore(online=url))
        assert "hunter2" not in str(raised.value)
    assert "TIDEMILL_REDIS_PASSWORD" in cli.error("serve", "--online", "redis://:x@127.0.0.1")
    monkeypatch.setenv("TIDEMILL_REDIS_PASSWORD", "p@ss/word")
    report = cli.json("features", "materialize", "--online", f"rediss://{trusted}")
    assert report == {"entities": {"users": 1}}


def test_a_table_that_others_write_is_materialized(online):
    online.apply(users(table=ExternalTable("rows.parquet")))
    pq.write_table(history((1, 1), (2, 2)).drop_columns("created_timestamp"), "rows.parquet")
    assert now(online)[1] == "NOT_FOUND"
    online.materialize("users")
    online.apply(online.get_feature_set("users"))
    assert now(online)[0] == 2


def test_derived_features_are_the_same_offline_and_online(online):
    items = FeatureSet("items", {"item": "string"}, {"v": "float", "tag": "string"})
    expressions = {
        "share": _.price / _.users__v + _.items__v,
        "dear": _.price > 5,
        "shout": _.tag.str.upper(),
        "hour": _.event_timestamp.dt.hour,
        "huge": _.users__v * 2**62,
    }
    inputs = ["users:v", "items:v", "items:tag"]
    online.apply(
        DerivedSet("cart", inputs, expressions, request={"price": "double"}), users(), items
    )
    online.ingest("users", pd.DataFrame({"user": [7, 8], "v": [4, 1], "event_timestamp": at(0)}))
    online.ingest(
        "items", pd.DataFrame({"item": ["a"], "v": 0.5, "tag": "x", "event_timestamp": at(0)})
    )
    rows = pd.DataFrame({"user": [7, 8, 9], "item": "a", "price": [10.0, None, 1.0]})
    offline = online.get_historical_features(rows.assign(event_timestamp=at(7200)), "cart:*")
    expected = {
        "share": [3.0, None, None],
        "dear": [True, None, False],
        "shout": ["X"] * 3,
        "hour": [2] * 3,
        "huge": [None, 2**62, None],
    }
    assert offline.to_arrow().select([*expected]).to_pydict() == expected
    served = online.get_online_features("cart:*", rows, at=at(7200))
    assert served.to_arrow().select([*expected]).to_pydict() == expected
    online.apply(online.list_feature_sets())
    with pytest.raises(tm.Error, match="price"):
        online.get_historical_features(
            rows.drop(columns="price").assign(event_timestamp=at(1)), "cart:*"
        )
    with pytest.raises(tm.Error, match="only row-wise"):
        online.apply(DerivedSet("other", ["users:v"], {"z": _.v - _.v.mean()}))
    with pytest.raises(tm.Error, match="cart:dear cannot change"):
        online.apply(DerivedSet("cart", [], {"dear": _.price > 6}, request={"price": "double"}))


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_stream_is_online_as_it_is_offline(online, seed):
    draw = random.Random(seed)
    online.apply(users("40 s"))
    moments = range(0, 200, 25)
    served = []
    for moment in moments:
        times = [moment + draw.randint(-60, 60) for _ in range(4)]
        online.ingest("users", history(*[(draw.randrange(99), time, moment) for time in times]))
        served += [now(online, at=at(moment + wait))[0] for wait in (0, 24)]
    assert served == ask(online, *(moment + wait for moment in moments for wait in (0, 24)))


def test_format_1_opens(root):
    shutil.copytree(root / "tests" / "formats" / "online-1", "home")
    store = FeatureStore(Path("home"), online="home/features/online")
    values = store.get_online_features(["users:v", "sums:*"], [{"user": 7}]).to_dict()
    assert values == {"user": [7], "v": [3], "total": [3.0], "top": [3], "recent": [[2, 3]]}
    assert store.consume("users")["rows"] == 1
    assert now(store)[0] == 4
