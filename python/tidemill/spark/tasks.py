"""Runs the engine in Spark's tasks."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException

from tidemill._engine import Error

Batches = Iterator[pa.RecordBatch]


def numbered(spark: Any, count: int) -> Any:
    """A frame with one task for each number."""
    return spark.range(0, count, 1, count)


def numbers_in(batches: Batches) -> Iterator[int]:
    return (number for batch in batches for number in batch["id"].to_pylist())


def reports_of(frame: Any, work: Callable[[Batches], Iterator[Any]]) -> list[Any]:
    """Runs `work` on each partition, and brings back what it yields."""

    def as_json(batches: Batches) -> Batches:
        return (pa.record_batch({"report": [json.dumps(each)]}) for each in work(batches))

    try:
        return [
            json.loads(row.report) for row in frame.mapInArrow(as_json, "report string").collect()
        ]
    except PySparkException as error:
        if found := re.search(r"^tidemill\.Error: (.*)", str(error), re.MULTILINE):
            raise Error(found[1]) from error
        raise
