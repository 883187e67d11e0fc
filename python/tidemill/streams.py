"""Rows that the engine hands over as an Arrow stream."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from tidemill._engine import Error


@dataclass
class _Stream:
    capsule: object

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


def reader_of(capsule: object) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_stream(_Stream(capsule))


def read_all(reader: pa.RecordBatchReader) -> pa.Table:
    try:
        with reader:
            return reader.read_all()
    except pa.ArrowInvalid as error:
        raise Error(str(error)) from None


def engine_batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except pa.ArrowInvalid as error:
        raise Error(str(error)) from None
