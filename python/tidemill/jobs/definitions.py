"""What a job does and where it runs. All of it is stored, so none of it may be a secret."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from tidemill._engine import Error
from tidemill.data import Path, paths_in
from tidemill.features.sources import location_of
from tidemill.pipeline.config import is_secret, secrets_in
from tidemill.times import Duration, duration_of, duration_text

VARIABLE = re.compile(r"\$\{env:(\w+)\}")
_REFERENCE = re.compile(r"\{\{secrets/[^/]+/[^/]+\}\}")
_ALSO_SECRET = re.compile(r"token$|(access|account)[._]key($|\.)|key\.pem$|jaas", re.IGNORECASE)


def _refuse_secrets(values: Mapping[str, Any], allowed: re.Pattern[str], instead: str) -> None:
    for name, value in values.items():
        looks_secret = is_secret(name) or _ALSO_SECRET.search(name) or secrets_in(str(value))
        if looks_secret and not allowed.fullmatch(str(value)):
            raise Error(f"a job's definition is stored, so give {name} as {instead}")


@dataclass(frozen=True)
class Local:
    """A process on this machine. With the settings of a `spark` session, it is the driver."""

    spark: Mapping[str, Any] | None = None

    def described(self) -> dict[str, Any]:
        _refuse_secrets(self.spark or {}, VARIABLE, "${env:NAME}")
        return {"kind": "local", "spark": None if self.spark is None else dict(self.spark)}


@dataclass(frozen=True)
class Databricks:
    #: The API's `new_cluster`.
    cluster: Mapping[str, Any]
    #: Where the cluster finds Tidemill's wheel.
    wheel: str
    #: More of the API's `libraries`.
    libraries: Sequence[Mapping[str, Any]] = ()

    def described(self) -> dict[str, Any]:
        for values in (self.cluster.get(k, {}) for k in ("spark_conf", "spark_env_vars")):
            _refuse_secrets(values, _REFERENCE, "{{secrets/SCOPE/KEY}}")
        if secrets_in(self.wheel):
            raise Error("a job's definition is stored, so its wheel's URL must hold no secret")
        libraries = [{"whl": self.wheel}, *self.libraries]
        return {"kind": "databricks", "cluster": dict(self.cluster), "libraries": libraries}


@dataclass(frozen=True)
class Job:
    name: str
    _: KW_ONLY
    runner: Local | Databricks = Local()

    def _work(self) -> dict[str, Any]:
        raise NotImplementedError

    def described(self) -> dict[str, Any]:
        check_name(self.name)
        return dict(json.loads(json.dumps({"runner": self.runner.described(), **self._work()})))


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise Error(f"a job's name has up to 100 letters, digits and _.-, and {name!r} does not")


@dataclass(frozen=True)
class IngestionJob(Job):
    """Follows a set's source until it is stopped, and starts again whenever it fails."""

    feature_set: str
    _: KW_ONLY
    #: For librdkafka. A value may be ${env:NAME}, of the job's own environment.
    kafka: Mapping[str, Any] = field(default_factory=dict)
    interval: Duration = "1 s"
    max_ahead: Duration = "1 day"

    def _work(self) -> dict[str, Any]:
        _refuse_secrets(self.kafka, VARIABLE, "${env:NAME}")
        durations = {"interval": self.interval, "max_ahead": self.max_ahead}
        for name, duration in durations.items():
            duration_of(name, duration)
        options = {k: duration_text(v) for k, v in durations.items()} | {"kafka": dict(self.kafka)}
        return {"kind": "ingestion", "feature_set": self.feature_set, "options": options}


@dataclass(frozen=True)
class RetrievalJob(Job):
    """Writes a training set once. The options are those of `get_historical_features`."""

    entities: Path | Sequence[Path]
    features: Sequence[str]
    _: KW_ONLY
    #: The default is a new folder in the offline store.
    out: Path | None = None
    format: str = "parquet"
    deadline: Duration = "6 hours"
    full_feature_names: bool = False
    as_known: bool = True
    timestamp: str = "event_timestamp"
    max_memory: str | None = None

    def _work(self) -> dict[str, Any]:
        if (paths := paths_in(self.entities)) is None:
            raise Error("a job's entity rows must be in files")
        if any(secrets_in(str(path)) for path in (*paths, self.out)):
            raise Error("a job's definition is stored, so put credentials in the environment")
        if duration_of("deadline", self.deadline) < 1000:
            raise Error("deadline must be a second or more")
        names = ("full_feature_names", "as_known", "timestamp", "max_memory")
        own = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return {
            "kind": "retrieval",
            "entities": [*map(location_of, paths)],
            "features": [self.features] if isinstance(self.features, str) else [*self.features],
            "out": self.out and location_of(self.out),
            "format": self.format,
            "deadline_seconds": duration_of("deadline", self.deadline) // 1000,
            "options": {name: own[name] for name in names if own[name] is not None},
        }
