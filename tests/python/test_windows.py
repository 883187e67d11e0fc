import gzip
import math
import random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tidemill as tm
from event_stores import EVERYTHING, NOW, day, event, write_lines
from feature_stores import TIMES, at
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tidemill import _
from tidemill.features import (
    DerivedSet,
    EventStoreSource,
    FeatureSet,
    FeatureStore,
    PropertySource,
    Window,
    WindowSet,
    label,
)

FIELDS = {"x": "double", "k": "int32", "item": "string"}
# Each aggregate, the column whose values it takes, and the same in plain Python.
AGGREGATES = {
    "n": (tm.n(_), "user", len),
    "count": (_.x.count(), "x", len),
    "sum": (_.x.sum(), "x", math.fsum),
    "whole": ((_.k * 2).sum(), "k", lambda v: 2 * sum(v)),
    "mean": (_.x.mean(), "x", lambda v: math.fsum(v) / len(v) if v else None),
    "rate": ((_.k > 2).mean(), "k", lambda v: sum(k > 2 for k in v) / len(v) if v else None),
    "min": (_.k.min(), "k", lambda v: min(v, default=None)),
    "max": (_.x.max(), "x", lambda v: max(v, default=None)),
    "last": (_.item.last(), "item", lambda v: v[-1] if v else None),
    "tail": (_.item.tail(3), "item", lambda v: v[-3:]),
}


def windows_of(lengths):
    return {
        f"{name}_{length}{'_odd' * odd}": (name, length, odd)
        for name in AGGREGATES
        for length in lengths
        for odd in (False, True)
    }


def oracle(events, windows, user, now, as_known=True):
    own = [e for e in events if e["user"] == user and (e["created"] <= now or not as_known)]
    own.sort(key=lambda e: (e["time"], e["created"]))
    answers = {}
    for feature, (name, length, odd) in windows.items():
        seen = [e for e in own if now - (length or math.inf) <= e["time"] < now]
        _, column, function = AGGREGATES[name]
        values = [e[column] for e in seen if not odd or (e["k"] or 0) % 2]
        answers[feature] = function([each for each in values if each is not None])
    return answers


def table_of(events):
    types = {"user": pa.int64(), "x": pa.float64(), "k": pa.int32(), "item": pa.string()}
    columns = {name: pa.array([e[name] for e in events], kind) for name, kind in types.items()}
    times = {"event_timestamp": "time", "created_timestamp": "created"}
    return pa.table(
        columns | {k: pa.array([at(e[v]) for e in events], TIMES) for k, v in times.items()}
    )


@pytest.mark.parametrize(
    ("seed", "lengths"), [*enumerate([(0, 40), (0,), (30, 150), (0, 10, 300)])]
)
def test_a_shuffled_stream_agrees_online_offline_and_with_a_plain_loop(online, seed, lengths):
    draw, windows = random.Random(seed), windows_of(lengths)
    features = {
        feature: Window(
            AGGREGATES[name][0], f"{length} s" if length else None, _.k % 2 == 1 if odd else None
        )
        for feature, (name, length, odd) in windows.items()
    }
    online.apply(WindowSet("w", {"user": "int64"}, FIELDS, features))
    events, asked, served = [], [], []
    for moment in range(0, 1000, 100):
        fresh = [
            {
                "user": draw.randrange(4 if moment < 300 else 2),
                "time": moment + 10 * draw.choice([0, -1, -2, -3, -15, -60, 2, 25]),
                "created": moment,
                "x": draw.choice([None, 1e17, -1e17, draw.random(), draw.random()]),
                "k": draw.choice([None, *range(6)]),
                "item": draw.choice([None, *"abcdefg"]),
            }
            for _ in range(12)
        ]
        events += fresh
        online.ingest("w", table_of(fresh))
        if moment == 600:
            online.materialize()
        for now in (moment, moment + 10 * draw.randrange(1, 10)):
            asked += [(user, now) for user in range(5)]
            answer = online.get_online_features("w:*", {"user": [*range(5)]}, at=at(now))
            served += answer.to_arrow().drop_columns("user").to_pylist()
    assert served == [oracle(events, windows, *each) for each in asked]
    draw.shuffle(asked)
    rows = pa.table({"user": [u for u, _ in asked], "event_timestamp": [at(t) for _, t in asked]})
    for as_known in (True, False):
        offline = online.get_historical_features(rows, "w:*", as_known=as_known)
        expected = [oracle(events, windows, *each, as_known) for each in asked]
        assert offline.to_arrow().select([*windows]).to_pylist() == expected
        assert (offline.report["w"]["hidden"] > 0) == as_known


