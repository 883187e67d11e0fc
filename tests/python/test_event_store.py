import datetime as dt
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tidemill as tm
from event_stores import (
    NOW,
    day,
    event,
    exported,
    random_history,
    replayed,
    states,
    write_lines,
)
from tidemill.events import EventStore

FULL = {
    "eventId": "my/id é",
    "event": "rate",
    "entityType": "user",
    "entityId": "a\x00'; --\"\\ 😀",
    "targetEntityType": "pio_pr",
    "targetEntityId": "007",
    "prId": "p",
    "properties": {"n": 12345678901234567890123, "deep": {"$a": [1.5, None, True, "\n"]}},
    "eventTime": "2004-12-13T21:39:45.618-07:00",
    "creationTime": "2005-01-01T00:00:00.000Z",
}


def test_an_import_comes_back_whole_and_only_once(store, cli):
    events = [FULL, *random_history(1, 5000)]
    write_lines("events.jsonl", [*events, FULL | {"event": "again"}])
    first = cli.json("events", "import", "--app", "shop", "events.jsonl")
    assert (first["imported"], first["already_there"]) == (5001, 1)
    lines = cli("events", "export", "--app", "shop").split("\n")[:-1]
    assert all(json.loads(a).items() >= b.items() for a, b in zip(lines, events, strict=True))
    cli("events", "export", "--app", "shop", "--out", "again.jsonl.zst")
    assert store.import_events("shop", "again.jsonl.zst")["imported"] == 0
    store.import_events("shop", "again.jsonl.zst", channel="copy")
    assert exported(store, channel="copy") == exported(store)
    assert store.apps()[0]["channels"] == [{"name": "copy", "events": 5001}]


def test_a_bad_line_is_named_and_nothing_is_imported(store, cli):
    events = [event("view", f"u{n}") for n in range(30_000)]
    events[24_999] = events[29_000] = event("view", "")
    write_lines("good.jsonl", events[:5])
    write_lines("bad.jsonl", events)
    message = cli.error("events", "import", "--app", "shop", "good.jsonl", "bad.jsonl")
    assert "bad.jsonl, line 25000: entityId is required" in message
    assert exported(store) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"event": None}, "event is required"),
        ({"entityType": ""}, "entityType is required"),
        ({"entityId": ["u"]}, "entityId must be a string"),
        ({"targetEntityId": "i"}, "must be given together"),
        ({"targetEntityType": "", "targetEntityId": ""}, "must not be empty"),
        ({"event": "$view"}, "reserved"),
        ({"event": "pio_view"}, "reserved"),
        ({"entityType": "pio_user"}, "reserved"),
        ({"targetEntityType": "$item", "targetEntityId": "i"}, "reserved"),
        ({"event": "$set", "targetEntityType": "item", "targetEntityId": "i"}, "takes no target"),
        ({"event": "$unset"}, "needs a property"),
        ({"properties": {"pio_a": 1}}, "reserved"),
        ({"properties": {"$a": 1}}, "reserved"),
        ({"properties": [1]}, "must be an object"),
        ({"properties": {"a": "\udc00"}}, "no character"),
        ({"properties": {"a": "x" * 2**20}}, "over the limit"),
        ({"properties": {"a": json.loads("[" * 70 + "]" * 70)}}, "nested over the limit"),
        ({"eventTime": "2026-06-15T12:00:00"}, "has no time zone"),
        ({"eventTime": "06/07/2026 12:00"}, "is not ISO 8601"),
        ({"eventTime": 1781524800}, "is not ISO 8601"),
        ({"event": "$set", "propertyTimes": {"set": day(1)}}, "up to the event's own"),
    ],
)
def test_an_invalid_event_names_its_fault(sqlite_store, change, cause):
    write_lines("events.jsonl", [event("view"), event("view") | change])
    with pytest.raises(tm.Error, match=f"line 2: .*{cause}"):
        sqlite_store.import_events("shop", "events.jsonl")


def test_files_as_people_save_them(sqlite_store):
    line = '{ "Event": "view", "ENTITYTYPE": "user", "entityId": 7, "prId": null, "tags": [{}], '
    line += '"eventtime": "2026-06-15 14:00:00+0200" }'
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    Path("parts/part-0").write_bytes(gzip.compress(f"\ufeff\r\n{line}\r\n \r\n{line}".encode()))
    assert sqlite_store.import_events("shop", "parts")["ignored_fields"] == ["tags"]
    found = [(each["entityId"], each["eventTime"]) for each in exported(sqlite_store)]
    assert found == [("7", "2026-06-15T14:00:00.000+02:00")] * 2
    Path("array.json").write_text(json.dumps([event("view")], indent=2))
    with pytest.raises(tm.Error, match="one JSON array"):
        sqlite_store.import_events("shop", "array.json")


def test_properties_now_and_in_the_past(store, cli):
    history = random_history(2, 400, entities=20)
    store.insert("shop", history)
    command = ["events", "properties", "--app", "shop", "--entity-type", "user"]
    assert json.loads(cli(*command)) == cli.json(*command) == replayed(history)
    for days in (-10, -4, -3.5, 0):
        past = [each for each in history if each["eventTime"] <= day(days)]
        assert cli.json(*command, "--at", day(days)) == replayed(past)
    assert states(store, kind="item") == replayed(history, "item")


