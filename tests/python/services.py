"""Real servers for the tests, on free ports of 127.0.0.1."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import pytest

INSTALLED = Path(__file__).parents[2] / "build" / "services" / "bin"


def find_program(name, package):
    path = shutil.which(name) or shutil.which(name, path=INSTALLED)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"install {package}")
    return path


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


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
