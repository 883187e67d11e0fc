"""Event stores for the tests, and what the contract says of events, written the plain way."""

import datetime as dt
import json
import random
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa
from tidemill.events import EventStore

NOW = dt.datetime(2026, 6, 15, 12, tzinfo=dt.UTC)
EVERYTHING = {"duration": "4 days", "removeDuplicates": True, "compressProperties": True}


def _open(monkeypatch, url):
    monkeypatch.delenv("TIDEMILL_HOME", raising=False)
    monkeypatch.setenv("TIDEMILL_EVENT_STORE", url)
    opened = EventStore()
    opened.url = url
    opened.key = opened.new_app("shop")
    return opened


@pytest.fixture
def sqlite_store(monkeypatch, tmp_path):
    """It has the app `shop`, with a `key`. The environment points to it."""
    return _open(monkeypatch, str(tmp_path / "store" / "events.db"))


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def store(request, monkeypatch):
    """The same, in each database."""
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite_store")
    server, name = request.getfixturevalue("postgresql"), f"events_{uuid.uuid4().hex}"
    engine = sa.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.execute(sa.text(f"CREATE DATABASE {name}"))
    return _open(monkeypatch, f"{server.replace('+psycopg', '').rpartition('/')[0]}/{name}")


# For tests of many events, which take a minute in each database.
large = pytest.mark.parametrize(
    "store",
    [
        pytest.param("sqlite", marks=pytest.mark.slow),
        pytest.param("postgresql", marks=pytest.mark.long),
    ],
    indirect=True,
)


def day(days):
    return (NOW + dt.timedelta(days=days)).isoformat(timespec="milliseconds")[:-6] + "Z"


def event(name, entity="u1", days=0, target=None, kind="user", **properties):
    made = {"event": name, "entityType": kind, "entityId": entity, "eventTime": day(days)}
    aimed = {"targetEntityType": "item", "targetEntityId": target} if target else {}
    return made | aimed | {"properties": properties}


def write_lines(path, events):
    Path(path).write_text("".join(json.dumps(each) + "\n" for each in events))
    return path


def write_engine(window, app="shop", path="engine.json"):
    params = {"appName": app} | ({} if window is None else {"eventWindow": window})
    Path(path).write_text(json.dumps({"id": "default", "datasource": {"params": params}}))
    return path


def exported(store, app="shop", **options):
    store.export_events(app, "exported.jsonl", quiet=True, **options)
    return [json.loads(line) for line in Path("exported.jsonl").read_bytes().splitlines()]


def states(store, app="shop", kind="user", **options):
    rows = store.properties(app, kind, **options).to_pylist()
    return {row["entityId"]: json.loads(row["properties"]) for row in rows}


def replayed(events, kind="user"):
    entities = {}
    for each in sorted(events, key=lambda each: each["eventTime"]):
        entity = each["entityId"]
        if each["entityType"] != kind:
            continue
        if each["event"] == "$set":
            entities.setdefault(entity, {}).update(each["properties"])
        elif each["event"] == "$unset":
            for key in each["properties"]:
                entities.get(entity, {}).pop(key, None)
        elif each["event"] == "$delete":
            entities.pop(entity, None)
    return entities


def content(each, *also):
    ignored = {"eventTime", "creationTime", "eventId"} - set(also)
    return json.dumps({k: v for k, v in each.items() if k not in ignored}, sort_keys=True)


def surviving(events, window):
    """The ids of the named events that a clean at NOW keeps, and the counts of the others."""
    named = [each for each in events if not each["event"].startswith("$")]
    recent = [e for e in named if "duration" not in window or e["eventTime"] > day(-4)]
    in_time = sorted(recent, key=lambda each: each["eventTime"])
    mode = window.get("removeDuplicates", False)
    distinct = list({content(e, "eventTime"): e for e in in_time}.values()) if mode else recent
    kept = list({content(e): e for e in in_time}.values()) if mode is True else distinct
    counts = {
        "expired": len(named) - len(recent),
        "exact_copies": len(recent) - len(distinct),
        "repeats": len(distinct) - len(kept),
    }
    return {each["eventId"] for each in kept}, counts


def random_history(seed, count, entities=3):
    """With ties, late arrivals, duplicates, and events on the window's edge."""
    draw = random.Random(seed)
    values = [None, 1, 2, "x", [1, {"p": 1, "q": 2}], [1, {"q": 2, "p": 1}], '"},{', {}]
    history = []
    for number in range(count):
        name = draw.choice(["$set", "$set", "$unset", "$delete", "view", "view", "view", "buy"])
        keys = draw.sample("abc", draw.randint(name == "$unset", 2))
        properties = {key: draw.choice(values) for key in keys}
        if name == "view":
            properties = draw.choice([{}, {"a": values[4], "b": 1}, {"b": 1, "a": values[5]}])
        made = event(
            name,
            f"u{draw.randrange(entities)}",
            draw.choice([-9, -5, -4, -3, -2, -1, 0, 0, 1]),
            None if name.startswith("$") else draw.choice([None, "i1"]),
            draw.choice(["user", "user", "user", "item"]),
            **properties,
        )
        history.append(made | {"eventId": f"{seed}-{number}"})
    return history