def test_events_as_tables(store):
    store.insert(
        "shop",
        [
            event("buy", "u1", 2, "i1", price=3, tags=["a"], seen="2026-01-01T01:00:00+01:00"),
            event("view", "u2", 1, "i2"),
            event("buy", "u2", 0, "i2", price=1.5, tags=None, other={"price": "x"}),
            event("buy", "u3", 0, "i3", price=None),
            event("$set", "u1", age=30, city="A"),
        ],
    )
    types = {"price": float, "tags": pa.list_(pa.string()), "seen": pa.timestamp("s", "UTC")}
    table = store.events("shop", names=["buy"], properties=types)
    assert table.select(["entityId", "price", "tags"]).to_pydict() == {
        "entityId": ["u2", "u3", "u1"],
        "price": [1.5, None, 3.0],
        "tags": [None, None, ["a"]],
    }
    assert table["seen"][2].as_py() == dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
    assert table["eventTime"][0].as_py() == NOW
    between = store.events("shop", start=pd.Timestamp(day(1)), until=day(2))
    assert between["event"].to_pylist() == ["view"]
    assert len(store.events("shop", entity_id="u2", target_entity_id="i2")) == 2
    assert store.events("shop", names="none", properties=types).schema == table.schema
    users = store.properties("shop", "user", properties={"age": "int32", "absent": str})
    assert users.to_pylist() == [{"entityId": "u1", "lastUpdated": NOW, "age": 30, "absent": None}]
    with pytest.raises(tm.Error, match=r"price. of the event .* is 1.5, which is no int64"):
        store.events("shop", properties={"price": int})
    with pytest.raises(tm.Error, match="name of another column"):
        store.events("shop", properties={"event": str})


def test_a_stream_is_a_snapshot_that_trains_a_model(store):
    views = [event("view", f"u{n % 50}", 0, f"i{n}", click=n % 2) for n in range(60_000)]
    store.insert("shop", views)
    reader = EventStore().stream("shop", properties={"click": int})
    store.clean("shop", {"duration": "1 day"}, now=day(9))
    batches = list(reader)
    assert len(batches) > 1
    table = pa.Table.from_batches(batches)
    assert table["targetEntityId"].to_pylist() == [f"i{n}" for n in range(60_000)]
    model = tm.train(table.select(["entityId", "click"]), "click", quiet=True)
    assert model.evaluate(table)["auc"] == 1


def test_parquet_export(sqlite_store, cli):
    sqlite_store.import_events("shop", write_lines("events.jsonl", [FULL, event("view")]))
    cli("events", "export", "--app", "shop", "--out", "events.parquet", "--events", "rate")
    (row,) = pq.read_table("events.parquet").to_pylist()
    assert json.loads(row["properties"]) == FULL["properties"]
    assert row["eventTime"] == dt.datetime.fromisoformat(FULL["eventTime"])
    assert row["entityId"] == FULL["entityId"]


def test_an_export_cannot_replace_the_store(sqlite_store, cli):
    Path("link.jsonl").symlink_to(sqlite_store.url)
    for out in (sqlite_store.url, f"{sqlite_store.url}-wal", "link.jsonl"):
        assert "cannot write" in cli.error("events", "export", "--app", "shop", "--out", out)
    assert exported(sqlite_store) == []


def test_apps_channels_and_keys(store, cli):
    made = cli.json("events", "key", "new", "--app", "shop", "--events", "view,buy")
    Path("key").write_text("a-key-from-predictionio\n")
    other = cli.json("events", "app", "new", "it's", "--key-file", "key")
    assert other["accessKey"] == "a-key-from-predictionio"
    assert "already in use" in cli.error("events", "app", "new", "x", "--key-file", "key")
    assert "exists" in cli.error("events", "app", "new", "shop")
    listing = cli("events", "app", "list")
    assert made["keyId"] in listing
    assert made["accessKey"] not in listing
    assert "no key" in cli.error("events", "key", "delete", "--app", "it's", made["keyId"])
    cli("events", "key", "delete", "--app", "shop", made["keyId"])
    assert [len(app["keys"]) for app in store.apps()] == [1, 1]

    store.insert("shop", [event("view")])
    store.insert("shop", [event("buy")], channel="web")
    assert "it has: web" in cli.error("events", "export", "--app", "shop", "--channel", "wbe")
    assert "--force" in cli.error("events", "app", "delete", "shop")
    assert "empty" in cli.error("events", "app", "delete", "shop", "--force", "--channel", "")
    cli("events", "app", "delete", "shop", "--channel", "web", "--force")
    assert store.apps()[1]["events"] == 1
    store.delete_app("shop")
    store.new_app("shop")
    assert exported(store) == []


def test_keys_are_stored_hashed_under_the_home_folder(cli, monkeypatch):
    monkeypatch.delenv("TIDEMILL_EVENT_STORE", raising=False)
    monkeypatch.delenv("TIDEMILL_HOME", raising=False)
    assert "no event store" in cli.error("events", "app", "list")
    assert not Path(".tidemill").exists()
    key = cli.json("events", "app", "new", "shop")["accessKey"]
    stored = b"".join(file.read_bytes() for file in Path(".tidemill/events").iterdir())
    assert b"shop" in stored
    assert key.encode() not in stored
    assert EventStore(".tidemill").apps()[0]["name"] == "shop"


def test_a_password_is_never_shown(cli):
    for url in ("postgresql://u:hunter2@127.0.0.1:1/db", "postgresql://u:hunter2%@[/db"):
        assert "hunter2" not in cli.error("events", "app", "list", "--store", url)


def test_format_1_opens_and_a_later_one_is_refused(root):
    folder = root / "tests" / "formats" / "events-1"
    store = EventStore(url=shutil.copy(folder / "events.db", "events.db"))
    events = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    assert states(store) == replayed(events)
    assert len(exported(store)) < len(events)
    store.undo("shop")
    assert exported(store) == events
    assert store.import_events("shop", folder / "events.jsonl")["imported"] == 0
    with closing(sqlite3.connect("events.db")) as database, database:
        database.execute("UPDATE tidemill_store SET format = 2")
    with pytest.raises(tm.Error, match="format 2"):
        store.apps()
