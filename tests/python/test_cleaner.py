import itertools
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tidemill as tm
from event_stores import (
    EVERYTHING,
    NOW,
    day,
    event,
    exported,
    large,
    random_history,
    replayed,
    states,
    surviving,
    write_engine,
    write_lines,
)
from tidemill.events import EventSource

WINDOWS = [
    {"removeDuplicates": duplicates, "compressProperties": compress} | duration
    for duplicates, compress, duration in itertools.product(
        [True, "exact", False], [True, False], [{"duration": "4 days"}, {}]
    )
]


def test_the_db_cleaner_sample(store, cli, public_data):
    def events_in(name):
        lines = (public_data / "db-cleaner" / name).read_text().replace("//", "").splitlines()
        for entity, kind, detail, days in (line.split(",") for line in lines if line):
            key, *values = detail.split(":")
            if kind == "$set":
                yield event(kind, entity, int(days), kind="item", **{key: values})
            else:
                yield event(kind, entity, int(days), detail)

    store.new_app("test-app")
    store.insert("test-app", events_in("sample-data.txt"))
    command = ["events", "clean", public_data / "db-cleaner" / "engine.json", "--now", day(0)]
    assert "37 events would become 13" in cli(*command, "--dry-run")
    assert len(exported(store, "test-app")) == 37
    report = cli.json(*command)
    assert (report["expired"], report["repeats"], report["compressed"]) == (13, 3, 12)
    expected = list(events_in("expected-after-cleaning.txt"))
    left = [{k: v for k, v in e.items() if k in expected[0]} for e in exported(store, "test-app")]
    assert len(left) == 13
    assert all(each in left for each in expected)


@pytest.mark.parametrize(
    ("before", "late", "expected"),
    [
        ([event("$set", days=-10, a=1), event("$delete", days=-9)], [], {}),
        (
            [event("$set", days=-3, a=1), event("$delete", days=-2), event("$set", days=-1, b=2)],
            [],
            {"u1": {"b": 2}},
        ),
        ([event("$unset", days=-2, a=0), event("$set", days=-1, b=2)], [], {"u1": {"b": 2}}),
        ([event("$set", a=1), event("$set", "u2", b=2)], [], {"u1": {"a": 1}, "u2": {"b": 2}}),
        (
            [event("$set", days=-5, a=1), event("$set", days=-1, b=2)],
            [event("$set", days=-3, a=9)],
            {"u1": {"a": 9, "b": 2}},
        ),
    ],
)
@pytest.mark.parametrize("window", [EVERYTHING, {"duration": "4 days"}])
def test_the_cases_that_upstream_gets_wrong(store, before, late, expected, window):
    store.insert("shop", before, channel="web")
    store.clean("shop", window, now=NOW)
    store.insert("shop", late, channel="web")
    assert states(store, channel="web") == expected


def check_a_clean(store, app, history, window):
    """`history` has all that the app was ever sent."""
    before = exported(store, app)
    kept, counts = surviving(before, window)
    planned = store.clean(app, window, now=NOW, dry_run=True)
    report = store.clean(app, window, now=NOW)
    assert report == planned | {"dry_run": False}
    assert report.items() >= counts.items()
    after = exported(store, app)
    assert (report["before"], report["after"]) == (len(before), len(after))
    assert {each["eventId"] for each in after if each["event"][0] != "$"} == kept
    for kind in ("user", "item"):
        assert states(store, app, kind) == replayed(history, kind)
    if window["compressProperties"]:
        past = [e for e in after if e["event"][0] == "$" and e["eventTime"] <= day(0)]
        assert len({(each["entityType"], each["entityId"]) for each in past}) == len(past)
    assert store.clean(app, window, now=NOW)["removed"] == 0
    assert exported(store, app) == after
    return before if report["removed"] else None


