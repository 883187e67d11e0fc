import base64
import contextlib
import datetime as dt
import http.client
import itertools
import json
import random
import resource
import signal
import subprocess
import threading
import urllib.parse
from collections import Counter

import predictionio
import pytest
import sqlalchemy as sa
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
    write_engine,
    write_lines,
)
from servers import eventually


class Api:
    def __init__(self, server, key):
        self.server, self.key = server, key

    def __call__(self, path="/events.json", body=None, method=None, connection=None, **query):
        text = urllib.parse.urlencode({"accessKey": self.key} | query)
        return self.server.call(f"{path}?{text}", body, method=method, connection=connection)

    def batch(self, events, **options):
        return self("/batch/events.json", events, **options)

    def ids(self, **query):
        status, found = self(**query)
        assert status in (200, 404), found
        return [each["eventId"] for each in found] if status == 200 else []


@pytest.fixture
def api(store, serve):
    return Api(serve(under=["events"]), store.key)


def test_the_predictionio_sdk(api):
    client = predictionio.EventClient(api.key, api.server.url, channel="web")
    try:
        assert client.get_status() == {"status": "alive"}
        when = dt.datetime(2004, 12, 13, 21, 39, 45, 618_999, dt.timezone(dt.timedelta(hours=-7)))
        made = client.create_event("rate", "user", "u 1+é", "item", "i1", {"stars": 4}, when)
        first = made.json_body["eventId"]
        second = client.set_user("u 1+é", {"age": 3}).json_body["eventId"]
        client.unset_user("u2", {"age": None})
        client.delete_item("i1")
        found = client.get_event(first)
        assert dt.datetime.fromisoformat(found.pop("creationTime")) > NOW - dt.timedelta(days=999)
        assert found == {
            "eventId": first,
            "event": "rate",
            "entityType": "user",
            "entityId": "u 1+é",
            "targetEntityType": "item",
            "targetEntityId": "i1",
            "properties": {"stars": 4},
            "eventTime": "2004-12-13T21:39:45.618-07:00",
        }
        listed = client.get_events(entityType="user", entityId="u 1+é", reversed=True)
        assert [each["eventId"] for each in listed] == [second, first]
        assert json.loads(client.delete_event(first)) == {"message": "Found"}
        with pytest.raises(predictionio.NotFoundError):
            client.get_event(first)
        with pytest.raises(predictionio.NotCreatedError):
            client.create_event("$nothing", "user", "u1")
    finally:
        client.close()
    assert api() == (404, {"message": "Not Found"})


def test_a_batch_answers_for_each_event(api, store):
    own = event("view") | {"eventId": "a/b?.json", "creationTime": day(-999)}
    status, answers = api.batch([own, event("view", ""), 7, own, [own], event("buy")])
    assert status == 200
    assert [each["status"] for each in answers] == [201, 400, 400, 201, 400, 201]
    assert "entityId" in answers[1]["message"]
    assert api(body=own) == (201, {"eventId": "a/b?.json"})
    assert api("/events/a%2Fb%3F.json.json")[1]["creationTime"] != day(-999)
    assert api.batch([event("view")] * 51)[0] == 400
    for body in ("", "{", "[]", '{"event": "a"} {}', b"\xff", "[" * 100_000):
        status, answer = api(body=body, method="POST")
        assert (status, bool(answer["message"])) == (400, True)
    assert len(exported(store)) == 2
    whole = api("/stats.json")[1]["longLive"]
    assert whole["statusCode"] == [{"key": 201, "value": 4}, {"key": 400, "value": 10}]
    assert {"key": {"entityType": "user", "event": "view"}, "value": 3} in whole["basic"]
    assert api.server.metric("tidemill_events_total", status="201") == 4


