import base64
import datetime as dt
import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import fastavro
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from deltalake import DeltaTable, write_deltalake
from feature_stores import TIMES, ask, at, history, users
from tidemill.features import ExternalTable, FeatureSet, FeatureStore


@pytest.mark.parametrize(
    ("rows", "times", "known", "latest"),
    [
        ([(5, 2), (6, 3)], [1, 2, 3], [None, 5, 6], None),
        ([(10, 1, 2), (20, 2, 1)], [3], [20], None),
        ([(1, 10, 10), (2, 10, 30)], [20, 30], [1, 2], [2, 2]),
        ([(7, 0)], [10, 11, 10], [7, None, 7], None),
        ([(30, 3), (20, 2), (10, 1)], [4], [30], None),
        ([(1, 10), (2, 10)], [10, None], [2, None], None),
        ([(1, 1), (None, 2)], [1, 2], [1, None], None),
    ],
)
@pytest.mark.parametrize("together", [True, False])
def test_which_row_counts(features, rows, times, known, latest, together):
    features.apply(users("10 seconds" if rows == [(7, 0)] else None))
    for batch in [rows] if together else [[row] for row in rows]:
        features.ingest("users", history(*batch))
    assert ask(features, *times) == known
    features.compact()
    assert ask(features, *times, as_known=False) == (latest or known)


def test_hiding_every_match_is_an_error(features):
    features.apply(users())
    features.ingest("users", history((1, 1, 50), (2, 2, 60)))
    with pytest.raises(tm.Error, match="as_known=False"):
        ask(features, 10)
    asked = pa.table({"user": [7, 7], "event_timestamp": [at(10), at(55)]})
    report = features.get_historical_features(asked, ["users:v"]).report
    assert report == {"users": {"matched": 1, "hidden": 2}}


@pytest.mark.parametrize("seed", range(8))
def test_random_histories_agree_with_a_plain_loop(features, seed):
    draw, max_age = random.Random(seed), [None, 3][seed % 2]
    keys = {"user": "int32", "shop": "string"}
    limit = max_age and f"{max_age} s"
    features.apply(FeatureSet("s", keys, {"n": "int64", "tags": "list<string>"}, max_age=limit))

    def key(*nulls):
        return {"user": draw.choice([1, 2, 3, *nulls]), "shop": draw.choice(["", "é", *nulls])}

    rows = [
        key()
        | {"n": n, "tags": draw.choice([None, [], [str(n), None]])}
        | {"event_timestamp": at(draw.randrange(30))}
        | {"created_timestamp": at(draw.choice([None, draw.randrange(35)]))}
        for n in range(150)
    ]
    for start in range(0, 150, 50):
        features.ingest("s", pa.Table.from_pylist(rows[start : start + 50]))
    asked = [key(None) | {"event_timestamp": at(draw.randrange(9, 20))} for _ in range(300)]

    def expected(question, as_known):
        time = question["event_timestamp"]
        fitting = [
            (row["event_timestamp"], created, row["n"], row["tags"])
            for row in rows
            for created in [row["created_timestamp"] or row["event_timestamp"]]
            if all(row[name] == question[name] for name in keys)
            and 0 <= (time - row["event_timestamp"]).total_seconds() <= (max_age or 999)
            and (created <= time or not as_known)
        ]
        return question | dict(
            zip(["n", "tags"], max(fitting, default=[None] * 4)[2:], strict=True)
        )

    for as_known in (True, False):
        found = features.get_historical_features(
            pa.Table.from_pylist(asked), ["s:*"], as_known=as_known
        )
        assert found.to_arrow().to_pylist() == [expected(each, as_known) for each in asked]


