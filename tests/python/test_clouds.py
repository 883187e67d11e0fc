"""Azure and Google Cloud Storage on their emulators, beside S3."""

import base64
import http.client
import http.server
import json
import socket
import threading
import urllib.parse
import uuid

import numpy as np
import pytest
import tidemill as tm
from azure.storage import blob
from feature_stores import ask, history, users
from services import find_program, running
from tidemill.features import FeatureStore, read_training_set

from bench.brokers import free_ports

pytestmark = pytest.mark.slow
KEY = base64.b64encode(b"a key for the tests").decode()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    """The account `tests` has the container `data`. The environment points to it."""
    (port,) = free_ports(1)
    command = [
        find_program("azurite-blob", "Azurite (npm, then scripts/install-services.sh)"),
        *("--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence"),
        *("--disableTelemetry", "--skipApiVersionCheck"),
    ]
    endpoint = f"http://127.0.0.1:{port}/tests"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZURITE_ACCOUNTS", f"tests:{KEY}")
        patch.setenv("AZURE_STORAGE_ENDPOINT", endpoint)
        patch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "tests")
        patch.setenv("AZURE_STORAGE_ACCOUNT_KEY", KEY)
        with running(command, tmp_path_factory.mktemp("azure"), lambda: listens(port)):
            key = {"account_name": "tests", "account_key": KEY}
            yield blob.BlobServiceClient(endpoint, key).create_container("data")


class XmlUploads(http.server.BaseHTTPRequestHandler):
    """The emulator lacks the plain PUT that `deltalake` sends, so it gets the JSON API's upload."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        method, path = self.command, self.path
        if method == "PUT" and path.startswith("/data/"):
            query = {"uploadType": "media", "name": urllib.parse.unquote(path[len("/data/") :])}
            if generation := self.headers.get("x-goog-if-generation-match"):
                query["ifGenerationMatch"] = generation
            method, path = "POST", f"/upload/storage/v1/b/data/o?{urllib.parse.urlencode(query)}"
        emulator = http.client.HTTPConnection("127.0.0.1", self.server.emulator)
        emulator.request(method, path, body, dict(self.headers))
        answer = emulator.getresponse()
        content = answer.read()
        self.send_response(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        if method != self.command and answer.status == 200:
            self.send_header("ETag", json.loads(content)["etag"])
        self.end_headers()
        self.wfile.write(content)
        emulator.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def google(tmp_path_factory):
    """It has the bucket `data`. The environment points to it."""
    program = find_program("fake-gcs-server", "fake-gcs-server (Go, scripts/install-services.sh)")
    folder = tmp_path_factory.mktemp("gcs")
    (folder / "seed" / "data").mkdir(parents=True)
    front = http.server.ThreadingHTTPServer(("127.0.0.1", 0), XmlUploads)
    (front.emulator,) = free_ports(1)
    host = f"127.0.0.1:{front.server_port}"
    command = [program, "-scheme=http", "-host=127.0.0.1", f"-port={front.emulator}", "-data=seed"]
    command += ["-backend=memory", f"-public-host={host}", f"-external-url=http://{host}"]
    threading.Thread(target=front.serve_forever, daemon=True).start()
    with (
        pytest.MonkeyPatch.context() as patch,
        running(command, folder, lambda: listens(front.emulator)),
    ):
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://{host}")
        yield
    front.shutdown()


ROOTS = {
    "s3://data": "s3",
    "az://data": "azure",
    "abfss://data@tests.dfs.core.windows.net": "azure",
    "gs://data": "google",
}


@pytest.fixture(params=ROOTS)
def folder(request):
    request.getfixturevalue(ROOTS[request.param])
    return f"{request.param}/{uuid.uuid4().hex}"


def check_offline_store(folder):
    features = FeatureStore("home", offline=folder)
    features.apply(users())
    features.ingest("users", history((1, 0)))
    features.ingest("users", history((2, 5), (3, None)))
    assert features.compact()["users"]["files_after"] == 1
    assert ask(features, 0, 5) == [1, 2]
    assert len(features.dead_letters()) == 1
    assert features.materialize() == {"users": 1}
    assert features.get_online_features(["users:v"], [{"user": 7}]).to_dict()["v"] == [2]
    asked = history((0, 6)).select(["user", "event_timestamp"])
    written = features.get_historical_features(asked, ["users:v"]).write()
    assert written.startswith(folder)
    assert read_training_set(written)["v"].to_pylist() == [2]


def test_the_offline_store(folder):
    check_offline_store(folder)


def test_a_shared_access_signature(azure, monkeypatch):
    token = blob.generate_account_sas("tests", KEY, "sco", "rwdlac", "2100-01-01T00:00:00Z")
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", token)
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    check_offline_store("az://data/signed")


def test_a_model_continues_and_a_failed_job_leaves_a_file_as_it_was(folder, cli, clicks):
    model, scores = f"{folder}/model", f"{folder}/scores.csv"
    tm.train(clicks[:3000], "click", out=model)
    tm.train(clicks[3000:], from_=model, out=model)
    assert np.array_equal(tm.load(model).predict(clicks), tm.train(clicks, "click").predict(clicks))
    cli("predict", model, "clicks.csv", "--out", scores, "--keep", "click,user,item")
    with open("clicks.csv", "a") as file:
        file.write("1\n")
    assert "1 cell" in cli.error("predict", model, "clicks.csv", "--out", scores)
    assert cli.json("train", scores, "--label", "click", "--out", "again")["rows"] == len(clicks)