def test_queries_agree_with_a_plain_filter(api):
    history = random_history(3, 1500, entities=9)
    for start in range(0, len(history), 30):
        api.batch(history[start : start + 30])
    draw = random.Random(1)
    choices = {
        "entityType": "user",
        "entityId": "u4",
        "event": "view",
        "targetEntityType": "item",
        "targetEntityId": "i1",
        "startTime": day(-4),
        "untilTime": day(0),
        "reversed": "True",
    }
    for _ in range(60):
        query = {name: value for name, value in choices.items() if draw.random() < 0.35}
        query |= draw.choice([{}, {"limit": -1}, {"limit": 3}, {"limit": 0}])
        fitting = [
            each
            for each in history
            if all(each.get(name) == query[name] for name in list(choices)[:5] if name in query)
            and query.get("startTime", "") <= each["eventTime"] < query.get("untilTime", "9")
        ]
        ordered = sorted(fitting, key=lambda each: each["eventTime"])
        ordered = ordered[:: -1 if "reversed" in query else 1]
        limit = None if query.get("limit") == -1 else query.get("limit", 20)
        assert api.ids(**query) == [each["eventId"] for each in ordered[:limit]], query
    plus = f"/events.json?accessKey={api.key}&limit=1&startTime=2026-06-15T14:00:00+02:00"
    assert api.server.call(plus)[1][0]["eventTime"] == day(0)
    for wrong in ({"limit": "x"}, {"limit": -2}, {"reversed": "2"}, {"startTime": "today"}):
        status, answer = api(**wrong)
        assert status == 400
        assert next(iter(wrong)) in answer["message"]


def test_a_key_reaches_only_its_own_app_and_events(api, store):
    mine = api(body=event("buy") | {"eventId": "same"})[1]["eventId"]
    other = Api(api.server, store.new_app("other"))
    assert other()[0] == other(f"/events/{mine}.json")[0] == 404
    assert other(f"/events/{mine}.json", method="DELETE")[0] == 404
    assert other("/stats.json")[1]["longLive"]["basic"] == []
    assert other(body=event("view") | {"eventId": "same"})[0] == 201
    assert [each["event"] for each in api()[1] + other()[1]] == ["buy", "view"]

    limited = Api(api.server, store.new_key("shop", events=["view"]))
    assert limited(body=event("buy"))[0] == 403
    assert [each["status"] for each in limited.batch([event("buy"), event("view")])[1]] == [
        403,
        201,
    ]
    assert limited(f"/events/{mine}.json", method="DELETE")[0] == limited(event="buy")[0] == 403
    assert [each["event"] for each in limited()[1]] == ["view"]

    basic = {"Authorization": "Basic " + base64.b64encode(f"{api.key}:".encode()).decode()}
    assert api.server.call("/events.json", event("view"), basic)[0] == 201
    assert api(body=event("view"), channel="no spaces")[0] == 400
    store.delete_key("shop", store.apps()[1]["keys"][0]["keyId"])
    for body in (None, event("view"), "{"):
        assert api(body=body)[0] == api.server.call("/events.json", body)[0] == 401
    assert api.key not in api.server.log()


def test_a_public_address_needs_no_token_but_hides_its_metrics(sqlite_store, serve):
    api = Api(serve("--host", "0.0.0.0", "--max-batch", 60, under=["events"]), sqlite_store.key)
    assert api.batch([event("view")] * 60)[0] == 200
    assert api.server.call("/metrics")[0] == 401


def test_the_server_cleans_on_a_schedule(store, serve):
    schedule = ["--clean", write_engine(EVERYTHING), "--clean-every", "1s"]
    api = Api(serve(*schedule, under=["events"]), store.key)
    api(body=event("view", days=-9999), channel="web")
    eventually(lambda: api(channel="web")[0] == 404)
    assert eventually(lambda: api.server.metric("tidemill_cleans_total", result="done"))


