"""Retrieval and ingestion on local Spark, against the same jobs written for Spark alone."""

import os
import shutil
import sys
import unittest.mock
import uuid

import numpy as np
import polars as pl
from pyspark.sql import SparkSession
from pyspark.sql import functions as f
from tidemill import spark as on_spark
from tidemill.features import FeatureSet, FeatureStore, KafkaSource

from bench import features, online
from bench.brokers import Kafka, spark_kafka_jars
from bench.harness import Settings
from bench.races import race, report


def _session() -> SparkSession:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.master": "local[*]",
        "spark.driver.memory": "6g",
        "spark.jars": spark_kafka_jars(),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.shuffle.partitions": 4 * os.cpu_count(),
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def retrieval(settings: Settings) -> bool:
    folder, spark, names = features.new_folder(settings), _session(), [*features.FEATURES]
    store = features.store_with_rows(folder, features.HISTORY, features.ASKED, features.KEYS)
    asked, past = folder / "asked.parquet", f"{store.table_url('users')}/*.parquet"

    def ours():
        return features.Files(on_spark.retrieve(spark, store, asked, ["users:*"]))

    def shuffled():
        with unittest.mock.patch.object(on_spark.retrieval, "_COST_OF_A_SHUFFLE", 0):
            return ours()

    def in_sql(query):
        def run():
            frames = {"a": spark.read.parquet(str(asked)), "p": spark.read.parquet(past)}
            spark.sql(query, **frames).write.parquet(str(folder / "sql"), "overwrite")
            return features.Files(folder / "sql")

        return run

    row = f"STRUCT({', '.join(names)})"
    running = f"""SELECT user, event_timestamp, click, found.* FROM (
        SELECT user, event_timestamp, click, side, LAST(row, TRUE) OVER (
            PARTITION BY user ORDER BY event_timestamp, side ROWS UNBOUNDED PRECEDING) AS found
        FROM (SELECT user, event_timestamp, NULL AS click, 0 AS side, {row} AS row FROM {{p}}
            UNION ALL SELECT user, event_timestamp, click, 1, NULL FROM {{a}})) WHERE side = 1"""
    ranges = f"""SELECT a.*, {", ".join(names)} FROM {{a}} a LEFT JOIN (
        SELECT *, LEAD(event_timestamp) OVER (PARTITION BY user ORDER BY event_timestamp) AS until
        FROM {{p}}) p ON a.user = p.user AND a.event_timestamp >= p.event_timestamp
        AND (until IS NULL OR a.event_timestamp < until)"""
    peers = {"a running window": in_sql(running), "a join on ranges": in_sql(ranges)}
    print(f"\nRetrieval on Spark, {features.ASKED:,} rows from {features.HISTORY:,}, seconds")
    figures = race(
        {"Spark": ours, "Spark, shuffled": shuffled}, peers, [*names, "click"], settings.rounds
    )
    shutil.rmtree(folder)
    return report("against Spark SQL", 2, *figures)


def _plain_stream(spark, kafka, topic, folder):
    """It checks types, the entity and the time, and writes Parquet with no Delta log."""
    types = {"user": "int64", **online.FEATURES, "event_timestamp": "timestamp"}
    schema = ", ".join(f"{k} {v.replace('int64', 'long')}" for k, v in types.items())
    source = {"kafka.bootstrap.servers": kafka.servers, "kafka.max.poll.records": 10_000}
    rows = spark.readStream.format("kafka").options(
        **source, subscribe=topic, startingOffsets="earliest"
    )
    parsed = f.from_json(f.col("value").cast("string"), f"{schema}, _corrupt_record string")
    is_valid = f.expr(
        "row._corrupt_record IS NULL AND row.user IS NOT NULL "
        "AND row.event_timestamp <= timestamp + INTERVAL 1 DAY"
    )
    dead = ~f.coalesce(is_valid, f.lit(False))
    # One pass fills both tables, as two partitions of one folder.
    checked = rows.load().withColumn("row", parsed).withColumn("dead", dead)
    kept = checked.select(
        "dead",
        "row.*",
        "partition",
        "offset",
        "timestamp",
        f.when(f.col("dead"), f.col("value")).alias("payload"),
    )
    writer = kept.writeStream.partitionBy("dead").option(
        "checkpointLocation", f"{folder}/_checkpoint"
    )
    writer.trigger(availableNow=True).start(str(folder), "parquet").awaitTermination()
    return features.Files(folder / "dead=false")


def ingestion(settings: Settings) -> bool:
    folder, spark, count = features.new_folder(settings), _session(), 2 * online.MESSAGES
    rows: pl.DataFrame = features.random_rows(np.random.default_rng(1), count, online.FEATURES)
    with Kafka(folder) as kafka:
        topic = kafka.new_topic(4)
        kafka.produce(topic, rows.write_ndjson().splitlines())

        def ours():
            store = FeatureStore(folder, project=f"p{uuid.uuid4().hex}", offline=folder, quiet=True)
            options = {"source": KafkaSource(kafka.servers, topic), "online": False}
            store.apply(FeatureSet("users", {"user": "int64"}, online.FEATURES, **options))
            on_spark.consume(spark, store, "users")
            return features.Files(store.table_url("users"))

        peers = {"from_json": lambda: _plain_stream(spark, kafka, topic, folder / uuid.uuid4().hex)}
        print(f"\nKafka to tables on Spark, {count:,} JSON messages of 20 features, seconds")
        figures = race({"Spark": ours}, peers, [*online.FEATURES], settings.rounds)
    shutil.rmtree(folder)
    return report("against plain Structured Streaming", 2, *figures)
