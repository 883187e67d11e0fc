"""A training run on Spark: the driver coordinates, and workers learn through parameter servers."""

import contextlib
import itertools
import json
import pickle
import tempfile
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import to_dataset
from tidemill.features.sources import location_of
from tidemill.spark.crew import Crew
from tidemill.spark.models import loaded, packed
from tidemill.spark.tasks import REPORT, Batches, as_report, collected, empty_row
from tidemill.training.maker import Maker
from tidemill.training.model import Model, Stored
from tidemill.training.run import train
from tidemill.training.stages import Fits, register_stages

NO_VALIDATION = "a run on Spark takes no validation data; transform it afterwards"
_SURVEYED_ROWS = 20_000


@dataclass(frozen=True)
class _Training:
    plan: str
    #: The module, its updater, loss and device; or None for a native learner.
    network: bytes
    workers: int
    repeats: bool
    quiet: bool

    def keeper(self, index: int, count: int, threads: int) -> native.Keeper:
        return native.Keeper.for_training(self.plan, index, count, threads)

    def serve(self, keeper: native.Keeper, server: native.ParameterServer) -> Batches:
        yield as_report(keeper.train(server))

    def work(self, link: native.Link, rank: int, rows: Batches, threads: int) -> Batches:
        module, *training = pickle.loads(self.network) or [None]
        with Maker(module) as maker:
            if module is not None:
                from tidemill.networks.normalization import keep_pace

                keep_pace(module, self.workers)
                maker.expect_training(*training)
            data = self._dataset(rows, maker)
            quiet = self.quiet or rank > 0
            report = native.train_share(self.plan, link, data, maker, threads, quiet)
        yield as_report(report)

    def _dataset(self, rows: Batches, cleanup: contextlib.ExitStack) -> native.Dataset | None:
        if (first := next(rows, None)) is None:
            return None
        rows = itertools.chain([first], rows)
        if not self.repeats:
            return to_dataset(pa.RecordBatchReader.from_batches(first.schema, rows))
        spool = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with pa.ipc.new_stream(spool, first.schema) as writer:
            for batch in rows:
                writer.write(batch)
        spool.flush()
        mapped = pa.memory_map(f"/proc/self/fd/{spool.fileno()}")
        return to_dataset(pa.ipc.open_stream(mapped).read_all())


def _sample(frame: Any, is_surveyed: bool) -> Any:
    return frame.limit(_SURVEYED_ROWS).toArrow() if is_surveyed else empty_row(frame)


def _only(frame: Any, columns: list[str]) -> Any:
    """Columns that go by position, or lie in a struct, need the others too."""
    wanted = {name.lower() for name in columns}
    kept = [name for name in frame.columns if name.lower() in wanted]
    if len(kept) < len(wanted) or frame.columns[0] == "_c0":
        return frame
    return frame.select(*(f"`{name.replace('`', '``')}`" for name in kept))


def fit(
    frame: Any,
    options: native.TrainOptions,
    maker: Maker,
    counts: tuple[int, int],
    device: object,
    whole: bool,
    quiet: bool,
) -> tuple[native.Model, Stored | None, dict[str, Any]]:
    """Also gives the report, and where the rows are of a model that is not loaded `whole`."""
    if options.patience is not None or options.validation_metric is not None:
        raise Error(NO_VALIDATION)
    crew = Crew.on(frame.sparkSession, *counts)
    with contextlib.ExitStack() as cleanup:
        if options.out is None:
            options.out = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tidemill-"))
            whole = True
        options.out = out = location_of(options.out)
        if options.from_ is not None:
            options.from_ = location_of(options.from_)
        sample = to_dataset(_sample(frame, options.from_ is None and not maker.modules))
        coordinator = native.Coordinator(sample, options, maker, quiet)
        cleanup.callback(coordinator.close)
        module, training = maker.modules[-1] if maker.modules else None, maker.training
        maker.close()
        network = training and (module, training.updater, training.loss_function, device)
        roles = _Training(
            coordinator.plan(), packed(network), crew.workers, options.epochs > 1, quiet
        )
        try:
            reports = collected(crew.run(_only(frame, coordinator.columns()), roles, REPORT))
        except Error as error:
            raise Error(f"{error} (nothing was saved)") from error.__cause__
        if not reports:
            # Spark skips a stage that has no input.
            raise Error("the DataFrame has no rows")
        report = coordinator.finish(reports[: crew.workers], reports[crew.workers :], quiet)
        engine, stored = loaded(frame.sparkSession, out, Maker(module), whole)
    register_stages()
    return engine, stored, json.loads(report)


class Estimator(Fits):
    """`tm.train` with these options, as a stage of a `pyspark.ml.Pipeline`."""

    def __init__(self, **options: Any) -> None:
        self.options = options
        register_stages()

    def fit(self, dataset: Any) -> Model:
        return train(dataset, **self.options)
