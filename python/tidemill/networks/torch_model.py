from __future__ import annotations

from typing import Any

from tidemill._engine import native
from tidemill.data import Data, path_text, to_dataset
from tidemill.networks.batch import names_for
from tidemill.networks.ownership import hold, network_of
from tidemill.networks.runner import move_to
from tidemill.networks.settings import Settings
from tidemill.training.maker import Maker
from tidemill.training.model import Model
from tidemill.training.options import filled
from tidemill.training.scored_tables import is_in_memory, with_scores


class PyTorchModel(Settings, Model):
    """A trained module. Made with a `model_in_path`, it loads that model into the module."""

    def __post_init__(self) -> None:
        super().__post_init__()
        move_to(self.module, self.device)
        if self.model_in_path is not None:
            native.load(path_text(self.model_in_path), Maker(self.module))
            self.module.eval()
        hold(self)

    @property
    def _engine(self) -> native.Model:  # type: ignore[override]
        network = network_of(self.module)
        if not network.label:
            # No run has shown it the layout of its data.
            options = filled(
                native.TrainOptions(),
                label=self.input_label_column_name,
                header=self.header,
                column_names=names_for(self.module, self.header, self.column_names),
                delimiter=self.delimiter,
                quoting=self.quoting,
            )
            network.assume_layout(options)
        return network

    def transform(self, dataset: Data) -> Any:
        """The rows with a column of probabilities, and with their labels as 0.0 or 1.0 if any.

        pandas and Polars give their own kind of table, and all other data a `pyarrow.Table`.
        """
        if hasattr(dataset, "collect"):
            dataset = dataset.collect()
        engine = self._engine
        options = filled(native.DataOptions(), threads=self.threads)
        with_rows = not is_in_memory(dataset)
        batches = engine.transform(to_dataset(dataset), options, with_rows, self.quiet)
        names = self.output_label_column_name, self.output_prediction_column_name
        return with_scores(dataset, batches, engine.label, *names)