def test_a_busy_entitys_answer_follows_the_clock_and_its_events(online):
    draw, windows = random.Random(5), windows_of((0, 200))
    windows = {feature: parts for feature, parts in windows.items() if not parts[2]}
    features = {
        feature: Window(AGGREGATES[name][0], f"{length} s" if length else None)
        for feature, (name, length, _) in windows.items()
    }
    online.apply(WindowSet("w", {"user": "int64"}, FIELDS, features))
    events = []
    for moment in (0, 20):
        fresh = [
            {"user": draw.randrange(2), "time": 10 * draw.randrange(-20, 8), "created": moment}
            | {"x": draw.random(), "k": draw.randrange(99), "item": draw.choice("abcdefg")}
            for _ in range(600)
        ]
        events += fresh
        online.ingest("w", table_of(fresh))
        for now in (moment + later for later in (0, 1, 2, 9, 10, 11, 3, 45, 46, 500, 501, 21)):
            for wanted in (windows, {"n_200": windows["n_200"]}, {"max_0": windows["max_0"]}):
                names = [f"w:{name}" for name in wanted]
                answer = online.get_online_features(names, {"user": [0, 1]}, at=at(now))
                expected = [oracle(events, wanted, user, now) for user in (0, 1)]
                assert answer.to_arrow().drop_columns("user").to_pylist() == expected


@pytest.mark.slow
def test_spilled_windows_agree_with_duckdb(features):
    draw, count = np.random.default_rng(1), 400_000
    times = pd.to_datetime(draw.integers(0, 10**5, count), unit="s", utc=True)
    events = pd.DataFrame({"user": draw.zipf(1.3, count) % 5000, "event_timestamp": times})
    events["k"] = draw.integers(0, 100, count)
    windows = {"total": Window(_.k.sum(), "1 h"), "top": Window(_.k.max(), "1 h")}
    features.apply(WindowSet("w", {"user": "int64"}, {"k": "int64"}, windows, online=False))
    features.ingest("w", events)
    ours = features.get_historical_features(events, "w:*", max_memory="100MB").to_pandas()
    theirs = duckdb.sql(
        """SELECT coalesce(sum(k) OVER w, 0) total, coalesce(max(k) OVER w, -1) top
        FROM (SELECT *, row_number() OVER () place FROM events) WINDOW w AS (PARTITION BY user ORDER
        BY epoch(event_timestamp) RANGE BETWEEN 3600 PRECEDING AND 1 PRECEDING) ORDER BY place"""
    ).df()
    assert (ours.total == theirs.total).all()
    assert (ours.top.fillna(-1) == theirs.top).all()


@pytest.mark.parametrize(
    ("window", "problem"),
    [
        (Window(_.x.median()), "ends in one of"),
        (Window(_.item.sum()), "sum cannot take string"),
        (Window(_.y.sum()), "no column 'y'"),
        (Window((_.x - _.x.mean()).sum()), "only row-wise"),
        (Window(_.item.tail()), "whole number"),
        (Window(_.x.sum(), "0 s"), "over must be"),
        (Window(_.x.sum(), where=_.k), "true or false"),
    ],
)
def test_a_window_at_fault_is_named(window, problem):
    with pytest.raises(tm.Error, match=problem):
        WindowSet("w", {"user": "int64"}, FIELDS, {"bad": window})


def test_an_events_own_fields_cannot_be_asked_for(features):
    features.apply(WindowSet("w", {"user": "int64"}, FIELDS, {"n": Window(tm.n(_), "1 day")}))
    features.apply(features.get_feature_set("w"))
    with pytest.raises(tm.Error, match="no feature 'x'"):
        features.get_online_features("w:x", [{"user": 1}])


def shop_sets():
    seen = {"views": Window(tm.n(_), "10 days"), "items": Window(_.item.tail(2))}
    source = EventStoreSource("shop", "user", "view", columns={"item": "targetEntityId"})
    return [
        WindowSet("seen", {"user": "string"}, {"item": "int64"}, seen, source=source),
        FeatureSet(
            "profile",
            {"user": "string"},
            {"a": "int64", "b": "list<int64>"},
            source=PropertySource("shop", "user"),
        ),
    ]


