"""Real servers for the tests, on free ports of 127.0.0.1."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from bench.brokers import KAFKA_JARS, Kafka, Redis, free_ports, spark_kafka_jars
from bench.postgresql import postgresql_server, programs

BUILD = Path(__file__).parents[2] / "build"
INSTALLED = [BUILD / "services/bin", BUILD / "azurite/node_modules/.bin", BUILD / "gcs"]


def find_program(name, package):
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, INSTALLED)))
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"install {package}")
    return path


@contextlib.contextmanager
def running(command, folder, is_ready):
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 90
        while not is_ready():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A boto3 client for SeaweedFS, which has the bucket `data`. The environment points to it."""
    weed = find_program("weed", "SeaweedFS (seaweedfs on conda-forge)")
    folder = tmp_path_factory.mktemp("s3")
    keys = {"accessKey": "test-key", "secretKey": "test-secret"}
    identity = {
        "name": "test",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    command = [
        *(
            weed,
            "server",
            "-s3",
            "-s3.config=s3.json",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=128", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports[0]}")
        patch.setenv("AWS_ACCESS_KEY_ID", keys["accessKey"])
        patch.setenv("AWS_SECRET_ACCESS_KEY", keys["secretKey"])
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        client = boto3.client("s3", config=botocore.config.Config(retries={"max_attempts": 0}))

        def is_ready():
            try:
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket="data")
                return client.put_object(Bucket="data", Key="ready", Body=b"yes")
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                return False

        with running(command, folder, is_ready):
            yield client


class Consul:
    """An agent that keeps its data, and denies whoever has no token."""

    TOKEN = "8c1f6c0a-51f4-4e0b-9a55-0d2f7a6b3e19"

    def __init__(self, folder):
        self.program = find_program("consul", "Consul (consul on conda-forge)")
        self.folder = folder
        self.port, self.tls_port, server, gossip = free_ports(4)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "authority.pem")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / "certificate.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        ports = {"http": self.port, "https": self.tls_port, "server": server, "serf_lan": gossip}
        settings = {
            "server": True,
            "bootstrap_expect": 1,
            "node_name": "test",
            "data_dir": "data",
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "ports": ports | {"dns": -1, "serf_wan": -1, "grpc": -1},
            "disable_update_check": True,
            "performance": {"raft_multiplier": 1},
            "cert_file": "certificate.pem",
            "key_file": "key.pem",
            "acl": {"enabled": True, "default_policy": "deny", "tokens": {"master": self.TOKEN}},
        }
        (folder / "consul.json").write_text(json.dumps(settings))
        self._running = contextlib.ExitStack()

    def start(self):
        def is_ready():
            try:
                return self.call("kv/ready", "yes")
            except OSError:
                return False

        command = [self.program, "agent", "-config-file=consul.json"]
        self._running.enter_context(running(command, self.folder, is_ready))

    def kill(self):
        self._running.close()

    def call(self, path, body=None):
        """A GET, or with a body a PUT."""
        text = json.dumps(body) if isinstance(body, dict) else body
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}/v1/{path}",
            text and text.encode(),
            {"X-Consul-Token": self.TOKEN},
            method="GET" if body is None else "PUT",
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=10) as response:
            return json.load(response)

    def token(self, prefix, policy):
        rules = f'key_prefix "{prefix}" {{ policy = "{policy}" }}'
        made = self.call("acl/policy", {"Name": uuid.uuid4().hex, "Rules": rules})
        return self.call("acl/token", {"Policies": [{"ID": made["ID"]}]})["SecretID"]


@pytest.fixture(scope="session")
def consul_agent(tmp_path_factory):
    agent = Consul(tmp_path_factory.mktemp("consul"))
    agent.start()
    yield agent
    agent.kill()


@pytest.fixture
def consul(consul_agent, monkeypatch):
    """The agent, with a new `prefix` and its `url`. The environment has a token that may write."""
    for name in [name for name in os.environ if name.startswith("CONSUL_")]:
        monkeypatch.delenv(name)
    consul_agent.prefix = f"tests/{uuid.uuid4().hex}"
    consul_agent.url = f"consul://127.0.0.1:{consul_agent.port}/{consul_agent.prefix}"
    monkeypatch.setenv("CONSUL_HTTP_TOKEN", consul_agent.token(consul_agent.prefix, "write"))
    return consul_agent


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder with authority.pem, and server.pem, which has its key too."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    issued = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    # Java reads only this form.
    form = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption(),
    )
    (folder / "server.pem").write_bytes(
        key.private_bytes(*form) + issued.cert_chain_pems[0].bytes()
    )
    return folder


@pytest.fixture
def redis(tmp_path_factory, certificates):
    """Empty. At `tls_port` it speaks TLS."""
    find_program("redis-server", "Redis")
    pem = certificates / "server.pem"
    tls = (
        f"--tls-port {{tls_port}} --tls-auth-clients no --tls-cert-file {pem} --tls-key-file {pem}"
    )
    with Redis(tmp_path_factory.mktemp("redis"), *tls.split()) as server:
        yield server


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, certificates):
    find_program("java" if KAFKA_JARS.is_dir() else "kafka", "Kafka (scripts/install-services.sh)")
    with Kafka(tmp_path_factory.mktemp("kafka"), certificates / "server.pem") as broker:
        yield broker


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a database whose own collation is not that of bytes, and whose zone is not UTC."""
    if programs() is None:
        find_program("initdb", "PostgreSQL")
    locale = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en"]
    with postgresql_server(["fsync=off", "timezone=Asia/Kolkata", "jit=off"], locale) as (url, _):
        yield url.replace("postgresql:", "postgresql+psycopg:")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    find_program("java", "a Java runtime")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # For the tests' modules.
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), os.pathsep)
        from pyspark.sql import SparkSession

        settings = {
            "spark.master": "local[4]",
            "spark.ui.enabled": False,
            "spark.jars": spark_kafka_jars(),
            "spark.ui.showConsoleProgress": False,
            "spark.log.level": "ERROR",
            # Its parser's cache grows with each new shape of query.
            "spark.sql.parser.manageParserCaches": True,
            "spark.sql.parser.parserDfaCacheFlushRatio": 20,
            "spark.sql.shuffle.partitions": 2,
            "spark.default.parallelism": 2,
            "spark.sql.session.timeZone": "America/New_York",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()
        yield session
        session.stop()
