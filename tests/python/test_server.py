"""The server under swaps, faults and bad clients."""

import contextlib
import json
import resource
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import numpy as np
import openapi_spec_validator
import pandas as pd
import pytest
import tidemill as tm
from clicks import make_clicks, make_pairs
from feature_stores import users
from servers import eventually

ROW = {"user": "u1", "item": "001", "price": 2.5}
SCORE = "/v1/models/default/score"
RANK = "/v1/models/default/rank"


@pytest.fixture
def model(clicks):
    features = ["user", "item", "price", "user#item"]
    trained = tm.train(clicks, "click", model="fm", combine_schema=features, numeric="price")
    trained.export("export", version="v1")
    return trained


def raw_request(body, path=SCORE, more=""):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n{more}"
    return f"{head}\r\n{body}".encode()


def read_to_end(connection):
    with contextlib.closing(connection.makefile("rb")) as stream:
        return stream.read().decode()


@contextlib.contextmanager
def under_load(server, ask, clients=4):
    """Calls `ask(connection)` over and over, and fails if any call does."""
    stop = threading.Event()

    def run():
        with server.connect() as connection:
            while not stop.is_set():
                ask(connection)

    with ThreadPoolExecutor(clients) as pool:
        runs = [pool.submit(run) for _ in range(clients)]
        try:
            yield
        finally:
            stop.set()
        for each in runs:
            each.result()


def test_answers_are_as_the_description_says(model, serve, features):
    features.apply(users())
    server = serve("export", "--model", "other=export")
    description = server.call("/openapi.json")[1]
    openapi_spec_validator.validate(description)
    calls = [
        ("/v1/models/{name}/score", {"rows": [ROW, {"user": "u2", "typo": 1}]}),
        ("/v1/models/{name}/rank", {"context": ROW, "candidates": [{}, {"item": 5}], "top": 1}),
        (
            "/push",
            {"push_source_name": "users", "df": {"user": [7], "event_timestamp": ["2026-01-01"]}},
        ),
        ("/get-online-features", {"features": ["users:v"], "entities": {"user": [7]}}),
        ("/v1/models", None),
        ("/health", None),
        ("/ready", None),
        ("/metrics", None),
    ]
    assert set(description["paths"]) == {path for path, _ in calls}
    for path, body in calls:
        (operation,) = description["paths"][path].values()
        status, answer = server.call(path.format(name="other"), body)
        parts = [
            (operation["responses"][str(status)], answer),
            (operation.get("requestBody"), body),
        ]
        for part, value in parts[: 2 if body else 1]:
            (content,) = part["content"].values()
            jsonschema.validate(
                value, content["schema"] | {"components": description["components"]}
            )
    answer = server.ask("score", calls[0][1])
    assert (answer["version"], answer["ignored"]) == ("v1", ["typo"])
    assert server.metric("tidemill_rows_total", model="default") == 2
    assert server.metric("tidemill_feature_missing_total", model="default", feature="item") == 1
    assert server.metric("tidemill_feature_unseen_total", model="other", feature="item") == 1
    assert server.metric("tidemill_http_request_seconds_count", route=calls[0][0]) == 2


def test_a_ranking_keeps_ties_in_order_and_stops_at_top(model, serve):
    server = serve("export")
    candidates = [{"item": item} for item in ("x", "001", "y", "002", "z")]
    whole = server.ask("rank", {"context": ROW, "candidates": candidates})["ranking"]
    assert [each["index"] for each in whole if each["index"] % 2 == 0] == [0, 2, 4]
    for top in (1, 3, 99):
        body = {"context": ROW, "candidates": candidates, "top": top}
        assert server.ask("rank", body)["ranking"] == whole[:top]
    assert server.ask("rank", {"candidates": []})["ranking"] == []


