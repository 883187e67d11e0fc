import datetime as dt
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tidemill as tm
from feature_stores import ask, at, history, users
from tidemill import _
from tidemill.features import (
    DerivedSet,
    FeatureSet,
    FeatureStore,
    Window,
    WindowSet,
    read_training_set,
)

EPOCH = "1970-01-01T00:00:00Z"
SUMS = WindowSet("sums", {"user": "int64"}, {"v": "int64"}, {"total": Window(_.v.sum())})


def read(server, feature, user=7):
    body = {"features": [feature], "entities": {"user": [user]}}
    status, answer = server.call("/get-online-features", body)
    assert status == 200, answer
    return answer["results"][1]["values"][0]


def push(server, name, values, user=7, **options):
    columns = {"user": [user] * len(values), "v": values}
    columns["event_timestamp"] = ["2026-01-01 00:00:05"] * len(values)
    return server.call("/push", {"push_source_name": name, "df": columns, **options})


def test_the_answer_is_feasts(online, serve):
    types = {"v": "double", "raw": "bytes", "tags": "list<string>"}
    online.apply(FeatureSet("users", {"user": "int64"}, types))
    rows = {"user": [7], "v": [5.0], "raw": [b"\xff"], "event_timestamp": [at(1.5)]}
    online.ingest("users", pa.table(rows))
    body = {"features": ["users:*"], "entities": {"user": [7, "8"]}, "full_feature_names": True}
    times = ["2026-01-01T00:00:01.500Z", EPOCH]
    columns = [
        ([7, 8], ["PRESENT", "PRESENT"], [EPOCH, EPOCH]),
        ([5.0, None], ["PRESENT", "NOT_FOUND"], times),
        (["/w==", None], ["PRESENT", "NOT_FOUND"], times),
        ([None, None], ["NULL_VALUE", "NOT_FOUND"], times),
    ]
    server = serve()
    assert server.call("/get-online-features", body)[1] == {
        "metadata": {"feature_names": ["user", "users__v", "users__raw", "users__tags"]},
        "results": [{"values": v, "statuses": s, "event_timestamps": t} for v, s, t in columns],
    }
    for wrong, problem in [
        (body | {"entities": {"usr": [7]}}, "needs 'user'"),
        (body | {"entities": {"user": [7], "x": []}}, "has 1 values"),
        (body | {"entities": {"user": [7] * 100_001}}, "may have 100000 rows"),
        (body | {"feature_service": "x"}, "feature_service"),
        ('{"entities":' + "[" * 100, "nested"),
    ]:
        status, answer = server.call("/get-online-features", wrong)
        assert (status, problem in answer["error"]) == (400, True), answer


def test_a_push_is_online_at_once_and_counts_once(online, serve):
    online.apply(users(), SUMS)
    server = serve()
    status, answer = push(server, "sums", [1, "two", 3])
    assert (status, answer["rows"], answer["dead_letters"]) == (200, 2, 1)
    assert push(server, "sums", [10], to="offline")[0] == 200
    assert read(server, "sums:total") == 4
    assert push(server, "sums", ["x"])[0] == push(server, "nobody", [1])[0] == 400
    assert push(server, "sums", [1, "x"], to="online")[0] == 400
    server.process.kill()
    server.process.wait()
    soon = (dt.datetime.now(dt.UTC) - at(0)).total_seconds() + 1
    assert ask(online, 10, soon, feature="sums:total") == [0, 14]
    assert len(online.dead_letters()) == 1
    assert online.consume("sums")["rows"] == 0
    server = serve()
    assert read(server, "sums:total") == 14
    assert push(server, "users", [5], to="online")[0] == 200
    assert (read(server, "users:v"), ask(online, soon + 60)) == (5, [None])


def test_a_new_feature_undoes_no_push(online, serve):
    online.apply(users())
    server = serve()
    push(server, "users", [2])
    online.apply(FeatureSet("users", {"user": "int64"}, {"v": "int64", "w": "int64"}))
    assert read(server, "users:v") == 2


@pytest.mark.slow
def test_pushes_and_drains_at_once(online, serve):
    online.apply(SUMS)
    server = serve()
    with ThreadPoolExecutor(4) as pool:
        pushes = [pool.submit(push, server, "sums", [1, 1]) for _ in range(300)]
        while not pushes[-1].done():
            online.consume("sums")
    assert {each.result()[0] for each in pushes} == {200}
    assert read(server, "sums:total") == 600
    online.consume("sums")
    assert read(server, "sums:total") == 600


