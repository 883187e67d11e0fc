"""One suite for every kind of registry, and then what is particular to each."""

import base64
import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
import tidemill as tm
from clicks import make_clicks
from servers import eventually

ROW = {"user": "u1", "item": "001", "price": 2.5}


@pytest.fixture(
    params=["folder", *(pytest.param(k, marks=pytest.mark.slow) for k in ("consul", "s3"))]
)
def registry(request):
    if request.param == "folder":
        return "registry"
    service = request.getfixturevalue(request.param)
    return service.url if request.param == "consul" else f"s3://data/{uuid.uuid4().hex}"


def export(seed, path=None, rows=2000):
    path = path or f"export-{seed}"
    tm.train(make_clicks(rows, seed), "click", model="fm", quiet=True).export(path)
    return path


def live(registry, name="m"):
    return tm.versions(name, registry)["models"][0]["version"]


def test_rollback_returns_and_holds_until_released(registry, cli):
    where = ("--name", "m", "--to", registry)
    assert "has no model 'm'" in cli.error("rollback", *where)
    cli("publish", export(1), "--version", "v1", *where)
    assert "no version before v1" in cli.error("rollback", *where)
    for number in (2, 3):
        cli("publish", export(number), "--version", f"v{number}", *where)
    assert cli.json("rollback", *where)["version"] == "v2"
    for force in ([], ["--force"]):
        assert "held" in cli.error("publish", export(4), "--version", "v4", *where, *force)
    assert "v1" in cli("rollback", *where)
    assert "live, held" in cli("versions", "--to", registry)
    cli("release", *where)
    assert cli.json("publish", "export-4", "--version", "v4", *where)["previous"] == "v1"
    history = tm.versions("m", registry)["models"][0]["history"]
    assert [(each["version"], "rolled_back" in each) for each in history] == [
        ("v1", False),
        ("v2", True),
        ("v3", True),
        ("v4", False),
    ]
    assert tm.rollback("m", registry)["version"] == "v1"


def test_a_late_run_does_not_replace_a_newer_version(registry):
    tm.publish(export(1), "m", "day-10", registry)
    assert not tm.publish("export-1", "m", "day-10", registry)["changed"]
    with pytest.raises(tm.Error, match="day-10 of 'm' is live, and day-9 is not later"):
        tm.publish(export(2), "m", "day-9", registry)
    with pytest.raises(tm.Error, match="live with another export"):
        tm.publish("export-2", "m", "day-10", registry)
    assert live(registry) == "day-10"
    tm.publish("export-2", "m", "day-9", registry, force=True)
    assert live(registry) == "day-9"


def test_of_runs_that_publish_at_once_the_latest_wins(registry, cli):
    if registry.startswith("s3"):
        pytest.skip("an object store takes one publisher at a time")
    paths = {number: export(number) for number in (3, 8, 1, 6, 2, 7, 4, 5)}
    runs = {
        number: subprocess.Popen(
            cli.command("publish", path, "--name", "m", "--version", number, "--to", registry)
        )
        for number, path in paths.items()
    }
    accepted = sorted(str(number) for number, run in runs.items() if run.wait(60) == 0)
    assert [
        each["version"] for each in tm.versions("m", registry)["models"][0]["history"]
    ] == accepted
    assert accepted[-1] == "8"


def test_the_gate_refuses_a_worse_model(registry, cli):
    make_clicks(5000, seed=9).to_csv("held-out.csv", index=False)
    gate = {"gate": "held-out.csv"}
    assert tm.publish(export(1, rows=3000), "m", 1, registry, **gate)["gate"]["live"] is None
    worse = export(2, rows=200)
    for metric in ("log_loss", "auc"):
        with pytest.raises(tm.Error, match=f"the gate refuses it: its {metric}"):
            tm.publish(worse, "m", 2, registry, gate_metric=metric, force=True, **gate)
    assert live(registry) == "1"
    report = tm.publish(export(3, rows=30_000), "m", 3, registry, **gate)["gate"]
    assert (
        report["new"] == tm.load("export-3").evaluate("held-out.csv")["log_loss"] < report["live"]
    )
    where = ("--name", "m", "--version", 4, "--to", registry)
    assert "Gate" in cli("publish", worse, *where, "--gate", "held-out.csv", "--gate-tolerance", 1)