def large_tables(rows, kind):
    """One key has a third of the rows."""
    draw = np.random.default_rng(1)

    def table(count):
        user = np.where(draw.random(count) < 0.33, 0, draw.integers(0, rows // 20, count))
        time = pa.array(draw.integers(0, 10**12, count), TIMES)
        return pa.table({"user": pa.array(user).cast(kind), "event_timestamp": time})

    past, asked = table(rows), table(rows // 2)
    delay = pa.array(draw.integers(0, 10**10, rows), pa.duration("us"))
    past = past.append_column("created_timestamp", pa.compute.add(past[1], delay))
    return past.append_column("v", [np.arange(rows)]), asked.append_column(
        "n", [np.arange(rows // 2)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["int64", "string"])
def test_spilling_changes_nothing_and_agrees_with_duckdb(features, kind):
    past, asked = large_tables(1_500_000, kind)
    features.apply(FeatureSet("users", {"user": kind}, {"v": "int64"}))
    features.ingest("users", past)
    for as_known in (True, False):
        whole, spilt = (
            features.get_historical_features(asked, "users:v", as_known=as_known, max_memory=limit)
            for limit in ("8GB", "100MB")
        )
        assert whole.report == spilt.report
        assert whole.to_arrow() == spilt.to_arrow() == pq.read_table(spilt.write())
    query = """SELECT v FROM asked a ASOF LEFT JOIN past p
        ON a.user = p.user AND a.event_timestamp >= p.event_timestamp ORDER BY n"""
    assert duckdb.sql(query).to_arrow_table()["v"] == whole.to_arrow()["v"]


ALL = {
    "raw": ("bytes", b"\xff\x00"),
    "text": ("string", "é\n'"),
    "small": ("int32", -5),
    "big": ("int64", 2**62 + 1),
    "wide": ("double", 0.1),
    "narrow": ("float", 0.5),
    "flag": ("bool", False),
}
ALL |= {f"{name}s": (f"list<{kind}>", [value, None]) for name, (kind, value) in ALL.items()}


def test_every_type_from_every_source_to_every_format(features, cli):
    types = {name: kind for name, (kind, _) in ALL.items()}
    values = {name: value for name, (_, value) in ALL.items()}
    features.apply(FeatureSet("all", {"user": "string"}, types))
    row = values | {"event_timestamp": at(0.000001)}
    features.ingest("all", pa.Table.from_pylist([row | {"user": "table"}]))
    features.ingest("all", pa.Table.from_pylist([row | {"user": "slow"}, row | {"user": None}]))
    features.ingest("all", pl.DataFrame([row | {"user": "polars"}]))
    pq.write_table(pa.Table.from_pylist([row | {"user": "parquet"}]), "rows.parquet")

    def as_text(value):
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value.isoformat()

    Path("rows.jsonl").write_text(json.dumps(row | {"user": "json"}, default=as_text))
    assert cli.json("features", "ingest", "all", "rows.parquet", "rows.jsonl")["rows"] == 2
    names = ["table", "slow", "polars", "parquet", "json"]
    asked = [{"user": name, "event_timestamp": at(0.000001)} for name in names]
    early = {"user": "json", "event_timestamp": at(0)}
    expected = [each | values for each in asked] + [early | dict.fromkeys(values)]
    found = features.get_historical_features(pd.DataFrame([*asked, early]), ["all:*"])
    assert pq.read_table(found.write("out")).to_pylist() == expected
    with (Path(found.write(format="avro")) / "part-000000.avro").open("rb") as file:
        assert list(fastavro.reader(file)) == expected
    assert found.to_pandas()["big"][0] == 2**62 + 1
    with pytest.raises(tm.Error, match="new or empty folder"):
        found.write("out")
    assert sorted(pl.read_delta(features.table_url("all"))["user"]) == sorted(names)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"user": 7, "v": 1', "not valid JSON"),
        (b"\xff\x01", "not a JSON object"),
        (b'{"user": 7, "v": "1", TIME}', "v must be int64, and is '1'"),
        (b'{"user": 7, "v": 1.5, TIME}', "v must be int64"),
        (b'{"user": 7, "v": 9223372036854775808, TIME}', "v must be int64"),
        (b'{"user": 7, "v": [1], TIME}', "is a list"),
        (b'{"user": 7, "v": true, TIME}', "v must be int64"),
        (b'{"user": null, "v": 1, TIME}', "user is missing"),
        (b'{"user": 7, "v": 1}', "event_timestamp is missing"),
        (b'{"user": 7, "event_timestamp": 1767225600}', "ISO 8601"),
        (b'{"user": 7, "v": 1, "v": 2, TIME}', "two values"),
        (b'{"user": 7, "event_timestamp": "2999-01-01"}', "in the future"),
        (b'{"user": 7, "feature_set": "other/users", TIME}', "for the feature set"),
    ],
)
def test_a_bad_message_is_dead_lettered_alone(features, line, problem):
    features.apply(users())
    good = b'{"user": 7.0, "v": 4e0, "v": 4e0, "new": {}, "feature_set": "default/users:1", TIME}'
    lines = [each.replace(b"TIME", b'"event_timestamp": "2026-01-01"') for each in (good, line)]
    Path("rows.jsonl").write_bytes(b"\n\n".join(lines))
    report = features.ingest("users", "rows.jsonl")
    assert (report["rows"], report["dead_letters"], report["unknown_fields"]) == (1, 1, {"new": 1})
    (letter,) = features.dead_letters().to_pylist()
    assert problem in letter["error_message"]
    assert letter["origin"] == "rows.jsonl, line 3"
    payload = letter["payload"].encode()
    assert (base64.b64decode(payload) if letter["payload_is_base64"] else payload) == lines[1]
    assert ask(features, 0) == [4]


def test_one_row_without_its_entity_among_999(features):
    features.apply(users())
    frame = pd.DataFrame({"user": range(1000), "v": 1.0, "event_timestamp": at(0)})
    frame.loc[500, "user"] = np.nan
    assert features.ingest("users", frame)["rows"] == 999
    assert features.dead_letters("users")["origin"].to_pylist() == ["the table, row 501"]
    with pytest.raises(tm.Error, match="user"):
        features.ingest("users", frame.drop(columns="user"))


def test_mixed_objects_are_judged_one_by_one(features):
    features.apply(FeatureSet("users", {"user": "int64"}, {"v": "float"}))
    frame = pd.DataFrame({"user": [7, "bad", 7.0, 7], "v": [1.5, 2, "n/a", 2**24 + 1]})
    report = features.ingest("users", frame.assign(event_timestamp=at(0)))
    assert (report["rows"], report["dead_letters"]) == (1, 3)
    assert ask(features, 0) == [1.5]


def test_csv_in_and_replay_from_the_command_line(features, cli):
    Path("sets.py").write_text(
        "from tidemill.features import FeatureSet\n"
        "users = FeatureSet('users', {'user': int}, {'v': int, 'code': str}, max_age='7 days')"
    )
    assert cli("features", "apply", "sets.py") == "Applied users\n"
    assert cli("features", "list") == "users by user: v, code\n"
    rows = ["7;1;007;2026-01-01", "7;x;;2026-01-02", "7;3;;2999-01-01 00:00"]
    Path("users.csv").write_text("\n".join(["User;V;code;event_timestamp", *rows]))
    assert cli.json("features", "ingest", "users", "users.csv")["dead_letters"] == 2
    assert "users.csv, line 3: v must be int64" in cli("features", "dead-letters")
    assert cli.json("features", "replay", "users", "--max-ahead", "360000 days")["rows"] == 1
    assert cli.json("features", "dead-letters", "users")["count"] == 1
    Path("views.csv").write_text("user,time,page\n7,2026-01-03,01\n7,2999-01-02,\n,2026-01-03,b\n")
    retrieve = ["features", "retrieve", "views.csv", "--timestamp", "time", "--features"]
    folder = cli(*retrieve, "users:*", "--full-feature-names").strip()
    assert pq.read_table(folder).drop_columns("time").to_pydict() == {
        "user": ["7", "7", None],
        "page": ["01", None, "b"],
        "users__v": [1, 3, None],
        "users__code": ["007", None, None],
    }
    assert "it has: v, code" in cli.error(*retrieve, "users:w")


def test_entity_rows_keep_their_columns(features):
    features.apply(users(), FeatureSet("items", {"item": "string"}, {"v": "double"}))
    features.ingest("users", history((1, 0)))
    row = {"user": 7, "item": "a", "event_timestamp": dt.datetime(2026, 1, 2), "s": {"x": [1]}}
    asked = pa.Table.from_pylist([row, row])
    with pytest.raises(tm.Error, match="full_feature_names"):
        features.get_historical_features(asked, ["users:v", "items:v"])
    found = features.get_historical_features(asked, ["users:v", "items:v"], True).to_arrow()
    assert found.to_pylist() == [row | {"users__v": 1, "items__v": None}] * 2
    empty = features.get_historical_features(asked[:0], ["users:v"])
    assert pq.read_table(empty.write()).column_names == [*row, "v"]
    with pytest.raises(tm.Error, match="row 1: user must be int64"):
        features.get_historical_features(asked.set_column(0, "user", [["7", "7"]]), ["users:v"])


def test_features_may_be_added_and_retired_but_not_changed(features):
    features.apply(users())
    features.ingest("users", history((1, 0)))
    features.apply(FeatureSet("users", {"user": "int64"}, {"w": "string"}))
    features.ingest("users", history((2, 5)).append_column("w", [["new"]]))
    assert ask(features, 0, 5, feature="users:w") == [None, "new"]
    for entities, changed in [
        ({"user": "int64"}, {"v": "double"}),
        ({"user": "string"}, {"w": str}),
    ]:
        with pytest.raises(tm.Error, match="cannot"):
            features.apply(
                FeatureSet("other", entities, changed), FeatureSet("users", entities, changed)
            )
    features.apply(users())
    assert features.list_feature_sets() == [users()]
    assert ask(features, 0, 5) == [1, None]
    with pytest.raises(tm.Error, match="no feature set 'users'"):
        FeatureStore(project="other").get_feature_set("users")
    with pytest.raises(tm.Error, match="no Delta table"):
        ask(FeatureStore(offline="elsewhere"), 0)


@pytest.mark.parametrize("kind", ["parquet", "delta", "partitioned"])
def test_tables_that_others_wrote(features, kind):
    table = history((1, 0.0009), (2, 20)).rename_columns(["user", "v", "time", "other"])
    if kind == "parquet":
        pq.write_table(table, "theirs")
    for row in range(2 * (kind != "parquet")):
        by = ["user"] if kind == "partitioned" else None
        write_deltalake("theirs", table.slice(row, 1), mode="append", partition_by=by)
    features.apply(users("10 s", table=ExternalTable("theirs", "time")))
    # The first file's statistics end before its row.
    assert ask(features, 10.0009, 10.001, 20) == [1, None, 2]
    features.apply(users(table=ExternalTable("theirs", "time", "typo"), online=False))
    with pytest.raises(tm.Error, match="typo"):
        ask(features, 20)


def test_only_the_files_that_matter_are_read(features):
    features.apply(users("10 s"))
    for time in (0, 100, 200):
        features.ingest("users", history((time, time)))
    for file in Path(features.table_url("users")).glob("*.parquet"):
        if pq.read_table(file)["v"][0].as_py() != 100:
            file.write_bytes(b"PAR1\x15 damaged")
    assert ask(features, 105) == [100]
    with pytest.raises(tm.Error, match="parquet"):
        ask(features, 5)


def test_writers_at_once_lose_nothing(features):
    features.apply(users())
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: features.ingest("users", history((n, n))), range(24)))
    assert features.compact("users")["users"]["files_after"] == 1
    assert ask(features, *range(24)) == [*range(24)]
    assert DeltaTable(features.table_url("users")).count() == 24


def test_format_1_opens(root):
    folder = root / "tests" / "formats" / "features-1"
    features = FeatureStore(folder, offline=folder / "features" / "offline")
    assert features.list_feature_sets() == [users(dt.timedelta(days=1))]
    assert ask(features, 20, 30) == [1, 2]
    assert features.dead_letters()["error_message"].to_pylist() == ["event_timestamp is missing"]


def test_csv_as_people_save_it(features):
    features.apply(FeatureSet("s", {"id": "string"}, {"x": "double", "city": "string"}))
    lines = ["ID; event_timestamp; X; city", " 1,5 ;2026-01-01 00:00:00 UTC; 1.234,5; Köln", ";;;"]
    Path("rows.csv").write_text("\n".join([*lines, "b;2026-01-01;1.200;"]))
    report = features.ingest("s", "rows.csv")
    assert (report["rows"], report["dead_letters"]) == (1, 1)
    assert "thousands" in report["first_problem"]
    Path("asked.csv").write_text("event_timestamp;id\n2026-01-02; 1,5\n;\n")
    found = features.get_historical_features("asked.csv", "s:*").to_arrow()
    assert found.select(["x", "city"]).to_pylist() == [{"x": 1234.5, "city": "Köln"}]
    with pytest.raises(tm.Error, match="no column 'x'"):
        features.ingest("s", pa.table({"id": ["a"], "xx": [1], "event_timestamp": [at(0)]}))
