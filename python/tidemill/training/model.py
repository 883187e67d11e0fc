from __future__ import annotations

import json
import tempfile
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from tidemill._engine import Error, native
from tidemill.data import Data, Path, path_text, to_dataset
from tidemill.serving import registry
from tidemill.training import schedule
from tidemill.training.maker import Maker
from tidemill.training.options import SchemaLines, filled, schema_text
from tidemill.training.scored_tables import scored
from tidemill.training.stages import Transforms, is_spark_frame

if TYPE_CHECKING:
    import numpy as np
    import torch
    from numpy.typing import NDArray


class Stored(NamedTuple):
    """A model that Spark's executors read from its folder."""

    url: str
    generation: str
    bytes: int
    is_export: bool

    def current_url(self) -> str:
        if native.stored_generation(self.url)[0] != self.generation:
            raise Error("another run has replaced this model in its folder; load it again")
        return self.url


class Model(Transforms):
    """A model or an export, from `train` or `load`. Several threads may score with it at once."""

    #: What `tidemill train --json` prints. None for a model that was loaded.
    report: dict[str, Any] | None = None
    output_label_column_name = "label"
    output_prediction_column_name = "rawPrediction"
    _stored: Stored | None = None

    def __init__(self, engine: native.Model, report: dict[str, Any] | None = None) -> None:
        self._engine = engine
        self.report = report

    def predict(
        self,
        data: Data,
        *,
        header: bool | None = None,
        column_names: SchemaLines | None = None,
        delimiter: str | None = None,
        quoting: bool | None = None,
        threads: int | None = None,
        quiet: bool = False,
    ) -> NDArray[np.float32]:
        """The probability of a positive for each row, in order. Labels are not needed."""
        options = filled(
            native.DataOptions(),
            header=header,
            column_names=schema_text(column_names),
            delimiter=delimiter,
            quoting=quoting,
            threads=threads,
        )
        return self._engine.predict(to_dataset(data), options, quiet)

    def transform(self, dataset: Any) -> Any:
        """The rows with a column of probabilities, and with their labels as 0.0 or 1.0 if any.

        pandas, Polars and Spark give their own kind of table, and all other data a `pyarrow.Table`.
        """
        if is_spark_frame(dataset):
            from tidemill.spark.scoring import transform

            return transform(self, dataset)
        names = self.output_label_column_name, self.output_prediction_column_name
        threads, quiet = getattr(self, "threads", None), getattr(self, "quiet", False)
        return scored(self._engine, dataset, names, threads, quiet)

    def evaluate(
        self,
        data: Data,
        *,
        by: str | int | None = None,
        group: str | int | None = None,
        baseline: Model | Path | None = None,
        label: str | int | None = None,
        weight: str | int | None = None,
        sampled_at: float | None = None,
        header: bool | None = None,
        column_names: SchemaLines | None = None,
        delimiter: str | None = None,
        quoting: bool | None = None,
        threads: int | None = None,
        quiet: bool = False,
    ) -> dict[str, Any]:
        """AUC, log loss, calibration and more, as `tidemill evaluate --json` gives them."""
        options = filled(
            native.EvaluateOptions(),
            by=by,
            group=group,
            label=label,
            weight=weight,
            sampled_at=sampled_at,
            header=header,
            column_names=schema_text(column_names),
            delimiter=delimiter,
            quoting=quoting,
            threads=threads,
        )
        if baseline is not None and not isinstance(baseline, Model):
            baseline = load(baseline)
        other = None if baseline is None else baseline._engine
        return dict(json.loads(self._engine.evaluate(to_dataset(data), options, other, quiet)))

    def inspect(self) -> dict[str, Any]:
        """Keys, bytes, features and runs, as `tidemill inspect --json` gives them."""
        return dict(json.loads(self._engine.inspect()))

    def save(self, path: Path) -> None:
        """Saves to a new or empty folder, or replaces the model in one."""
        self._engine.save(path_text(path))

    def export(
        self,
        path: Path,
        *,
        bits: int = 32,
        version: str | int | None = None,
        sample: Data | None = None,
        tolerance: float | None = None,
        threads: int | None = None,
        quiet: bool = False,
    ) -> dict[str, Any]:
        """Writes the form that is served, having checked it, also on the first rows of `sample`."""
        options = filled(
            native.ExportOptions(), bits=bits, version=version, tolerance=tolerance, threads=threads
        )
        rows = None if sample is None else to_dataset(sample)
        report = native.export(self._engine, path_text(path), rows, options, quiet)
        schedule.note("exported", out=path_text(path))
        return dict(json.loads(report))

    def publish(
        self,
        name: str,
        version: str | int,
        to: Path | None = None,
        **settings: Unpack[registry.PublishSettings],
    ) -> dict[str, Any]:
        """Exports and publishes in one call, to a registry that is a folder."""
        if registry.registry_url(to).startswith("consul://"):
            raise Error("Consul only points to an export: call export(path), then tm.publish(path)")
        with tempfile.TemporaryDirectory(prefix="tidemill-") as folder:
            self.export(folder, version=version, quiet=settings.get("quiet", False))
            return registry.publish(folder, name, version, to, **settings)

    def __repr__(self) -> str:
        facts = self.inspect()
        return (
            f"<tidemill.Model {facts['model']} of {facts['label']!r}: "
            f"{len(facts['features'])} features, {facts['keys']:,} keys>"
        )


def model_of(engine: native.Model, maker: Maker, report: dict[str, Any] | None = None) -> Model:
    if not maker.modules:
        return Model(engine, report)
    from tidemill.networks.torch_model import PyTorchModel

    model = PyTorchModel(module=maker.modules[-1].eval())
    model.report = report
    return model


def load(path: Path, module: torch.nn.Module | None = None) -> Model:
    """Reads and verifies the model or export in a folder or at a URL. No code is run.

    A model that was trained from a module of your own is loaded into `module`.
    """
    maker = Maker(module)
    return model_of(native.load(path_text(path), maker), maker)