def test_a_server_follows_even_if_one_folder_gets_every_export(registry, serve):
    server = serve("--watch", registry)
    assert (server.call("/health")[0], server.call("/ready")[0]) == (200, 503)
    scores = []
    for number in (1, 2, 3):
        tm.publish(export(number, "export"), "m", number, registry)
        eventually(lambda: server.version("m") == str(number))  # noqa: B023
        scores += server.scores([ROW], "m")
    tm.rollback("m", registry)
    eventually(lambda: server.version("m") == "2")
    assert server.scores([ROW], "m") == [scores[1]] != [scores[2]]


def test_only_a_whole_export_is_published(registry, cli):
    tm.train(make_clicks(500), "click", out="model")
    where = ("--name", "m", "--version", 1, "--to", registry)
    assert "tidemill export" in cli.error("publish", "model", *where)
    (table,) = Path(export(1)).rglob("table-0.bin")
    table.write_bytes(table.read_bytes()[::-1])
    assert "table-0.bin is damaged" in cli.error("publish", "export-1", *where)
    for name in ("../up", "a/b", "", ".hidden", "a?cas=0"):
        with pytest.raises(tm.Error, match="a model's name"):
            tm.publish(export(2), name, 1, registry)
    with pytest.raises(tm.Error, match="a version is"):
        tm.publish("export-2", "m", 'a"\n', registry)
    assert tm.versions(to=registry)["models"] == []


def test_a_folder_holds_its_own_copies_and_only_the_latest(serve, monkeypatch):
    monkeypatch.setenv("TIDEMILL_HOME", "home")
    for number in range(1, 6):
        tm.train(make_clicks(500, number), "click").publish("m", number, keep=3)
    assert len(list(Path("home/registry/m/exports").iterdir())) == 3
    Path("home").rename("moved")
    monkeypatch.setenv("TIDEMILL_HOME", "moved")
    assert [tm.rollback("m")["version"] for _ in range(2)] == ["4", "3"]
    with pytest.raises(tm.Error, match="cannot return to version 2"):
        tm.rollback("m")
    assert serve().version("m") == "3"


@pytest.mark.slow
def test_a_publisher_that_is_killed_leaves_the_old_version_or_the_new(cli):
    tm.publish(export(1), "m", 1, "start")
    outcomes = set()
    for call in range(1, 100):
        shutil.rmtree("registry", ignore_errors=True)
        shutil.copytree("start", "registry")
        kill = ["strace", "-f", "-o/dev/null", f"-einject=fsync:signal=KILL:when={call}"]
        publish = ("publish", export(2), "--name", "m", "--version", 2, "--to", "registry")
        finished = cli.attempt(*publish, before=kill).returncode == 0
        (model,) = tm.versions("m", "registry")["models"]
        outcomes.add((finished, model["version"]))
        assert tm.load(model["path"]).inspect()["keys"] > 0
        cli(*publish)
        if finished:
            break
    assert outcomes == {(False, "1"), (False, "2"), (True, "2")}


def test_a_registry_of_format_1_opens_whole(root, serve):
    shutil.copytree(root / "tests" / "formats" / "registry-1", "registry")
    (model,) = tm.versions(to="registry")["models"]
    assert (model["name"], model["version"], model["held"]) == ("clicks", "2", True)
    assert len(model["history"]) == 3
    assert serve("--watch", "registry").version("clicks") == "2"
    assert tm.rollback("clicks", "registry")["version"] == "1"


@pytest.mark.slow
def test_the_estimator_publishes_as_mindalpha_does(consul, s3, clicks, serve):
    from modules import fit

    model = fit(
        clicks,
        model_export_path=f"s3://data/{consul.prefix}/2027010200/",
        model_version="2027010200",
        experiment_name="clicks",
        consul_host="127.0.0.1",
        consul_port=consul.port,
        consul_endpoint_prefix=consul.prefix,
    )
    model.publish()
    (pair,) = consul.call(f"kv/{consul.prefix}/clicks")
    assert {
        "name": "clicks",
        "service": "clicks-service",
        "path": model.model_export_path,
        "version": "2027010200",
        "util_cmd": "aws s3 cp --recursive",
    }.items() <= json.loads(base64.b64decode(pair["Value"])).items()
    with tm.Client(serve("--watch", consul.url).url) as client:
        served = client.score(clicks[:100], "clicks")["scores"]
    np.testing.assert_allclose(served, model.predict(clicks[:100]), atol=1e-5)


