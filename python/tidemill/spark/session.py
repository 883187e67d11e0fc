"""A Spark session that is sized for training, and the settings that it carries."""

import importlib
import os
import sys
from typing import Any

from pyspark.sql import SparkSession

from tidemill._engine import Error, native
from tidemill.training.stages import register_stages

_DEFAULTS = {
    "batchSize": "100",
    "workerCount": "1",
    "serverCount": "1",
    "workerMemory": "5G",
    "coordinatorMemory": "5G",
    "executorWaitSeconds": "60",
}


def setting(spark: Any, name: str) -> int:
    text = spark.conf.get(f"spark.tidemill.{name}", _DEFAULTS[name])
    return native.parse_size(text) if name.endswith("Memory") else int(text)


def positive(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < 1:
            raise Error(f"{name} must be a whole number from 1, not {count!r}")


def with_this_python(spark: Any) -> Any:
    """Spark would run local tasks in the first python3 on PATH, which may lack Tidemill."""
    context = spark.sparkContext
    if context.master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable
    return spark


def _megabytes(size: str | int) -> int:
    return -(-native.parse_size(str(size)) // 2**20)


def get_session(
    local: bool = False,
    batch_size: int = 100,
    worker_count: int = 1,
    server_count: int = 1,
    worker_cpu: int = 1,
    server_cpu: int = 1,
    worker_memory: str | int = "5G",
    server_memory: str | int = "5G",
    coordinator_memory: str | int = "5G",
    app_name: str | None = None,
    spark_master: str | None = None,
    log_level: str = "WARN",
    spark_confs: dict[str, Any] | None = None,
) -> Any:
    """With an executor for each worker and server. Spark's own configuration gives the rest."""
    positive(batch_size=batch_size, worker_count=worker_count, server_count=server_count)
    positive(worker_cpu=worker_cpu, server_cpu=server_cpu)
    if local and spark_master is not None:
        raise Error("give local=True or a spark_master, but not both")
    tasks, cpus = worker_count + server_count, max(worker_cpu, server_cpu)
    settings = {
        "spark.master": f"local[{tasks * cpus}]" if local else spark_master,
        "spark.app.name": app_name or "tidemill",
        "spark.log.level": log_level,
        "spark.driver.memory": f"{max(_megabytes(coordinator_memory), 512)}m",
        "spark.task.cpus": cpus,
        "spark.executor.cores": cpus,
        "spark.executor.instances": tasks,
        "spark.cores.max": tasks * cpus,
        # Tables live outside Java's heap.
        "spark.executor.memoryOverhead": f"{max(map(_megabytes, (worker_memory, server_memory)))}m",
        # Spark refuses it for tasks that must all run at once.
        "spark.dynamicAllocation.enabled": False,
        "spark.tidemill.batchSize": batch_size,
        "spark.tidemill.workerCount": worker_count,
        "spark.tidemill.serverCount": server_count,
        "spark.tidemill.workerMemory": worker_memory,
        "spark.tidemill.coordinatorMemory": coordinator_memory,
    }
    if local:
        # Spark's ports take no password by default.
        settings |= {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}
    given = {name: value for name, value in settings.items() if value is not None}
    spark = SparkSession.builder.config(map=given | (spark_confs or {})).getOrCreate()
    # MindAlpha's users count on it after a bare `import pyspark`.
    importlib.import_module("pyspark.ml.evaluation")
    register_stages()
    return with_this_python(spark)