BAD_BODIES = [
    (SCORE, "", 400, "not JSON"),
    (SCORE, '{"rows": [{"user": ', 400, "not JSON"),
    (SCORE, '{"rows": []} {}', 400, "more follows"),
    (SCORE, '{"rows": []}\0x', 400, "more follows"),
    (SCORE, b'{"rows": [{"user": "\xff"}]}', 400, "UTF-8"),
    (SCORE, "[]", 400, "must be"),
    (SCORE, "{}", 400, "must be"),
    (SCORE, "null", 400, "must be"),
    (SCORE, {"row": []}, 400, "has 'row'"),
    (SCORE, {"rows": ROW}, 400, "must be"),
    (SCORE, {"rows": [ROW, 5]}, 400, "rows[1] must be an object"),
    (SCORE, {"rows": [ROW, None]}, 400, "rows[1] must be an object"),
    (SCORE, {"rows": [ROW, {"price": "cheap"}]}, 400, "rows[1]: column 'price' is numeric"),
    (SCORE, '{"rows": [{"user": 1, "USER": 2}]}', 400, "appears twice"),
    (SCORE, {"rows": [{"usr": "u1"}]}, 400, "none of the fields usr"),
    (SCORE, '{"rows": [{"user": ' + "[" * 1_000_000, 400, "nests deeper"),
    (SCORE, '{"rows": [' + '{"a":' * 100_000, 400, "nests deeper"),
    (SCORE, "[" * 1_000_000, 400, "must be"),
    (SCORE, {"rows": [{f"f{n}": 1 for n in range(9000)}]}, 400, "fields"),
    (SCORE, {"rows": [{}] * 10_001}, 413, "limit of 10,000 rows"),
    (SCORE, {"rows": [{"user": [1] * 40, "item": [2] * 40}] * 6000}, 413, "values and crosses"),
    (SCORE, " " * (17 << 20), 413, "body is over"),
    (
        RANK,
        {"context": {"user": [1] * 100_000}, "candidates": [{}] * 9000},
        413,
        "values and crosses",
    ),
    (
        RANK,
        {"context": {"user": "u" * 100_000}, "candidates": [ROW, *[{}] * 9000]},
        413,
        "too long",
    ),
    (RANK, {"context": {"price": "cheap"}, "candidates": [{}]}, 400, "context: column 'price'"),
    (RANK, {"context": [], "candidates": []}, 400, "context must be an object"),
    (RANK, {"candidates": [], "top": 0}, 400, "top must be"),
    (RANK, {"candidates": [], "top": "3"}, 400, "top must be"),
    (RANK, {"context": ROW}, 400, "must be"),
    ("/v1/models/nope/score", {"rows": []}, 404, "the server has default"),
    ("/v1/score", {"rows": []}, 404, "nothing at"),
    (SCORE, None, 405, "takes POST"),
]


def test_a_bad_request_gets_its_cause_and_harms_no_other(model, serve):
    server = serve("export")
    expected = server.scores([ROW])

    def ask(connection):
        assert server.ask("score", {"rows": [ROW]}, connection=connection)["scores"] == expected

    with under_load(server, ask):
        for path, body, status, cause in BAD_BODIES:
            result, answer = server.call(path, body)
            assert (result, cause in answer["error"]) == (status, True), (answer, cause)
    assert len(server.scores([ROW] * 10_000)) == 10_000


def test_requests_that_share_a_batch_keep_their_own_answers(model, serve):
    server = serve("export", "--threads", 1)
    rows = [{"user": f"u{n}", "price": "cheap" if n % 5 == 0 else n} for n in range(40)]
    connections = [server.socket() for _ in rows]
    # While the server is stopped, all of them arrive.
    server.scores([ROW])
    server.process.send_signal(signal.SIGSTOP)
    for connection, row in zip(connections, rows, strict=True):
        connection.sendall(raw_request(json.dumps({"rows": [row]}), more="Connection: close\r\n"))
    server.process.send_signal(signal.SIGCONT)
    for connection, row in zip(connections, rows, strict=True):
        with connection:
            answer = json.loads(read_to_end(connection).partition("\r\n\r\n")[2])
        if row["price"] == "cheap":
            assert answer["error"].startswith("rows[0]")
        else:
            assert answer["scores"] == server.scores([row])


