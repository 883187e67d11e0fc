"""Runs the engine in Spark's tasks."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from tidemill._engine import Error

REPORT = "report string"
_LOST = "Python worker exited unexpectedly|ExecutorLostFailure"

Batches = Iterator[pa.RecordBatch]


def numbered(spark: Any, count: int) -> Any:
    """A frame with one task for each number."""
    return spark.range(0, count, 1, count)


def numbers_in(batches: Batches) -> Iterator[int]:
    return (number for batch in batches for number in batch["id"].to_pylist())


def as_report(text: str) -> pa.RecordBatch:
    return pa.record_batch({"report": [text]})


def collected(reports: Any) -> list[str]:
    """Runs a frame of reports. The engine's errors come without Spark's stack around them."""
    try:
        return [row.report for row in reports.collect()]
    except (PySparkException, Py4JJavaError) as error:
        if found := re.search(r"^tidemill\.Error: (.*)", str(error), re.MULTILINE):
            raise Error(found[1]) from error
        if re.search(_LOST, str(error)):
            raise Error("a Spark task was lost: it was killed, or ran out of memory") from error
        raise


def reports_of(frame: Any, work: Callable[[Batches], Iterator[Any]]) -> list[Any]:
    """Runs `work` on each partition, and brings back what it yields."""

    def as_json(batches: Batches) -> Batches:
        return (as_report(json.dumps(each)) for each in work(batches))

    return [json.loads(text) for text in collected(frame.mapInArrow(as_json, REPORT))]