@pytest.mark.slow
def test_an_entry_from_another_program_is_served_and_its_command_is_not_run(consul, serve):
    entry = {"path": f"{Path(export(1)).resolve()}/", "version": 7, "util_cmd": "touch ran"}
    consul.call(f"kv/{consul.prefix}/theirs", entry)
    consul.call(f"kv/{consul.prefix}/setting", "no model")
    consul.call(f"kv/{consul.prefix}-other/near", entry)
    server = serve("--watch", consul.url)
    assert {m["name"]: m["version"] for m in server.started["models"]} == {
        "setting": None,
        "theirs": "7",
    }
    assert not Path("ran").exists()
    with pytest.raises(tm.Error, match="not a model's entry"):
        tm.publish("export-1", "setting", 1, consul.url, force=True)
    tm.publish(export(2), "theirs", 8, consul.url)
    assert tm.rollback("theirs", consul.url)["version"] == "7"


@pytest.mark.slow
def test_consul_tokens_and_tls(consul, cli, monkeypatch):
    publish = ("publish", export(1), "--name", "m", "--version", 1, "--to")
    reader, writer = (consul.token(consul.prefix, policy) for policy in ("read", "write"))
    for token in ("", reader, str(uuid.uuid4())):
        monkeypatch.setenv("CONSUL_HTTP_TOKEN", token)
        message = cli.error(*publish, consul.url)
        assert "CONSUL_HTTP_TOKEN" in message
        assert not token or token not in message
    assert writer not in cli.error(*publish, f"{consul.url}?token={writer}")
    Path("token").write_text(writer + "\n")
    monkeypatch.setenv("CONSUL_HTTP_TOKEN_FILE", "token")
    monkeypatch.setenv("CONSUL_HTTP_SSL", "true")
    secure = f"consul://127.0.0.1:{consul.tls_port}/{consul.prefix}"
    assert "certificate" in cli.error(*publish, secure)
    monkeypatch.setenv("CONSUL_CACERT", str(consul.folder / "authority.pem"))
    cli(*publish, secure)
    assert live(secure) == "1"


@pytest.mark.slow
def test_the_server_outlives_consul(consul, serve, monkeypatch):
    tm.publish(export(1), "m", 1, consul.url)
    reader = consul.token(consul.prefix, "read")
    server = serve("--watch", consul.url, CONSUL_HTTP_TOKEN=reader)
    scores = server.scores([ROW], "m")
    assert server.metric("tidemill_registry_up") == 1
    consul.kill()
    try:
        eventually(lambda: server.metric("tidemill_registry_up") == 0)
        assert server.scores([ROW], "m") == scores
        assert "cannot reach consul://" in server.log()
        status, health = server.call("/health")
        assert (status, health["status"]) == (200, "degraded")
        late = serve("--watch", consul.url)
        assert late.call("/health")[0] == 503
    finally:
        consul.start()
    tm.publish(export(2), "m", 2, consul.url)
    eventually(lambda: server.version("m") == late.version("m") == "2")
    assert server.metric("tidemill_registry_errors_total") > 0
    assert server.call("/health")[1]["status"] == "ok"
    assert reader not in server.log()


@pytest.mark.slow
def test_watching_consul_blocks_instead_of_polling(consul, serve):
    tm.publish(export(1), "m", 1, consul.url)
    server = serve("--watch", consul.url)
    trace = ["timeout", "2", "strace", "-f", "-etrace=connect", "-p", str(server.process.pid)]
    calls = subprocess.run(trace, capture_output=True, text=True, check=False).stderr
    assert "attached" in calls
    assert calls.count("connect(") <= 2


@pytest.mark.parametrize("kind", ["fm", pytest.param("dcn", marks=pytest.mark.slow)])
def test_a_job_that_is_run_again_publishes_the_same_export(kind, clicks):
    tm.train(clicks, "click", model=kind, out="model").publish("m", 1, "registry")
    job = (
        "import tidemill as tm; assert not tm.load('model').publish('m', 1, 'registry')['changed']"
    )
    subprocess.run([sys.executable, "-c", job], check=True)


def test_rollback_can_pass_over_a_version_that_is_gone(cli):
    paths = [tm.publish(export(number), "m", number, "registry")["path"] for number in (1, 2, 3)]
    shutil.rmtree(paths[1])
    where = ("--name", "m", "--to", "registry")
    assert "name an earlier version" in cli.error("rollback", *where)
    assert "no version 3 before 3" in cli.error("rollback", *where, "--version", 3)
    assert cli.json("rollback", *where, "--version", 1)["version"] == "1"
    assert "consul://" in cli.error("versions", "--to", "127.0.0.1:1/models")
    assert "--watch" in cli.error("serve", "registry", "--port", 0)
