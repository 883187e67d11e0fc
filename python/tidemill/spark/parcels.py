"""Spark shuffles the engine's rows as parcels of bytes, which it need not decode."""

import concurrent.futures
import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from tidemill._engine import Error
from tidemill.spark.tasks import Batches

COLUMNS = "address long, part long, sender long, number long, content binary"


class Parcel(NamedTuple):
    address: int
    #: Of the plan.
    part: int
    sender: int
    number: int
    content: bytes

    def batch(self) -> pa.RecordBatch:
        return pa.record_batch({name: [value] for name, value in self._asdict().items()})


def delivered(parcels: Any, addresses: int) -> Any:
    """Those for one address come together, and in order."""
    # Spark hashes the addresses, and with as many partitions would often put two in one.
    return parcels.repartition(3 * addresses, "address").sortWithinPartitions(*Parcel._fields[:4])


def opened(batches: Batches) -> Iterator[Parcel]:
    for batch in batches:
        yield from (Parcel(**batch.slice(at, 1).to_pylist()[0]) for at in range(len(batch)))


def sent_by(
    work: Callable[[Callable[[int, bytes], None]], object], part: int, sender: int
) -> Batches:
    """What `work` sends, as it does so."""
    waiting: queue.Queue[tuple[int, bytes] | None] = queue.Queue(4)
    is_abandoned = threading.Event()

    def send(address: int, content: bytes) -> None:
        if is_abandoned.is_set():
            raise Error("the task was stopped")
        waiting.put((address, content))

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, send)
        future.add_done_callback(lambda _: None if is_abandoned.is_set() else waiting.put(None))
        try:
            for number, (address, content) in zip(itertools.count(), iter(waiting.get, None)):
                yield Parcel(address, part, sender, number, content).batch()
        finally:
            is_abandoned.set()
            while not waiting.empty():
                waiting.get()
        future.result()
