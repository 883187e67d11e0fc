"""A real Airflow 3, from its own environment, on free ports of 127.0.0.1."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import urllib.request
from pathlib import Path

from servers import eventually
from services import BUILD

from bench.brokers import free_ports

PROGRAM = BUILD / "airflow" / "bin" / "airflow"


class Airflow:
    def __init__(self, folder):
        self.folder, self.dags = folder, folder / "dags"
        self.dags.mkdir(parents=True)
        (port,) = free_ports(1)
        self._health = f"http://127.0.0.1:{port}/api/v2/monitor/health"
        settings = {
            "core__load_examples": "False",
            "core__parallelism": "2",
            "core__execution_api_server_url": f"http://127.0.0.1:{port}/execution/",
            "api__host": "127.0.0.1",
            "api__port": str(port),
            "api__workers": "1",
            "api__base_url": f"http://127.0.0.1:{port}",
            "api_auth__jwt_secret": os.urandom(64).hex(),
            "dag_processor__refresh_interval": "5",
            "dag_processor__min_file_process_interval": "10",
            "dag_processor__parsing_processes": "1",
        }
        self._environment = os.environ | {f"AIRFLOW__{k.upper()}": v for k, v in settings.items()}
        self._environment |= {"AIRFLOW_HOME": str(folder), "SCARF_ANALYTICS": "false"}
        self._environment["PATH"] = f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"

    def _answers(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), direct.open(self._health, timeout=10):
            return True
        return False

    @contextlib.contextmanager
    def running(self):
        with contextlib.ExitStack() as stack:
            log = stack.enter_context((self.folder / "log").open("wb"))
            options = {"env": self._environment, "stdout": log, "stderr": log}
            subprocess.run([PROGRAM, "db", "migrate"], check=True, **options)
            for part in (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]):
                process = subprocess.Popen([PROGRAM, *part], start_new_session=True, **options)
                stack.callback(process.wait)
                stack.callback(os.killpg, process.pid, signal.SIGKILL)
                eventually(self._answers, 180)
            yield self

    def tasks(self, dag):
        """Each one's name, state and tries, by period."""
        query = """SELECT task_id, t.state, MAX(try_number) FROM task_instance t JOIN dag_run r
            USING (dag_id, run_id) WHERE dag_id = ?
            GROUP BY run_id, task_id ORDER BY data_interval_start, task_id"""
        with contextlib.closing(sqlite3.connect(Path(self.folder, "airflow.db"), 60)) as database:
            return database.execute(query, [dag]).fetchall()
