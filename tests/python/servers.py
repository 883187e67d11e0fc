"""Starts `tidemill serve`, and talks to it without Tidemill's own client."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


class Server:
    def __init__(self, process, errors):
        self.process = process
        self._errors = errors
        line = process.stdout.readline()
        assert line, self.log()
        self.started = json.loads(line)
        self.port = self.started["port"]
        self.url = f"http://127.0.0.1:{self.port}"

    def log(self):
        return Path(self._errors).read_text()

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def call(self, path, body=None, headers=None, connection=None, method=None):
        """The status, and the answer as JSON if it is that."""
        if isinstance(body, dict | list):
            body = json.dumps(body)
        with contextlib.nullcontext(connection) if connection else self.connect() as link:
            link.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
            response = link.getresponse()
            text = response.read().decode()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def ask(self, task, body, model="default", **options):
        status, answer = self.call(f"/v1/models/{model}/{task}", body, **options)
        assert status == 200, answer
        return answer

    def scores(self, rows, model="default"):
        return self.ask("score", {"rows": rows}, model)["scores"]

    def version(self, model):
        return self.call(f"/v1/models/{model}/score", {"rows": []})[1].get("version")

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.call("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


@pytest.fixture
def serve(cli):
    """Each server must live until the test ends, or stops it, and then end well."""
    with contextlib.ExitStack() as stack:
        servers = []

        def start(*arguments, before=(), under=(), port=0, name="serve", **environment):
            errors = stack.enter_context(tempfile.NamedTemporaryFile())
            command = [*before, *cli.command(*under, name, *arguments, "--port", port, "--json")]
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, env=os.environ | environment
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            servers.append(Server(process, errors.name))
            return servers[-1]

        yield start
        for server in servers:
            assert server.process.returncode is not None or server.stop() == 0, server.log()
