"""On Databricks, an ingestion is a job with endless retries, and a retrieval a submitted run."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator
from typing import Any

from tidemill._engine import Error, native
from tidemill.jobs.runner import Record, Runner, Status
from tidemill.tables.values import missing

_WAIT_SECONDS = 60
_RETRY_MILLISECONDS = 10_000
_STATES = {"RUNNING": "RUNNING", "TERMINATING": "ABORTING", "SKIPPED": "ERROR"}
_RESULTS = {"SUCCESS": "COMPLETED", "CANCELED": "ABORTED"}


def _is_not_about_metadata(record: logging.LogRecord) -> bool:
    return "resolve config from host metadata" not in record.getMessage()


def workspace_client(host: str, token: str) -> Any:
    try:
        from databricks.sdk import WorkspaceClient
        from databricks.sdk.config import Config
    except ImportError:
        raise Error("this needs Databricks' SDK: install Tidemill's databricks extra") from None
    # The SDK warns of this at every call, and then goes on.
    logging.getLogger("databricks.sdk").addFilter(_is_not_about_metadata)
    waits = {"retry_timeout_seconds": _WAIT_SECONDS, "http_timeout_seconds": _WAIT_SECONDS}
    return WorkspaceClient(config=Config(host=host, token=token, auth_type="pat", **waits))


def from_environment(name: str) -> str:
    if not os.environ.get(name):
        raise Error(f"a job on Databricks needs {name} in the environment")
    return os.environ[name]


class DatabricksRunner(Runner):
    def __init__(self, host: str) -> None:
        # The token would go to a workspace that it is not for.
        if from_environment("DATABRICKS_HOST").rstrip("/") != host:
            raise Error(f"the job is on {host}; set DATABRICKS_HOST and DATABRICKS_TOKEN for that")
        self._host = host
        self._jobs = workspace_client(host, from_environment("DATABRICKS_TOKEN")).jobs

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # The SDK may add the request, with its headers.
            raise Error(f"Databricks at {self._host}: {str(error).splitlines()[0]}") from None

    @staticmethod
    def _title(record: Record) -> str:
        return f"tidemill-{record['name']}-{record['id']}"

    def _job_ids(self, record: Record) -> list[int]:
        return sorted(job.job_id for job in self._jobs.list(name=self._title(record)))

    def launch(self, record: Record, task: dict[str, Any]) -> str:
        from databricks.sdk.service import jobs

        # Parameters may have only 10,000 bytes.
        url = f"{task['offline']}/{task['project']}/_jobs/{record['launch']}.json"
        native.write_file(url, json.dumps(task).encode())
        runner, title = record["definition"]["runner"], self._title(record)
        entry = {"package_name": "tidemill", "entry_point": "task", "parameters": [url]}
        spec = {"task_key": task["kind"], "python_wheel_task": entry}
        spec |= {"new_cluster": runner["cluster"], "libraries": runner["libraries"]}
        once = {"idempotency_token": record["launch"]}
        with self._errors():
            if task["kind"] == "retrieval":
                tasks, seconds = [jobs.SubmitTask.from_dict(spec)], task["deadline_seconds"]
                run = self._jobs.submit(
                    run_name=title, tasks=tasks, timeout_seconds=seconds, **once
                )
                return str(run.run_id)
            spec |= {"max_retries": -1, "min_retry_interval_millis": _RETRY_MILLISECONDS}
            settings = {
                "name": title,
                "tasks": [jobs.Task.from_dict(spec)],
                "max_concurrent_runs": 1,
            }
            if not self._job_ids(record):
                self._jobs.create(**settings)
            # A create that the SDK has retried may have made two.
            job, *others = self._job_ids(record)
            for other in others:
                self._jobs.delete(other)
            self._jobs.reset(job, jobs.JobSettings(**settings))
            return str(self._jobs.run_now(job, **once).run_id)

    def check(self, record: Record) -> None:
        from databricks.sdk.service.compute import ClusterSpec

        # The SDK would silently drop a misspelt setting.
        known = vars(ClusterSpec())
        for name in record["definition"]["runner"]["cluster"].keys() - known.keys():
            raise missing("cluster setting", name, known)

    def _run(self, record: Record) -> dict[str, Any] | None:
        from databricks.sdk.errors import BadRequest, NotFound

        try:
            return dict(self._jobs.get_run(int(record["external_id"])).as_dict())
        except (BadRequest, NotFound) as error:
            if "does not exist" not in str(error):
                raise
            return None

    def status(self, record: Record) -> Status:
        with self._errors():
            if (run := self._run(record)) is None:
                return Status("ERROR", "Databricks no longer has its run")
            state, tasks = run["state"], run.get("tasks", [])
            cycle, message = state["life_cycle_state"], state.get("state_message", "")
            last = max(tasks, key=lambda task: task.get("attempt_number", 0), default=None)
            attempt = last.get("attempt_number", 0) + 1 if last else None
            if cycle not in ("TERMINATED", "INTERNAL_ERROR"):
                return Status(_STATES.get(cycle, "PENDING"), message, attempt)
            if last and state.get("result_state") == "FAILED":
                message = self._jobs.get_run_output(last["run_id"]).error or message
            return Status(_RESULTS.get(state.get("result_state"), "ERROR"), message, attempt)

    def cancel(self, record: Record) -> bool:
        with self._errors():
            if record["external_id"]:
                over = ("TERMINATED", "INTERNAL_ERROR", "SKIPPED")
                run = self._run(record)
                active = (
                    [run["run_id"]] if run and run["state"]["life_cycle_state"] not in over else []
                )
            else:
                runs = self._jobs.list_runs(active_only=True)
                active = [run.run_id for run in runs if run.run_name == self._title(record)]
            for run_id in active:
                self._jobs.cancel_run(run_id)
            return not active

    def forget(self, record: Record) -> None:
        with self._errors():
            for job in self._job_ids(record):
                self._jobs.delete(job)
