"""Delimited text as a Spark DataFrame. The engine reads it, so Spark needs no connector for S3."""

import codecs
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import Path, path_text
from tidemill.spark.session import positive
from tidemill.spark.tasks import Batches, numbered, numbers_in
from tidemill.streams import reader_of


def _cells(url: str, delimiter: str, header: bool) -> Iterator[pa.RecordBatch]:
    for capsule in iter(native.CellReader(url, delimiter, header).next, None):
        yield from reader_of(capsule)


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    import pyarrow.compute as pc

    is_empty = pa.scalar(True)
    for column in batch.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), ""))
        if not is_empty.true_count:
            return batch
    return batch.filter(pc.invert(is_empty))


def read_s3_csv(
    spark_session: Any,
    url: Path,
    shuffle: bool = False,
    num_workers: int = 1,
    header: bool = False,
    delimiter: str = "\002",
    encoding: str = "UTF-8",
) -> Any:
    """String columns `_c0`, `_c1` and on, or those of the header. Each file is one task.

    With `shuffle`, the rows are in `num_workers` partitions, in a random order that repeats.
    """
    from pyspark.sql import functions

    positive(num_workers=num_workers)
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig", "ascii"):
        raise Error(f"Tidemill reads UTF-8; for {encoding}, use spark.read.csv")
    files = native.Dataset.from_files([path_text(url)]).files
    first = next((batch for file in files for batch in _cells(file, delimiter, header)), None)
    if first is None:
        raise Error(f"{files[0]} has no rows")
    names = first.schema.names
    schema = pa.schema((f"_c{at}", pa.string()) for at in range(len(names)))

    def read(batches: Batches) -> Batches:
        for file in (files[number] for number in numbers_in(batches)):
            for batch in _cells(file, delimiter, header):
                if batch.schema.names != names:
                    raise Error(f"{file} has other columns than {files[0]}")
                texts = [column.cast(pa.string()) for column in batch.columns]
                yield _without_empty_rows(pa.record_batch(texts, schema=schema))

    frame = numbered(spark_session, len(files)).mapInArrow(
        read, ", ".join(f"{name} string" for name in schema.names)
    )
    frame = frame.toDF(*names)
    if not shuffle:
        return frame
    # The draw comes before the exchange, whose order may differ when a task is repeated.
    draw = "tidemill_draw"
    frame = frame.withColumn(draw, functions.rand(0)).repartition(num_workers, draw)
    return frame.sortWithinPartitions(draw).drop(draw)