@contextlib.contextmanager
def load(api, make_batch, clients=4):
    """Gives the events that were acknowledged, with their ids. Clients ride out failures."""
    acknowledged, stop, numbers = [], threading.Event(), itertools.count()

    def send():
        while not stop.is_set():
            with (
                contextlib.suppress(OSError, http.client.HTTPException),
                api.server.connect() as link,
            ):
                while not stop.is_set():
                    events = make_batch(next(numbers))
                    status, answers = api.batch(events, connection=link)
                    if status == 200:
                        acknowledged.extend(a | b for a, b in zip(events, answers, strict=True))

    threads = [threading.Thread(target=send) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield acknowledged
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def numbered_views(number):
    own = [{}, {"eventId": f"own-{number}"}]
    return [event("view", f"u{number}", 0, f"i{i}") | own[i == 0] for i in range(number % 50 + 1)]


@pytest.mark.slow
def test_kill_9_under_load_loses_no_acknowledged_event(api, store, serve):
    with load(api, numbered_views) as acknowledged:
        for kill in range(12):
            goal = len(acknowledged) + 300 + 97 * kill
            eventually(lambda goal=goal: len(acknowledged) > goal)
            api.server.process.kill()
            api.server.process.wait()
            api.server = serve(under=["events"], port=api.server.port)
    assert api.batch([each for each in acknowledged if "own" in each["eventId"]][:50])[0] == 200
    stored = store.events("shop").to_pylist()
    assert {each["eventId"] for each in acknowledged} <= {each["eventId"] for each in stored}
    assert max(Counter((e["entityId"], e["targetEntityId"]) for e in stored).values()) == 1


@pytest.mark.slow
def test_events_that_arrive_during_cleans_are_kept(api, store):
    history = random_history("busy", 100_000, entities=500)
    store.import_events("shop", write_lines("events.jsonl", history))

    def late(number):
        ties = [e for e in random_history(number, 8, entities=500) if e["event"][0] == "$"]
        return [*ties, event("new", f"u{number}")]

    # One client, so that the order of arrival is known.
    with load(api, late, clients=1) as acknowledged:
        for _ in range(6):
            goal = len(acknowledged) + 100
            eventually(lambda goal=goal: len(acknowledged) > goal)
            store.clean("shop", EVERYTHING, now=NOW)
    assert states(store) == replayed(history + acknowledged)
    assert len(store.events("shop", names="new")) == sum(e["event"] == "new" for e in acknowledged)
    for _ in range(6):
        store.undo("shop")
    sent = [each["eventId"] for each in history + acknowledged]
    assert [each["eventId"] for each in exported(store)] == sent


@large
def test_a_paused_clean_keeps_out_another_and_the_deletion_of_property_events(api, store, cli):
    history = random_history("paused", 400_000, entities=500)
    store.import_events("shop", write_lines("events.jsonl", history))
    first = {kind: next(e for e in history if e["event"] == kind) for kind in ("$set", "view")}
    clean = ["events", "clean", write_engine(EVERYTHING), "--now", day(0)]
    with subprocess.Popen(cli.command(*clean), stdout=subprocess.DEVNULL) as process:
        while store.apps()[0]["events"] == len(history):
            assert process.poll() is None
        process.send_signal(signal.SIGSTOP)
        refusal = cli.error(*clean)
        process.kill()
    assert "another clean" in refusal
    assert api(f"/events/{first['$set']['eventId']}.json", method="DELETE")[0] == 409
    assert api(f"/events/{first['view']['eventId']}.json", method="DELETE")[0] == 200


def test_a_full_disk_gives_503_and_loses_nothing(sqlite_store, serve, cli):
    api = Api(serve(under=["events"]), sqlite_store.key)
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(api.server.process.pid, resource.RLIMIT_FSIZE, (400_000, unlimited))
    acknowledged = []
    for number in range(1000):
        status, answers = api.batch(numbered_views(number))
        if status != 200:
            break
        acknowledged += [each["eventId"] for each in answers]
    assert status == 503
    assert "cannot be stored" in api.server.log()
    assert api.server.call("/health")[1] == {"status": "degraded"}
    assert api.ids(limit=-1) == acknowledged != []
    limit = ["prlimit", "--fsize=400000"]
    cli.error("events", "clean", write_engine({"duration": "1 day"}), "--now", day(9), before=limit)

    resource.prlimit(api.server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    acknowledged += [each["eventId"] for each in api.batch(numbered_views(number))[1]]
    assert [each["eventId"] for each in exported(sqlite_store)] == acknowledged
    assert api.server.call("/health")[1] == {"status": "ok"}


def test_an_event_is_synced_before_it_is_acknowledged(sqlite_store, serve, tmp_path):
    trace = ["strace", "-fD", "-etrace=fsync,fdatasync,pwrite64,sendmsg,sendto", "-otrace"]
    api = Api(serve(under=["events"], before=trace), sqlite_store.key)
    for _ in range(3):
        api(body=event("view"))
    api.server.stop()
    calls = eventually(lambda: (tmp_path / "trace").read_text().split("HTTP/1.1 201")[:3])
    assert [text.rfind("sync(") > text.rfind("pwrite64(") > 0 for text in calls] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
def test_the_server_outlives_its_connections_to_postgresql(api, postgresql):
    assert api(body=event("view"))[0] == 201
    engine = sa.create_engine(postgresql, poolclass=sa.NullPool)
    with engine.connect() as connection:
        ours = "pg_stat_activity WHERE application_name = 'tidemill'"
        ending = sa.text(f"SELECT pg_terminate_backend(pid, 5000) FROM {ours}")
        assert connection.execute(ending).all()
    assert api(body=event("view"))[0] == 201
    assert len(api.ids()) == 2
