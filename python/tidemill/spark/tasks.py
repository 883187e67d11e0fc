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
_LAST_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?:    .*\n)*([\w.]+(?:: .*)?)$', re.M)

Batches = Iterator[pa.RecordBatch]


def numbered(spark: Any, count: int) -> Any:
    """A frame with one task for each number."""
    return spark.range(0, count, 1, count)


def numbers_in(batches: Batches) -> Iterator[int]:
    return (number for batch in batches for number in batch["id"].to_pylist())


def mapped(frame: Any, work: Callable[[Batches], Batches], schema: Any) -> Any:
    """As `mapInArrow`, which fails on names with dots or that repeat."""
    names = frame.columns
    plain = frame.toDF(*(f"c{at}" for at in range(len(names))))
    return plain.mapInArrow(lambda batches: work(b.rename_columns(names) for b in batches), schema)


def empty_row(frame: Any) -> pa.Table:
    """It shows the engine a frame's columns, without reading its rows."""
    schema = frame.limit(0).toArrow().schema
    return pa.table([pa.nulls(1, field.type) for field in schema], names=schema.names)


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
        if found := _LAST_FRAME.search(str(error)):
            raise Error(f"{found[3]}, at {found[1]}, line {found[2]}, in a Spark task") from error
        raise


def reports_of(frame: Any, work: Callable[[Batches], Iterator[Any]]) -> list[Any]:
    """Runs `work` on each partition, and brings back what it yields."""

    def as_json(batches: Batches) -> Batches:
        return (as_report(json.dumps(each)) for each in work(batches))

    return [json.loads(text) for text in collected(frame.mapInArrow(as_json, REPORT))]
