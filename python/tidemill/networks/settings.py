from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from tidemill._engine import Error
from tidemill.data import Data, Path
from tidemill.networks.ready import ReadyModule
from tidemill.networks.runner import LossFunction
from tidemill.networks.updaters import AdamTensorUpdater, TensorUpdater, checked_updater
from tidemill.training.options import SchemaLines
from tidemill.training.stages import SessionDefault, register_stages


@dataclass(eq=False, kw_only=True, repr=False)
class Settings:
    """What an estimator takes, and hands on to its model. docs/networks.md describes each."""

    module: torch.nn.Module
    updater: TensorUpdater | None = None
    loss_function: LossFunction | None = None
    batch_size: int = SessionDefault(100)
    training_epoches: int = 1
    shuffle_training_dataset: bool = False
    seed: int = 0
    device: str | torch.device | None = None
    threads: int | None = None

    model_in_path: Path | None = None
    model_out_path: Path | None = None
    warm_start: bool = False
    max_sparse_feature_age: int | None = None
    min_count: int | None = None
    max_memory: int | str | None = None

    input_label_column_index: int = 1
    input_label_column_name: str | None = None
    input_weight_column_name: str | None = None
    negative_rate: float | None = None
    sampled_at: float | None = None
    header: bool | None = None
    column_names: SchemaLines | None = None
    delimiter: str | None = None
    quoting: bool | None = None
    output_label_column_name: str = "label"
    output_prediction_column_name: str = "rawPrediction"

    validation_data: Data | None = None
    patience: int | None = None
    validation_metric: str | None = None
    metric_update_interval: int | None = None
    quiet: bool = False

    # For Spark. A run on one machine only hands them on.
    worker_count: int = SessionDefault(1)
    server_count: int = SessionDefault(1)

    model_export_path: Path | None = None
    model_version: str | None = None
    experiment_name: str | None = None
    consul_host: str | None = None
    consul_port: int | None = None
    consul_endpoint_prefix: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.module, torch.nn.Module):
            raise TypeError(f"module must be an instance of a torch.nn.Module, not {self.module!r}")
        if checked_updater(self.updater) is None:
            ready = isinstance(self.module, ReadyModule)
            self.updater = self.module.dense_updater if ready else AdamTensorUpdater(1e-5)  # type: ignore[assignment]
        if self.output_label_column_name == self.output_prediction_column_name:
            raise Error("the output's label and prediction columns need different names")
        register_stages()

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name.startswith("_") or name == "module" or hasattr(type(self), name)):
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}")
        super().__setattr__(name, value)
