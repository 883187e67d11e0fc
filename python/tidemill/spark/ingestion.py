"""Structured Streaming from Kafka. Executors validate and write files, and the driver commits."""

import functools
import itertools
import json
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.errors import AnalysisException

from tidemill._engine import Error, native
from tidemill.features import FeatureStore
from tidemill.features.consumer import Consumer, kafka_settings
from tidemill.features.intake import Intake, Written
from tidemill.features.offline import described
from tidemill.spark.kafka_options import spark_options
from tidemill.spark.tasks import Batches, reports_of
from tidemill.times import Duration, duration_of

_BYTES_AT_ONCE = 128 << 20
_EARLIEST = -2
_SECONDS_BETWEEN_LOOKS = 5


def _groups(batches: Batches) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= _BYTES_AT_ONCE:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _write(
    definition: str, options: Any, marks: Mapping[str, int], dead: list[str], batches: Batches
) -> Iterator[Written]:
    """The files of a task that fails, or runs twice, are in no commit."""
    stored = native.FeatureSet(definition)
    for table in _groups(batches):
        messages = native.kafka_messages(described(stored)["source"]["topic"], table)
        lanes = dict(messages.lanes())
        own = [marks.get(lane, -1) for lane in lanes]
        yield json.loads(messages.ingest(stored, own, dead, native.IngestOptions(*options))), lanes


def _source(
    spark: Any, intake: Intake, settings: dict[str, str], most: int
) -> tuple[Any, list[str]]:
    """The table's marks say where to start, so Spark needs no checkpoint that outlives it."""
    source = described(intake.stored)["source"]
    if not source or source["kind"] != "kafka":
        raise Error(f"{intake.stored.name!r} has no KafkaSource")
    servers, topic = source["servers"], source["topic"]
    options = spark_options(settings)
    partitions = range(native.kafka_partitions(servers, topic, settings))
    lanes = [native.kafka_lane(topic, partition) for partition in partitions]
    starts = [_EARLIEST if (mark := intake.mark(lane)) is None else mark + 1 for lane in lanes]
    options |= {
        "kafka.bootstrap.servers": servers,
        "kafka.isolation.level": "read_committed",
        "kafka.max.poll.records": "10000",
        "groupIdPrefix": "tidemill",
        "subscribe": topic,
        "startingOffsets": json.dumps({topic: dict(enumerate(starts))}),
        "maxOffsetsPerTrigger": str(most),
    }
    try:
        rows = spark.readStream.format("kafka").options(**options).load()
    except AnalysisException as error:
        if "data source" not in str(error):
            raise
        package = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
        raise Error(f"Spark lacks its Kafka connector: set spark.jars.packages={package}") from None
    return rows.select("partition", "offset", "timestamp", "value"), lanes


def consume(
    spark: Any,
    store: FeatureStore,
    name: str,
    *,
    stop: threading.Event | None = None,
    interval: Duration = "1 s",
    kafka: Mapping[str, Any] | None = None,
    max_ahead: Duration = "1 day",
    max_messages: int = 5_000_000,
) -> dict[str, Any]:
    """As `store.consume` does for Kafka, with up to `max_messages` in a commit."""
    intake = store._intake(name, "spark", max_ahead)
    intake.neighbours = store._neighbours(intake.stored)
    rows, lanes = _source(spark, intake, kafka_settings(kafka or {}), max_messages)
    consumer, busy = Consumer(intake, store._online, store.quiet), threading.Lock()
    failures: list[BaseException] = []

    def take(batch: Any, _: int) -> None:
        def write(marks: Mapping[str, int], dead: list[str]) -> list[Written]:
            work = functools.partial(_write, intake.stored.json(), intake.options, marks, dead)
            return reports_of(batch, work)

        try:
            with busy:
                intake.take_written(lanes, write)
                consumer.follow()
        except Exception as error:
            failures.append(error)
            raise

    pause = {"processingTime": f"{duration_of('interval', interval)} milliseconds"}
    writer = rows.writeStream.foreachBatch(take)
    query = writer.trigger(**(pause if stop else {"availableNow": True})).start()
    try:
        for look in itertools.count(1):
            if query.awaitTermination(1) or (stop and stop.is_set()):
                break
            if consumer.online_problem and look % _SECONDS_BETWEEN_LOOKS == 0:
                with busy:
                    consumer.follow()
    except Exception:
        if failures:
            raise failures[0] from None
        raise
    finally:
        query.stop()
    with busy:
        return store._finish(intake, consumer)
