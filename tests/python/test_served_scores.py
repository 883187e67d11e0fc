"""Served scores equal offline scores, for every kind of model and every way to send a value."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tidemill as tm
from clicks import make_clicks

FEATURES = ["user", "item", "slot", "price", "tags", "user#slot", "tags#item", "tags@item"]
COLUMNS = ["user", "item", "slot", "price", "tags"]


def with_tags(frame):
    random = np.random.default_rng(len(frame))
    names = ["007", "7", "a tag that is longer than twelve bytes", "é", "12345678901234567890123"]
    tags = [
        [str(tag) for tag in random.choice(names, size)]
        for size in random.integers(0, 4, len(frame))
    ]
    return frame.assign(tags=tags)


def new_rows():
    """As a typed table, with ids that no model has met."""
    frame = with_tags(make_clicks(450, seed=1))
    frame.loc[::7, "user"] = "a stranger"
    frame.loc[::11, "item"] = None
    frame.loc[::13, "price"] = np.nan
    return pa.Table.from_pandas(frame[COLUMNS])


def spellings(table):
    def present(row):
        return {name: value for name, value in row.items() if value not in (None, [])}

    def as_text(value):
        return "\001".join(value) if isinstance(value, list) else str(value)

    rows = table.to_pylist()
    sparse = [present(row) for row in rows]
    return {
        "nulls": rows,
        "fields left out": sparse,
        "strings": [{name: as_text(value) for name, value in row.items()} for row in sparse],
        "floats": [
            row | {"slot": float("nan" if row["slot"] is None else row["slot"])} for row in rows
        ],
        "numbers in lists": [
            row | {"tags": [int(t) if t[0] in "17" else t for t in row["tags"]]} for row in rows
        ],
        "other names": [
            {"extra": 1} | {name.upper(): row[name] for name in reversed(row)} for row in rows
        ],
    }


def assert_served_as_offline(model, serve):
    model.export("export", sample=new_rows())
    table = new_rows()
    offline = model.predict(table, quiet=True)
    assert offline.std() > 0.005
    np.testing.assert_allclose(
        tm.load("export").predict(table, quiet=True), offline, atol=1e-5, rtol=0
    )
    server = serve("export")
    for way, rows in spellings(table).items():
        np.testing.assert_allclose(server.scores(rows), offline, atol=1e-5, rtol=0, err_msg=way)
    rows = table.to_pylist()
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda row: server.scores([row])[0], rows))
    np.testing.assert_allclose(alone, offline, atol=1e-5, rtol=0)
    empty = model.predict(pa.table({name: [None] for name in COLUMNS}), quiet=True)
    np.testing.assert_allclose(server.scores([{}]), empty, atol=1e-5, rtol=0)

    # The context gives a candidate what it lacks, but not what it has as null.
    context = {
        "user": "u3",
        "slot": 2,
        "price": 4.5,
        "tags": ["7", "é", "another long tag, unseen"],
    }
    for own in (["item"], ["item", "price"], COLUMNS[1:] + COLUMNS[:1]):
        candidates = [{name: row[name] for name in own[: 1 + i % 5]} for i, row in enumerate(rows)]
        merged = pa.Table.from_pylist([context | each for each in candidates])
        ranking = server.ask("rank", {"candidates": candidates, "context": context})["ranking"]
        indexes, scores = zip(*((each["index"], each["score"]) for each in ranking), strict=True)
        assert sorted(indexes) == list(range(len(rows)))
        assert list(scores) == sorted(scores, reverse=True)
        expected = model.predict(merged, quiet=True)[list(indexes)]
        np.testing.assert_allclose(scores, expected, atol=1e-5, rtol=0)


def slow(*kinds):
    return [pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


@pytest.mark.parametrize(
    "kind", ["lr", "fm", "ffm", "deepfm", *slow("wide_and_deep", "dcn", "two_tower")]
)
def test_learners_and_ready_models(kind, clicks, serve):
    users = {"user_features": ["user", "slot", "user#slot"]} if kind == "two_tower" else {}
    model = tm.train(
        with_tags(clicks), "click", model=kind, combine_schema=FEATURES, numeric="price", **users
    )
    assert_served_as_offline(model, serve)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fm_module", "dropout_and_normalization", "every_operator"])
def test_modules(kind, clicks, serve):
    from modules import EveryOperator, fit, small

    build = {
        "fm_module": lambda: tm.nn.FMModule(FEATURES, numeric="price"),
        "dropout_and_normalization": lambda: small(features=FEATURES, dropout=0.5),
        "every_operator": EveryOperator,
    }
    model = fit(with_tags(clicks), build[kind]())
    model.module.train()
    assert_served_as_offline(model, serve)


def test_a_file_of_json_lines_and_its_lines_as_requests(clicks, serve, cli):
    nested = clicks.rename(columns={"user": "who.id"})
    tm.train(nested, "click", model="fm", out="model")
    rows = [
        {"who": {"id": "u1", "more": [{"a": 1}, {"a": 2}]}, "item": " 007 ", "slot": "3.0"},
        {"who.id": "u2", "item": [["001"], [], "002", None], "slot": 3e0, "price": "1,234.5"},
        {"who": None, "item": "none", "slot": True, "price": [1, 2.5]},
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    served = serve("model").scores(rows)
    assert served == cli.json("predict", "model", "rows.jsonl")["scores"]
    assert len(set(served)) == 3


def test_the_client_sends_tables_as_predict_reads_them(clicks, serve):
    import polars as pl

    def typed(frame):
        days = pd.to_datetime("2024-03-01") + pd.to_timedelta(frame.slot, unit="D")
        return frame.assign(
            size=(frame.price.round() / 10).astype("float32"), day=days, big=frame.price > 3
        )

    model = tm.train(typed(clicks), "click", categorical=["size", "day"], out="model")
    frame = typed(make_clicks(200, seed=1))
    expected = model.predict(frame)
    with tm.Client(serve("model").url) as client:
        records = [{name: frame[name].iloc[row] for name in frame} for row in range(len(frame))]
        for rows in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame), records):
            np.testing.assert_allclose(client.score(rows)["scores"], expected, atol=1e-7)
        best = client.rank(
            pd.DataFrame({"user": ["u1"]}), frame.drop(columns="user"), top=3, request_id="r-1"
        )
        scores = model.predict(frame.assign(user="u1"))
        assert [each["index"] for each in best["ranking"]] == list(
            np.argsort(-scores, stable=True)[:3]
        )
        assert best["request_id"] == "r-1"
        assert [each["name"] for each in client.models()] == ["default"]
        with pytest.raises(tm.ServerError, match="no model 'a%2Fb'") as refusal:
            client.score([{}], "a/b")
        assert refusal.value.status == 404