def test_the_ways_of_http(model, serve):
    server = serve("export")
    body = json.dumps({"rows": [ROW]})
    close = "Connection: close\r\n"
    chunked = f"POST {SCORE} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n{close}\r\n"
    cases = [
        (raw_request(body) * 3 + raw_request(body, more=close), "200 OK", 4),
        (
            f"{chunked}5\r\n{body[:5]}\r\n{len(body) - 5:x}\r\n{body[5:]}\r\n0\r\n\r\n".encode(),
            "200 OK",
            1,
        ),
        (raw_request(body, more="X-Request-Id: mine\r\n" + close), "mine", 2),
        (raw_request(body, more='X-Request-Id: a"b\r\n' + close), 'a"b', 0),
        (b"HEAD /health?x=1 HTTP/1.0\r\n\r\n", "status", 0),
        (b"\x16\x03\x01 hello\r\n\r\n", "400 Bad Request", 1),
        (raw_request(body, more="Content-Length: 1\r\n"), "400 Bad Request", 1),
        (raw_request(body, more=f"X: {'x' * 100_000}\r\n"), " 431 ", 1),
        (f"{chunked}1;{'x' * 200_000}".encode(), " 431 ", 1),
        (f"{chunked}ffffffff\r\n".encode(), " 413 ", 1),
    ]
    for request, text, times in cases:
        with server.socket() as connection:
            connection.sendall(request)
            answer = read_to_end(connection)
            assert answer.startswith("HTTP/1.1")
            assert answer.count(text) == times, request[:200]
    with server.socket() as connection:
        connection.sendall(raw_request(body, more="Expect: 100-continue\r\n" + close)[: -len(body)])
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body.encode())
        assert "scores" in read_to_end(connection)


@pytest.mark.slow
def test_slow_clients_are_cut_off_and_hold_up_nobody(model, serve):
    server = serve("export", "--threads", 1)
    request = raw_request(json.dumps({"rows": [ROW]}) + " " * 1000)
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(server.socket()) for _ in range(200)]
        deaf = stack.enter_context(server.socket())
        deaf.setblocking(False)
        for sent in range(24):
            for number, connection in enumerate(slow):
                with contextlib.suppress(OSError):
                    connection.sendall(
                        request[: number + 1] if sent == 0 else request[number + sent :][:1]
                    )
            with contextlib.suppress(OSError):
                deaf.send(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 5000)
            assert server.scores([ROW])
            time.sleep(0.5)
        assert server.metric("tidemill_http_requests_total", code="408") == len(slow)
        eventually(lambda: server.metric("tidemill_http_connections") == 1)


def test_idle_connections_cannot_shut_others_out(model, serve):
    server = serve("export", before=["prlimit", "--nofile=200"])
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 600
    with contextlib.ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(server.socket())
        assert server.scores([ROW])
        assert server.metric("tidemill_http_connections") <= 102


def test_large_bodies_cannot_fill_the_memory(model, serve):
    server = serve("export")
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            with contextlib.suppress(OSError):
                stack.enter_context(server.socket()).sendall(raw_request(" " * 15_000_000)[:-1])
        assert server.metric("tidemill_http_requests_total", code="503") >= 20
        assert server.metric("process_resident_memory_bytes") < 450e6
        assert server.scores([ROW])


def test_another_address_needs_a_token(model, serve, cli):
    assert "TIDEMILL_TOKEN" in cli.error("serve", "export", "--host", "0.0.0.0", "--port", 0)
    server = serve("export", TIDEMILL_TOKEN="s3cret")
    assert "Address already in use" in cli.error("serve", "export", "--port", server.port)
    for given in ("", "Bearer", "Bearer s3cre", "Bearer s3crets3cret", "Basic s3cret"):
        for path, body in ((SCORE, {"rows": []}), ("/metrics", None), ("/v1/models", None)):
            assert server.call(path, body, {"Authorization": given})[0] == 401
    assert server.call("/health") == (200, {"status": "ok"})
    with tm.Client(server.url, token="s3cret") as client:
        assert client.score([ROW])["version"] == "v1"
    assert "s3cret" not in server.log()


