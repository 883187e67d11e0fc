"""A standalone Spark cluster on this machine, whose executors are processes of their own."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pyspark

from bench.brokers import free_ports


def _await_port(port: int) -> None:
    for _ in range(600):
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError("Spark's master did not start")


@contextlib.contextmanager
def standalone_spark(folder: Path, cores: int) -> Iterator[str]:
    """Gives the master's URL."""
    port, master_page, worker_page = free_ports(3)
    url, home = f"spark://127.0.0.1:{port}", Path(pyspark.__file__).parent
    settings = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    worker = ["--cores", cores, "--memory", f"{2 * cores}g", "--work-dir", folder, url]
    daemons = {
        "master.Master": ["--port", port, "--webui-port", master_page],
        "worker.Worker": ["--webui-port", worker_page, *worker],
    }
    with contextlib.ExitStack() as stack:
        for name, options in daemons.items():
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
            process = subprocess.Popen(
                [*map(str, (*command, "--host", "127.0.0.1", *options))],
                env=os.environ | settings,
                stdout=stack.enter_context(open(folder / f"{name}.log", "wb")),
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            _await_port(port)
        yield url