def random_events(draw, count, first_day):
    events = []
    for number in range(count):
        name = draw.choice(["view", "view", "buy", "$set", "$set", "$set", "$unset", "$delete"])
        arrival = first_day + number / count
        days = round(arrival) - 1 - draw.choice([0, 0, 0, 6])
        values = {"a": draw.randrange(9), "b": [draw.randrange(9)], "c": 1}
        chosen = dict(draw.sample([*values.items()], 2)) if name in ("$set", "$unset") else {}
        target = None if name[0] == "$" else str(draw.randrange(3))
        made = event(name, f"u{draw.randrange(3)}", days, target, **chosen)
        events.append(made | {"creationTime": day(arrival)})
    return events


@pytest.mark.parametrize("seed", range(2))
def test_cleaning_the_event_store_changes_no_training_set(store, features, seed):
    draw = random.Random(seed)
    cleaned, other = FeatureStore(), FeatureStore("other", event_store="other.db")
    twin = tm.events.EventStore(url="other.db")
    twin.new_app("shop")
    for each in (cleaned, other):
        each.apply(shop_sets())
    ids = ["u0", "u1", "u2"]
    times = pd.date_range(day(-20), day(1), freq="12h")
    rows = pd.DataFrame([{"user": user, "event_timestamp": t} for user in ids for t in times])
    for first_day in (-12, -8, -4):
        write_lines("events.jsonl", random_events(draw, 60, first_day))
        for each in (store, twin):
            each.import_events("shop", "events.jsonl")
        assert store.clean("shop", EVERYTHING, now=NOW)["held"] == 60
        for name in ("seen", "profile"):
            assert cleaned.consume(name)["dead_letters"] == 0
        report = store.clean("shop", EVERYTHING, now=NOW)
        assert report["removed"] > 0 == report["held"]
    ours, theirs = (
        each.get_historical_features(rows, ["seen:*", "profile:*"]).to_arrow()
        for each in (cleaned, other)
    )
    assert ours == theirs
    assert max(ours["views"].to_pylist()) > 3
    state = twin.properties("shop", "user", properties={"a": "int64", "b": pa.list_(pa.int64())})
    expected = {row["entityId"]: (row["a"], row["b"]) for row in state.to_pylist()}
    served = cleaned.get_online_features("profile:*", {"user": ids}).to_dict()
    assert [*zip(served["a"], served["b"], strict=True)] == [
        expected.get(u, (None, None)) for u in ids
    ]


def test_a_source_that_chose_nothing_can_be_corrected(sqlite_store, features):
    store = FeatureStore()
    sqlite_store.insert("shop", [event("view")])
    windows = {"n": Window(tm.n(_))}

    def copied(name):
        source = EventStoreSource("shop", "user", name)
        store.apply(WindowSet("w", {"user": "string"}, {}, windows, source=source))
        return store.consume("w")["rows"]

    assert [copied("veiw"), copied("view"), copied("view")] == [0, 1, 0]
    with pytest.raises(tm.Error, match="copied only once"):
        copied("buy")


def test_properties_are_as_they_were_known(sqlite_store, features):
    store = FeatureStore()
    store.apply(shop_sets())
    changes = [
        ("$set", 1, 1, {"a": 1}),
        ("$set", 3, 3, {"b": [5]}),
        ("$set", 2, 4, {"a": 2, "b": [4]}),
    ]
    changes += [("$unset", 5, 5, {"a": None}), ("$delete", 6, 6, {})]
    events = [event(n, days=t, **p) | {"creationTime": day(c)} for n, t, c, p in changes]
    sqlite_store.import_events("shop", write_lines("events.jsonl", events))
    rows = pa.table({"user": ["u1"] * 7, "event_timestamp": [*map(day, range(7))]})
    found = store.get_historical_features(rows, "profile:*").to_arrow()
    assert found["a"].to_pylist() == [None, 1, 1, 1, 2, None, None]
    assert found["b"].to_pylist() == [None, None, None, [5], [5], [5], None]
    sqlite_store.delete_app("shop")
    sqlite_store.new_app("shop")
    with pytest.raises(tm.Error, match="made anew"):
        store.consume("profile")