def test_sigterm_finishes_the_requests_in_flight(model, serve):
    server = serve("export", "--log", "log", "--log-interval", 3600)
    request = raw_request(json.dumps({"rows": [ROW]}))
    with server.socket() as idle, server.socket() as busy:
        busy.sendall(request[:-5])
        server.process.terminate()
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.socket()
        busy.sendall(request[-5:])
        assert "scores" in read_to_end(busy)
    assert server.process.wait(30) == 0
    assert len(pd.read_parquet("log/default")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fm", pytest.param("deepfm", marks=pytest.mark.long)])
def test_a_hundred_swaps_under_load(kind, serve):
    frame = make_pairs(150, 9).drop(columns="click")
    rows = frame.to_dict("records")
    expected = []
    for seed in (0, 1):
        tm.train(make_pairs(100_000, seed), "click", model=kind, factors=32).export(
            f"export-{seed}"
        )
        expected.append(tm.load(f"export-{seed}").predict(frame))
    assert np.median(abs(expected[0] - expected[1])) > 0.01
    tm.publish("export-0", "m", 0, "registry")
    server = serve("--watch", "registry", "--log", "log", "--log-interval", 0.5)
    answered = []

    def ask(connection):
        scored = server.ask("score", {"rows": rows * 4}, "m", connection=connection)
        single = server.ask("score", {"rows": rows[:1]}, "m", connection=connection)
        ranked = server.ask("rank", {"candidates": rows}, "m", connection=connection)
        ranked["scores"] = [
            each["score"] for each in sorted(ranked["ranking"], key=lambda r: r["index"])
        ]
        for answer in (scored, single, ranked):
            right = np.resize(expected[int(answer["version"]) % 2], len(answer["scores"]))
            assert abs(right - answer["scores"]).max() < 1e-5
            answered.append((answer["version"], len(right)))

    memory = []
    with under_load(server, ask):
        for version in range(1, 101):
            tm.publish(f"export-{version % 2}", "m", version, "registry")
            eventually(lambda: server.version("m") == str(version))  # noqa: B023
            memory.append(server.metric("process_resident_memory_bytes"))
    print(len(answered), "answers; MB:", [round(each / 1e6) for each in memory[::5]])
    assert len({version for version, _ in answered}) > 90
    assert server.metric("tidemill_model_loads_total") == 101
    # One export's table is over 3 MB, so keeping old ones would add 200 MB.
    assert np.median(memory[-20:]) < np.median(memory[10:30]) + 30e6
    assert server.stop() == 0
    assert len(pd.read_parquet("log/m")) == sum(count for _, count in answered)


@pytest.mark.parametrize("fault", ["flipped", "half-copied", "missing", "no manifest", "bad entry"])
def test_a_damaged_version_leaves_the_old_one_serving(fault, model, serve):
    tm.publish("export", "m", 1, "registry")
    server = serve("--watch", "registry")
    scores = server.scores([ROW], "m")
    shutil.copytree("registry", "staged")
    folder = Path(tm.train(make_clicks(500, 1), "click").publish("m", 2, "staged")["path"])
    copy = shutil.copytree(folder, Path("registry/m/exports", folder.name))
    (table,) = copy.rglob("table-0.bin")
    entry = Path("staged/m/tidemill-entry.json").read_text()
    if fault in ("flipped", "half-copied"):
        table.write_bytes(
            table.read_bytes()[::-1] if fault == "flipped" else table.read_bytes()[:100]
        )
    elif fault != "bad entry":
        (table if fault == "missing" else copy / "tidemill-model.json").unlink()
    Path("entry").write_text(entry[:50] if fault == "bad entry" else entry)
    Path("entry").rename("registry/m/tidemill-entry.json")

    eventually(lambda: "still serving version 1" in server.log())
    assert (server.version("m"), server.scores([ROW], "m")) == ("1", scores)
    assert server.metric("tidemill_model_stale", model="m") == 1
    assert server.call("/health")[1]["status"] == "degraded"
    if fault != "bad entry":
        assert server.metric("tidemill_model_load_failures_total", model="m") > 0
        assert serve("--watch", "registry").version("m") == "1"

    shutil.copytree(folder, copy, dirs_exist_ok=True)
    Path("staged/m/tidemill-entry.json").rename("registry/m/tidemill-entry.json")
    eventually(lambda: server.version("m") == "2" and server.metric("tidemill_model_stale") == 0)


def test_a_registry_that_vanishes_changes_nothing(model, serve):
    for name in ("a", "b"):
        tm.publish("export", name, to="registry")
    server = serve("--watch", "registry", "--name", "a")
    assert [each["name"] for each in server.started["models"]] == ["a"]
    shutil.rmtree("registry")
    eventually(lambda: server.metric("tidemill_model_stale") == 1)
    assert server.scores([ROW], "a") == pytest.approx(model.predict(pd.DataFrame([ROW])))


def test_the_log_replays_and_trains(serve):
    def renamed(frame):
        return frame.rename(columns={"slot": "score"})

    model = tm.train(renamed(make_clicks(3000)), "click", model="fm")
    model.export("export", version="v1")
    server = serve("export", "--log", "log", "--log-interval", 0.1)
    frame = renamed(make_clicks(300, seed=1))
    with tm.Client(server.url) as client:
        scored = client.score(frame)
        odd = client.score([{"user": ["u1", "=a long id with \udc80"], "item": ["001", "002"]}])
        ranked = client.rank({"user": "u1"}, frame[["item", "price"]][:5], top=2)
    assert server.call(SCORE, {"rows": [ROW, {"price": "cheap"}]})[0] == 400
    eventually(lambda: server.metric("tidemill_log_rows_total") == 306)

    log = pd.read_parquet("log/default")
    assert set(log.model_version) == {"v1"}
    assert (pd.Timestamp.now("UTC") - log.time).abs().max() < pd.Timedelta(minutes=1)
    assert list(log[log.request_id == odd["request_id"]].item) == ["001\001002"]
    log = log[log.request_id != odd["request_id"]]
    np.testing.assert_array_equal(model.predict(log), log.log_score)
    shown = log[log.request_id == ranked["request_id"]].dropna(subset="served_rank")
    assert list(shown.sort_values("served_rank").request_row) == [
        r["index"] for r in ranked["ranking"]
    ]

    labels = frame[["click"]].assign(request_id=scored["request_id"], request_row=frame.index)
    from_log = tm.train(log.merge(labels).drop(columns=["request_id", "request_row"]), "click")
    np.testing.assert_array_equal(from_log.predict(frame), tm.train(frame, "click").predict(frame))


def test_a_log_that_cannot_be_written_holds_up_no_request_and_catches_up(model, serve, cli):
    Path("file").touch()
    assert "file" in cli.error("serve", "export", "--log", "file/log", "--port", 0)
    server = serve("export", "--log", "log", "--log-interval", 0.1)
    Path("log/default").touch()
    server.scores([ROW])
    eventually(lambda: server.metric("tidemill_log_errors_total") > 0)
    assert server.scores([ROW])
    assert server.call("/health")[1]["status"] == "degraded"
    Path("log/default").unlink()
    eventually(lambda: server.metric("tidemill_log_rows_total") == 2)
    assert server.metric("tidemill_log_dropped_rows_total") == 0


def test_the_client_survives_a_closed_connection(model, serve):
    server = serve("export", "--threads", 1, before=["prlimit", "--nofile=40"])
    with tm.Client(server.url) as client, contextlib.ExitStack() as stack:
        first = client.score([ROW])
        for _ in range(30):
            stack.enter_context(server.socket())
        server.scores([ROW])
        second = client.score([ROW])
        assert first["scores"] == second["scores"]
        assert first["request_id"] != second["request_id"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(tm.ServerError, match="cannot reach"):
            tm.Client(f"http://127.0.0.1:{unused.getsockname()[1]}").score([ROW])


@pytest.mark.slow
def test_threads_may_warm_a_large_tower_at_once(serve):
    """With oneDNN's kernel cache, one start in four crashed on AVX-512."""
    ids = np.random.default_rng(0).integers(0, 9, (200, 40))
    rows = pd.DataFrame(ids, columns=[f"c{n}" for n in range(40)]).assign(c0=ids[:, 0] % 2)
    model = tm.train(rows, "c0", model="deepfm", hidden_units=(1024, 512))
    model.export("export")
    for _ in range(15):
        server = serve("export")
        served = server.scores(rows[:150].to_dict("records"))
        np.testing.assert_allclose(served, model.predict(rows[:150]), atol=1e-5)
        assert server.stop() == 0
