"""Models on Spark: one that is too large for the driver stays in its folder."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from pyspark import cloudpickle

from tidemill._engine import Error, native
from tidemill.data import Path
from tidemill.features.sources import location_of
from tidemill.spark.session import setting
from tidemill.training.maker import Maker
from tidemill.training.model import Model, Stored, model_of

if TYPE_CHECKING:
    import torch

# The driver also holds copies of a model that it sends to the executors.
_COPIES = 4


def packed(value: object) -> bytes:
    """For an executor. Modules go without their tables."""
    if "tidemill.networks" not in sys.modules:
        return bytes(cloudpickle.dumps(value))
    from tidemill.networks.embeddings import without_tables

    try:
        with without_tables():
            return bytes(cloudpickle.dumps(value))
    except TypeError as error:
        raise Error(f"the module cannot be sent to Spark's executors: {error}") from error


def loaded(spark: Any, url: str, maker: Maker, whole: bool) -> tuple[native.Model, Stored | None]:
    """Unless it must be `whole`, a large model comes without its rows, and with their place."""
    stored = Stored(url, *native.stored_generation(url))
    if stored.is_export:
        return native.load(url, maker), stored
    if whole or stored.bytes * _COPIES <= setting(spark, "coordinatorMemory"):
        return native.load(url, maker), None
    return native.load_hollow(url, stored.generation, maker), stored


def load(spark: Any, path: Path, module: torch.nn.Module | None = None) -> Model:
    """As `tm.load`, for `transform` on Spark, also with a model that no one machine can hold."""
    maker = Maker(module)
    engine, stored = loaded(spark, location_of(path), maker, False)
    model = model_of(engine, maker)
    model._stored = stored
    return model