@pytest.mark.parametrize("seed", range(3))
def test_labels_agree_with_a_plain_loop(seed):
    draw = random.Random(seed)
    shown, clicks = (
        [(draw.choice([None, *range(15)]), draw.randrange(100)) for _ in range(count)]
        for count in (60, 80)
    )
    impressions, outcomes = (
        pa.table({"id": [key for key, _ in rows], "event_timestamp": [at(t) for _, t in rows]})
        for rows in (shown, clicks)
    )
    impressions = impressions.append_column("place", [range(len(shown))])
    periods = [
        label(impressions, outcomes, on="id", window="10 s", start=at(start), until=at(until))
        for start, until in [(-1, 50), (50, 105)]
    ]
    given = [(row["place"], row["label"]) for p in periods for row in p.to_arrow().to_pylist()]
    assert sorted(given) == [
        (place, key is not None and any(k == key and 0 <= c - t <= 10 for k, c in clicks))
        for place, (key, t) in enumerate(shown)
        if t + 10 <= 105
    ]
    assert periods[0].report["waiting"] == sum(t > 40 for _, t in shown)
    causes = [
        max((t for key, t in shown if key == k and k is not None and t <= c), default=None)
        for k, c in clicks
    ]
    timely = [
        (k, t) for (k, c), t in zip(clicks, causes, strict=True) if t is not None and c - t <= 10
    ]
    counts = {
        "orphan_outcomes": causes.count(None),
        "late_outcomes": len(clicks) - causes.count(None) - len(timely),
        "repeated_outcomes": len(timely) - len(set(timely)),
    }
    assert {name: sum(p.report[name] for p in periods) for name in counts} == counts


def test_labels_without_outcomes_and_with_ids_as_text():
    shown = pd.DataFrame({"id": [1, 2], "event_timestamp": at(0)})
    shown.iloc[1:].astype({"id": float}).to_csv("clicks.csv", index=False)
    assert label(shown, "clicks.csv", on="id", window="1 h").to_pandas().label.tolist() == [0, 1]
    assert label(shown, shown.iloc[:0], on="id", window="1 h").report["positives"] == 0


def test_windows_alone_rank_real_ratings_without_a_leak(features, public_data):
    with gzip.open(public_data / "movietweetings" / "ratings.dat.gz", "rt") as file:
        lines = [line.strip().split("::") for line in file]
    ratings = pd.DataFrame(lines, columns=["user", "movie", "rating", "seconds"])
    ratings["rating"] = ratings.rating.astype(int)
    ratings["event_timestamp"] = pd.to_datetime(ratings.seconds.astype(int), unit="s")
    ratings = ratings.sort_values("event_timestamp", kind="stable")
    inputs, derived = [], {}
    for key in ("user", "movie"):
        windows = {f"{key}_n": Window(tm.n(_)), f"{key}_likes": Window((_.rating >= 8).sum())}
        features.apply(WindowSet(key, {key: "string"}, {"rating": "int64"}, windows))
        features.ingest(key, ratings)
        inputs += [f"{key}:{name}" for name in windows]
        derived[f"{key}_rate"] = (_[f"{key}_likes"] + 2.5) / (_[f"{key}_n"] + 5)
        derived[f"{key}_seen"] = np.log1p(_[f"{key}_n"])
    features.apply(DerivedSet("rates", inputs, derived))
    rows = features.get_historical_features(ratings, "rates:*").to_pandas()
    x, y = rows[[*derived]], rows.rating >= 8
    scores = LogisticRegression().fit(x[:80_000], y[:80_000]).predict_proba(x[80_000:])[:, 1]
    print(auc := roc_auc_score(y[80_000:], scores))
    assert 0.775 < auc < 0.795


def test_an_entity_may_be_in_many_rows_of_a_request(features):
    features.apply(
        WindowSet("seen", {"user": "int64"}, {"v": "int64"}, {"all": Window(_.v.tail(2))})
    )
    features.ingest(
        "seen",
        pa.table({"user": [1, 2, 1], "v": [5, 6, 7], "event_timestamp": [*map(at, range(3))]}),
    )
    answer = features.get_online_features(["seen:all"], {"user": [2, 1, 2, None, 1, 3]})
    assert answer.to_dict()["all"] == [[6], [5, 7], [6], [], [5, 7], []]
