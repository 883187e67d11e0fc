"""Starts, watches and stops jobs. All that it knows is in files, so it may end at any moment."""

import contextlib
import dataclasses
import fcntl
import json
import os
import pathlib
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from tidemill._engine import Error, native
from tidemill.features import FeatureStore
from tidemill.features.offline import described
from tidemill.jobs.databricks import DatabricksRunner, from_environment
from tidemill.jobs.definitions import Job, RetrievalJob, check_name
from tidemill.jobs.local import LocalRunner
from tidemill.jobs.runner import ENDED, Record, Runner, Status
from tidemill.pipeline.config import secrets_in
from tidemill.tables.values import missing

_FORMAT = 1
#: For a job to end once it is asked to, and for another manager.
_PATIENCE_SECONDS = 900


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.05
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause := min(1.3 * pause, 5))
    return True


class JobManager:
    """For the jobs of one project. Each call returns what `status` does."""

    def __init__(self, store: FeatureStore | None = None) -> None:
        self._store = store or FeatureStore()
        self._folder = pathlib.Path(self._store.home, "jobs", self._store.project)

    def start(self, job: Job) -> dict[str, Any]:
        """Does nothing if it is running already."""
        definition = job.described()
        with self._alone(job.name):
            record = self._read(job.name)
            if record and self._status(record).state not in ENDED:
                if record["definition"] != definition:
                    raise Error(f"{job.name} is running with another definition; update it")
                if not record["external_id"]:
                    self._launch(record, self._task(record))
            else:
                self._replace(job.name, record, definition)
        return self.status(job.name)

    def update(self, job: Job) -> dict[str, Any]:
        """Stops it, and starts it with this definition and its sets as they now are."""
        definition = job.described()
        with self._alone(job.name):
            self._replace(job.name, self._read(job.name), definition)
        return self.status(job.name)

    def restart(self, name: str) -> dict[str, Any]:
        with self._alone(name):
            record = self._known(name)
            self._replace(name, record, record["definition"])
        return self.status(name)

    def stop(self, name: str) -> dict[str, Any]:
        """Returns once it has ended."""
        with self._alone(name):
            self._stop(self._known(name))
        return self.status(name)

    def status(self, name: str) -> dict[str, Any]:
        record = self._known(name)
        definition = record["definition"]
        facts = {"name": name, "kind": definition["kind"], "runner": definition["runner"]["kind"]}
        facts |= {"external_id": record["external_id"], "out": record["out"]}
        return facts | dataclasses.asdict(self._status(record))

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def retrieve(self, job: RetrievalJob) -> str:
        """Starts it, waits for it until its deadline, and returns the folder of its rows."""
        self.start(job)
        return self.wait(job.name)

    def wait(self, name: str) -> str:
        """For a retrieval that has been started."""
        if (seconds := self._known(name)["definition"].get("deadline_seconds")) is None:
            raise Error(f"{name} is an ingestion, which does not end by itself")
        if not _wait(lambda: self.status(name)["state"] in ENDED, seconds):
            self.stop(name)
            raise Error(f"{name} passed its deadline of {seconds} s, and was stopped")
        if (status := self.status(name))["state"] != "COMPLETED":
            raise Error(f"{name} ended as {status['state']}: {status['message']}")
        return str(status["out"])

    def _runner(self, record: Record) -> Runner:
        return (
            DatabricksRunner(record["host"]) if record["host"] else LocalRunner(str(self._folder))
        )

    def _status(self, record: Record) -> Status:
        if record["external_id"]:
            return self._runner(record).status(record)
        if record["is_stopped"]:
            return Status("ABORTED")
        return Status(
            "PENDING", "its start has not finished; if that was cut short, start it again"
        )

    def _stop(self, record: Record) -> None:
        runner = self._runner(record)
        if not _wait(lambda: runner.cancel(record), _PATIENCE_SECONDS):
            raise Error(f"{record['name']} was asked to stop, and has not")
        self._write(record | {"is_stopped": True})

    def _replace(self, name: str, old: Record | None, definition: dict[str, Any]) -> None:
        is_local = definition["runner"]["kind"] == "local"
        launch = uuid.uuid4().hex
        staging = f"{self._store.offline}/{self._store.project}/training-sets/{launch}"
        record = {
            "format": _FORMAT,
            "name": name,
            "id": old["id"] if old else uuid.uuid4().hex[:12],
            "definition": definition,
            "host": None if is_local else from_environment("DATABRICKS_HOST").rstrip("/"),
            "launch": launch,
            "out": definition["out"] or staging if definition["kind"] == "retrieval" else None,
            "external_id": None,
            "is_stopped": False,
        }
        # A definition that cannot work must not cost the running job.
        task = self._task(record)
        self._runner(record).check(record)
        if old:
            self._stop(old)
            if (old["host"], old["definition"]["kind"]) != (record["host"], definition["kind"]):
                self._runner(old).forget(old)
        self._write(record)
        self._launch(record, task)

    def _launch(self, record: Record, task: dict[str, Any]) -> None:
        self._write(record | {"external_id": self._runner(record).launch(record, task)})

    def _task(self, record: Record) -> dict[str, Any]:
        """What the job's process is told."""
        store, definition = self._store, record["definition"]
        task = {key: value for key, value in definition.items() if key != "runner"}
        task |= {"out": record["out"], "project": store.project, "offline": store.offline}
        needs_online = False
        if task["kind"] == "retrieval":
            native.Plan(task["features"], task["options"]["full_feature_names"], store._registry)
            native.Dataset.from_files(task["entities"])
            native.check_destination(task["out"], task["format"])
        else:
            followed = described(store._registry.get(task["feature_set"]))
            needs_online = followed["online"]
            on_spark = record["host"] or definition["runner"]["spark"] is not None
            if on_spark and (followed["source"] or {}).get("kind") != "kafka":
                raise Error(
                    f"on Spark, a job needs a set with a KafkaSource, unlike {followed['name']}"
                )
        task["online"] = store._online_url if needs_online else None
        if not record["host"]:
            return task | self._for_this_machine(task, definition["runner"])
        if needs_online and not str(store._online_url).startswith("redis"):
            raise Error(
                "a cluster cannot reach the embedded online store; use Redis, or online=False"
            )
        if secrets_in(task["online"] or ""):
            raise Error("give the cluster Redis' password as a secret in TIDEMILL_REDIS_PASSWORD")
        return task | {"sets": store.describe(), "spark": {}}

    def _for_this_machine(self, task: dict[str, Any], runner: dict[str, Any]) -> dict[str, Any]:
        """The process inherits the environment, where a URL with a password must stay."""
        urls = {"online": task["online"], "event_store": self._store._event_store}
        for name, url in urls.items():
            if secrets_in(url or ""):
                variable = f"TIDEMILL_{name.removesuffix('_store').upper()}_STORE"
                if os.environ.get(variable) != url:
                    raise Error(f"a job is stored, so give a URL with a password in {variable}")
                urls[name] = f"${{env:{variable}}}"
        return urls | {"home": self._store.home, "spark": runner["spark"]}

    def _read(self, name: str) -> Record | None:
        check_name(name)
        if not (path := self._folder / f"{name}.json").exists():
            return None
        record: Record = json.loads(path.read_text())
        if record["format"] > _FORMAT:
            raise Error(f"{path} has format {record['format']}, which needs a later Tidemill")
        return record

    def _known(self, name: str) -> Record:
        if (record := self._read(name)) is None:
            raise missing("job", name, self.names())
        return record

    def _write(self, record: Record) -> None:
        text = json.dumps(record, indent=2) + "\n"
        native.write_file(str(self._folder / f"{record['name']}.json"), text.encode())

    @contextlib.contextmanager
    def _alone(self, name: str) -> Iterator[None]:
        def is_ours() -> bool:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        check_name(name)
        self._folder.mkdir(parents=True, exist_ok=True)
        with open(self._folder / f"{name}.lock", "w") as lock:
            if not _wait(is_ours, _PATIENCE_SECONDS):
                raise Error(f"another manager is busy with {name}")
            yield
