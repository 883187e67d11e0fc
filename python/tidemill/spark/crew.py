"""Runs workers and parameter servers side by side, as the tasks of one barrier stage."""

import dataclasses
import secrets
import socket
import time
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa
from pyspark import BarrierTaskContext, TaskContext

from tidemill._engine import Error, native
from tidemill.spark.parcels import COLUMNS, Parcel, opened
from tidemill.spark.session import positive, setting
from tidemill.spark.tasks import Batches, mapped
from tidemill.training.stages import SessionDefault

_ROWS_IN_A_PARCEL = 1024
# Spark reports the first failure, which should be the cause and not what follows from it.
_SECONDS_FOR_THE_CAUSE = 5


class Roles(Protocol):
    def keeper(self, index: int, count: int, threads: int) -> native.Keeper: ...
    def serve(self, keeper: native.Keeper, server: native.ParameterServer) -> Batches: ...
    def work(self, link: native.Link, rank: int, rows: Batches, threads: int) -> Batches: ...


@dataclass(frozen=True)
class Crew:
    workers: int
    servers: int
    token: str = dataclasses.field(default_factory=secrets.token_hex, repr=False)

    @classmethod
    def on(cls, spark: Any, workers: int, servers: int) -> "Crew":
        """Fails unless Spark can run them all at once."""
        if isinstance(workers, SessionDefault):
            workers = setting(spark, "workerCount")
        if isinstance(servers, SessionDefault):
            servers = setting(spark, "serverCount")
        positive(worker_count=workers, server_count=servers)
        context = spark.sparkContext
        inner = context._jsc.sc()
        profile = inner.resourceProfileManager().defaultResourceProfile()
        # A new session's executors may be on their way.
        patience = 0 if inner.isLocal() else setting(spark, "executorWaitSeconds")
        while (slots := inner.maxNumConcurrentTasks(profile)) < workers + servers:
            if time.time() > context.startTime / 1000 + patience:
                raise Error(
                    f"worker_count {workers} and server_count {servers} need {workers + servers} "
                    f"tasks at once, and Spark ({context.master}) has slots for {slots}"
                    + (
                        "; for slow executors, raise spark.tidemill.executorWaitSeconds"
                        if patience
                        else ""
                    )
                )
            time.sleep(0.2)
        return cls(workers, servers)

    def run(self, frame: Any, roles: Roles, columns: Any) -> Any:
        """What the roles yield, as a frame with these columns. Each worker gets a share of rows."""
        parcels = mapped(frame, self._deal, COLUMNS)
        dealt = parcels.repartitionById(
            self.workers + self.servers, parcels["address"].cast("int")
        ).sortWithinPartitions("sender", "number")
        return dealt.mapInArrow(lambda batches: self._task(roles, batches), columns, barrier=True)

    def _deal(self, batches: Batches) -> Batches:
        """In turn, so that all workers pass through the data's time together."""
        sender, number = TaskContext.get().partitionId(), 0
        for batch in filter(len, batches):
            size = -(-len(batch) // -(-len(batch) // _ROWS_IN_A_PARCEL))
            for first in range(0, len(batch), size):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write(batch.slice(first, size))
                content = sink.getvalue().to_pybytes()
                yield Parcel(number % self.workers, 0, sender, number, content).batch()
                number += 1

    def _task(self, roles: Roles, batches: Batches) -> Batches:
        context = BarrierTaskContext.get()
        rank, threads = context.partitionId(), context.cpus()
        try:
            if rank < self.workers:
                addresses = context.allGather("")[self.workers :]
                link = native.Link(addresses, self.token, rank, self.workers)
                rows = (pa.ipc.open_stream(p.content).read_next_batch() for p in opened(batches))
                yield from roles.work(link, rank, rows, threads)
                return
            keeper = roles.keeper(rank - self.workers, self.servers, threads)
            host = context.getTaskInfos()[rank].address.rpartition(":")[0]
            server = native.ParameterServer(socket.gethostbyname(host), self.token, self.workers)
            context.allGather(server.address())
            yield from roles.serve(keeper, server)
        except native.PeerLost as error:
            time.sleep(_SECONDS_FOR_THE_CAUSE)
            raise Error(str(error)) from None