@pytest.mark.parametrize("first_seed", [0, pytest.param(1000, marks=pytest.mark.long)])
def test_random_histories(store, first_seed):
    seeds = 150 if first_seed and "://" not in store.url else 15
    for seed in range(first_seed, first_seed + seeds):
        draw, app = random.Random(seed), f"app{seed}"
        store.new_app(app)
        history, undone = [], []
        for part in range(3):
            late = random_history(f"{seed}.{part}", draw.randint(1, 40))
            store.insert(app, late)
            history += late
            undone = [log and log + exported(store, app)[-len(late) :] for log in undone]
            undone.append(check_a_clean(store, app, history, draw.choice(WINDOWS)))

        exported(store, app)
        store.import_events(app, "exported.jsonl", channel="copy")
        late = random_history(f"{seed}.copy", 10)
        store.insert(app, late, channel="copy")
        assert states(store, app, channel="copy") == replayed(history + late)

        for log in filter(None, reversed(undone)):
            store.undo(app)
            assert exported(store, app) == log
        assert [each["eventId"] for each in exported(store, app)] == [e["eventId"] for e in history]
        with pytest.raises(tm.Error, match="no clean to undo"):
            store.undo(app)


@pytest.mark.slow
def test_events_that_are_sent_again_change_no_state(sqlite_store):
    for seed in range(25):
        draw, channel, history = random.Random(seed), f"c{seed}", []
        for part in range(4):
            late = random_history(f'{seed}"{part}', 25, entities=2)
            again = draw.sample(history, len(history) // 2)
            sqlite_store.insert("shop", late + again, channel=channel)
            history += late
            assert states(sqlite_store, channel=channel) == replayed(history)
            sqlite_store.clean("shop", EVERYTHING, now=NOW)
        sqlite_store.delete_app("shop", channel=channel)


@large
def test_a_history_of_many_steps_and_parts(store):
    history = random_history("large", 250_000, entities=20_000)
    store.import_events("shop", write_lines("events.jsonl", history))
    before = check_a_clean(store, "shop", history, EVERYTHING)
    store.undo("shop")
    assert exported(store) == before


def test_the_past_is_refused_once_compressed(store, cli):
    store.insert("shop", [event("$set", days=-9, a=1), event("$set", days=-2, a=2)])
    store.insert("shop", [event("view", days=-6)])
    store.clean("shop", {"duration": "4 days"}, now=NOW)
    assert states(store, at=day(-8)) == {"u1": {"a": 1}}
    assert store.apps()[0]["wholeFrom"] == day(-6).replace(".000", ".001")
    store.clean("shop", EVERYTHING, now=NOW)
    command = ["events", "properties", "--app", "shop", "--entity-type", "user", "--at"]
    assert f"whole only from {day(-2)}" in cli.error(*command, day(-8))
    assert cli.json(*command, day(-2)) == {"u1": {"a": 2}}
    assert "restored 2 events" in cli("events", "undo", "--app", "shop")
    assert states(store, at=day(-8)) == {"u1": {"a": 1}}


def test_archives_last_seven_days(store):
    window = {"duration": "1 day"}
    for age, can_undo in [(6.9, True), (7, False)]:
        store.insert("shop", [event("view", days=-2)])
        store.clean("shop", window, now=NOW)
        store.clean("shop", window, now=day(age))
        if can_undo:
            assert store.undo("shop")["restored"] == 1
    store.insert("shop", [event("view", days=-2)])
    store.clean("shop", window, now=NOW, keep_archive="0 days")
    with pytest.raises(tm.Error, match="no clean to undo"):
        store.undo("shop")
    assert store.apps()[0]["wholeFrom"] > day(-2)


def test_a_longer_keep_outlasts_later_cleans(store):
    for days, keep in [(0, "90 days"), (10, None), (20, None)]:
        store.insert("shop", [event("view", days=-9)])
        store.clean("shop", {"duration": "1 day"}, now=day(days), keep_archive=keep)
    assert len(store.apps()[0]["cleans"]) == 3
    store.clean("shop", {"duration": "1 day"}, now=day(21), keep_archive="5 days")
    assert len(store.apps()[0]["cleans"]) == 1


def test_sources_that_read_at_once_take_turns(store):
    store.insert("shop", random_history("turns", 20_000))
    source = EventSource("shop", event_window={"removeDuplicates": True})
    with ThreadPoolExecutor(4) as threads:
        tables = list(threads.map(lambda _: source.events(), range(4)))
    assert tables == [store.events("shop")] * 4


def test_a_given_time_does_not_age_the_archive_of_a_real_one(sqlite_store):
    sqlite_store.insert("shop", [event("view", days=-5000)])
    sqlite_store.clean("shop", {"duration": "1 day"})
    sqlite_store.clean("shop", {"duration": "1 day"}, now="2999-01-01")
    assert sqlite_store.undo("shop")["restored"] == 1


def test_undo_does_not_double_an_event_that_was_sent_again(store):
    old = event("view", days=-9) | {"eventId": "once"}
    store.insert("shop", [old, event("buy", days=-9)])
    store.clean("shop", EVERYTHING, now=NOW)
    store.insert("shop", [old])
    store.undo("shop")
    assert [each["event"] for each in exported(store)] == ["buy", "view"]


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ({"duration": "4"}, "duration must be a duration"),
        ({"duration": 4}, "duration must be a duration"),
        ({"duraton": "4 days"}, "not 'duraton'"),
        ({"removeDuplicates": "yes"}, 'true, false or "exact"'),
        ("4 days", "must be an object"),
    ],
)
def test_a_wrong_window_names_its_fault(sqlite_store, cli, window, cause):
    assert cause in cli.error("events", "clean", write_engine(window))


