"""Each feature through each of its interfaces, on shapes that nothing was tuned on. No peers."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import tidemill as tm

from bench import sweep_jobs as jobs
from bench.brokers import Kafka, spark_kafka_jars
from bench.features import new_folder
from bench.harness import Settings
from bench.sweep_data import SHAPES, Rows

SMALL_BYTES = 100_000
BYTES_FOR_A_ROW = 10
Seconds = dict[tuple[str, str], float]


def _seconds(folder: Path, parts: Sequence[Callable], spark, shape: str, size: int) -> Seconds:
    folder.mkdir()
    os.environ["TIDEMILL_HOME"] = str(folder / "home")
    rows, seconds = Rows(folder, shape, size), {}
    for part in parts:
        for feature, interface, job in part(rows, spark):
            started = time.perf_counter()
            job()
            seconds[feature, interface] = time.perf_counter() - started
    del os.environ["TIDEMILL_HOME"]
    shutil.rmtree(folder)
    return seconds


def _show(size: int, by_shape: list[Seconds]) -> None:
    print(f"\nSeconds for {size / 1e6:.1f} MB of rows, as JSON lines")
    print(f"  {'':34}" + "".join(f"{shape:>9}" for shape in SHAPES) + "    worst over plain")
    for job in sorted(by_shape[0]):
        times = [seconds[job] for seconds in by_shape]
        figures = "".join(f"{each:9.3f}" for each in times)
        print(f"  {', '.join(job):34}{figures}{max(times) / times[0]:9.1f}x", flush=True)


def sweep(settings: Settings) -> bool:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    folder = new_folder(settings)
    confs = {"spark.ui.showConsoleProgress": False, "spark.jars": spark_kafka_jars()}
    with (
        Kafka(folder) as kafka,
        tm.spark.get_session(True, log_level="ERROR", spark_confs=confs) as spark,
    ):
        parts = [jobs.learner, jobs.network, jobs.schedule, jobs.tables, jobs.events]
        parts += [jobs.features, partial(jobs.streams, kafka)]
        seconds = partial(_seconds, folder / "rows", parts, spark)
        # Warms imports and Java up.
        seconds("plain", SMALL_BYTES)
        for size in (SMALL_BYTES, BYTES_FOR_A_ROW * settings.rows):
            _show(size, [seconds(shape, size) for shape in SHAPES])
    shutil.rmtree(folder)
    return True