def test_without_redis_reads_fail_and_pushes_wait(features, redis, serve):
    store = FeatureStore(online=redis.url)
    store.apply(users())
    store.ingest("users", history((1, 1)))
    server = serve("--online", redis.url)
    assert read(server, "users:v") == 1
    redis.kill()
    body = {"features": ["users:v"], "entities": {"user": [7]}}
    assert server.call("/get-online-features", body)[0] == 503
    assert push(server, "users", [2])[0] == 202
    assert push(server, "users", [3], to="online")[0] == 503
    redis.start()
    assert server.call("/get-online-features", body)[0] == 503
    store.consume("users")
    assert read(server, "users:v") == 2


@pytest.mark.parametrize("way", ["table", "files"])
def test_a_model_needs_only_the_ids(online, serve, way):
    draw = np.random.default_rng(1)
    profile = pd.DataFrame({"user": range(50), "event_timestamp": at(0)}).assign(
        spend=draw.random(50).astype("float32") * 100,
        level=draw.integers(0, 4, 50).astype("float32") / 10,
        city=[f"a rather long name {n % 5}" if n % 7 else None for n in range(50)],
        tags=[[n % 3, n % 4] for n in range(50)],
        vip=draw.random(50) > 0.5,
    )
    types = {
        "spend": "float",
        "level": "float",
        "city": "string",
        "tags": "list<int64>",
        "vip": "bool",
    }
    online.apply(
        FeatureSet("users", {"user": "int64"}, types),
        WindowSet("items", {"item": "string"}, {}, {"views": Window(tm.n(_))}),
        DerivedSet(
            "cart", ["users:spend"], {"share": _.price / _.spend}, request={"price": "double"}
        ),
    )
    rows = pd.DataFrame({"user": draw.integers(0, 55, 3000), "price": draw.random(3000)})
    rows["item"] = [f"i{n}" for n in draw.zipf(1.5, 3000) % 30]
    rows["click"] = draw.random(3000) < rows.user % 3 / 3
    online.ingest("users", profile)
    online.ingest("items", rows[["item"]].assign(event_timestamp=at(0)))
    data = online.get_historical_features(
        rows.assign(event_timestamp=at(5)), ["users:*", "items:views", "cart:share"]
    )
    if way == "files":
        folder = data.write()
        assert read_training_set(folder).to_pylist() == data.to_arrow().to_pylist()
        data = folder
    ignored = ["user", "price", "event_timestamp"]
    model = tm.train(data, "click", model="fm", ignore=ignored, categorical=["level"])
    model.export("export")
    expected, server = model.predict(data), serve("export")
    asked = rows[["user", "item", "price"]].to_dict("records")
    np.testing.assert_allclose(server.scores(asked), expected, atol=1e-6)
    own = np.flatnonzero(rows.user == 8)
    candidates = [{"item": asked[i]["item"], "price": asked[i]["price"]} for i in own]
    ranking = server.ask("rank", {"context": {"user": 8}, "candidates": candidates})["ranking"]
    scores = [each["score"] for each in sorted(ranking, key=lambda each: each["index"])]
    np.testing.assert_allclose(scores, expected[own], atol=1e-6)
    assert server.scores([asked[0] | {"views": 0}]) != server.scores([asked[0]])
    for body, problem in [
        ([{"item": "i1"}], "'user' is needed"),
        ([asked[0], asked[1] | {"vip": True}], "every row"),
    ]:
        status, answer = server.call("/v1/models/default/score", {"rows": body})
        assert (status, problem in answer["error"]) == (400, True), answer
    with pytest.raises(tm.Error, match="'cart' reads users:spend"):
        online.apply(FeatureSet("users", {"user": "int64"}, {"vip": "bool"}))
    for name, problem in [("other", "no feature 'views'"), ("views", "has been redefined")]:
        online.apply(WindowSet("items", {"item": "string"}, {}, {name: Window(tm.n(_), "1 h")}))
        status, answer = server.call("/v1/models/default/score", {"rows": asked[:1]})
        assert (status, problem in answer["error"]) == (503, True), answer