def test_no_window_changes_nothing(sqlite_store, cli):
    sqlite_store.insert("shop", [event("view", days=-9999)] * 2)
    assert cli.json("events", "clean", write_engine(None))["after"] == 2
    assert "the store has: shop" in cli.error("events", "clean", write_engine(EVERYTHING, "shp"))


def test_a_source_cleans_before_it_reads(store):
    fresh = {"event": "view", "entityType": "user", "entityId": "u2"}
    store.insert("shop", [event("view", days=-9999), fresh, fresh, fresh | {"event": "buy"}])
    assert len(EventSource("shop").events()) == 4
    params = {"appName": "shop", "eventNames": ["view"], "eventWindow": EVERYTHING}
    Path("engine.json").write_text(json.dumps({"datasource": {"params": params}}))
    source = EventSource.from_engine("engine.json")
    assert source.events()["entityId"].to_pylist() == ["u2"]
    assert source.cleaned["removed"] == 2
    assert len(exported(store)) == 2


@pytest.mark.slow
def test_the_size_levels_off(sqlite_store):
    draw, sizes = random.Random(1), []
    for today in range(30):
        moments = sorted(today + draw.random() for _ in range(20_000))
        events = [
            event("$set", f"u{draw.randrange(500)}", days, score=draw.random())
            if draw.random() < 0.1
            else event("view", f"u{draw.randrange(500)}", days, f"i{draw.randrange(10**6)}")
            for days in moments
        ]
        sqlite_store.insert("shop", events)
        sqlite_store.clean("shop", EVERYTHING, now=day(today + 1))
        sizes.append(sum(file.stat().st_size for file in Path(sqlite_store.url).parent.iterdir()))
    assert sizes[14] > 2 * sizes[3]
    assert sizes[29] < 1.05 * sizes[14]


@large
def test_kill_9_at_many_points_of_a_clean_and_an_undo(store, cli):
    history = random_history("killed", 300_000, entities=3000)
    store.import_events("shop", write_lines("events.jsonl", history))
    whole, expected = store.events("shop"), replayed(history)
    clean = ["events", "clean", write_engine(EVERYTHING), "--now", day(0)]
    undo = ["events", "undo", "--app", "shop"]
    cleaned = cli.json(*clean)["after"]
    cli(*undo)

    def run_and_kill(arguments, progress):
        """Kills it once the count of events has come that far from where it was to its goal."""
        start = store.apps()[0]["events"]
        goal = cleaned if arguments is clean else len(history)
        with subprocess.Popen(cli.command(*arguments), stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                if abs(store.apps()[0]["events"] - start) > progress * abs(goal - start):
                    process.kill()
        # PostgreSQL needs a moment to see that the holder of the lock is gone.
        time.sleep(0.1)
        assert states(store) == expected
        assert len(store.events("shop")["eventId"].unique()) == store.apps()[0]["events"]
        return cleaned < store.apps()[0]["events"] < len(history)

    cut_short = 0
    for tenths in range(10):
        cut_short += run_and_kill(clean, tenths / 10)
        if tenths % 2 and store.apps()[0]["events"] != cleaned:
            assert cli.json(*clean)["after"] == cleaned
        cut_short += run_and_kill(undo, (9 - tenths) / 10)
        cli.attempt(*undo)
        assert store.events("shop") == whole
    assert cut_short >= 5
