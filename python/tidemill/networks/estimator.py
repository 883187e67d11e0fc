import contextlib
import dataclasses
import json
from collections.abc import Iterator
from os.path import abspath
from pathlib import PurePath
from typing import Any

import torch

from tidemill._engine import Error, native
from tidemill.data import Data, Path, path_text, to_dataset
from tidemill.networks.batch import names_for
from tidemill.networks.onnx_export import require_exporter
from tidemill.networks.ownership import fitting, runner_of
from tidemill.networks.settings import Settings
from tidemill.networks.torch_model import PyTorchModel
from tidemill.training import schedule
from tidemill.training.maker import Maker
from tidemill.training.model import Stored
from tidemill.training.options import filled
from tidemill.training.stages import Fits, SessionDefault, is_spark_frame

_ROWS_TO_CHECK = 1000
# The report, where the tables are if they were not loaded, and rows to check an export on.
_Outcome = tuple[dict[str, Any], Stored | None, Data | None]


class PyTorchEstimator(Settings, Fits):
    """Trains `module` in place, from `model_in_path` if that is given."""

    def fit(self, dataset: Data) -> PyTorchModel:
        """One run over paths, a table or a Spark DataFrame. Saves and exports if asked."""
        self.__post_init__()
        self._check_export()
        loss = self.loss_function
        if (
            isinstance(loss, torch.nn.BCEWithLogitsLoss)
            or loss is torch.nn.functional.binary_cross_entropy_with_logits
        ):
            raise Error("loss_function is given probabilities and not logits; use BCELoss")
        options = filled(
            native.TrainOptions(),
            from_=self.model_in_path,
            out=self.model_out_path,
            label=self.input_label_column_name,
            label_index=self.input_label_column_index,
            weight=self.input_weight_column_name,
            header=self.header,
            column_names=names_for(self.module, self.header, self.column_names),
            delimiter=self.delimiter,
            quoting=self.quoting,
            batch_size=int(self.batch_size),
            epochs=self.training_epoches,
            shuffle=self.shuffle_training_dataset,
            seed=self.seed,
            threads=self.threads,
            max_feature_age=self.max_sparse_feature_age,
            min_count=self.min_count,
            max_memory=None if self.max_memory is None else str(self.max_memory),
            negative_rate=self.negative_rate,
            sampled_at=self.sampled_at,
            patience=self.patience,
            validation_metric=self.validation_metric,
            report_interval=self.metric_update_interval,
        )
        if learned := schedule.learned_already(options):
            report, stored, sample = self._take_over(learned, options)
        elif is_spark_frame(dataset):
            report, stored, sample = self._fit_on_spark(dataset, options)
        else:
            report, stored, sample = self._fit_here(dataset, options)
        schedule.note_training(options, report)
        self.module.eval()
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        settings["model_in_path"] = None
        model = PyTorchModel(**settings)
        model.model_in_path = self.model_in_path
        model.report, model._stored = report, stored
        if self.model_export_path is not None:
            self._export(model, self.model_export_path, sample)
        return model

    def _take_over(self, report: dict[str, Any], options: native.TrainOptions) -> _Outcome:
        """An earlier attempt at this period has trained `model_in_path`."""
        engine = native.load(options.from_ or "", Maker(self.module))
        if options.out not in (None, options.from_):
            engine.save(options.out or "")
        return report, None, None

    def _fit_here(self, dataset: Data, options: native.TrainOptions) -> _Outcome:
        data = to_dataset(dataset)
        validation = None if self.validation_data is None else to_dataset(self.validation_data)
        with self._maker(self.device) as maker:
            _, report = native.train(data, validation, None, options, maker, self.quiet)
        return json.loads(report), None, dataset if data.repeatable else None

    def _fit_on_spark(self, frame: Any, options: native.TrainOptions) -> _Outcome:
        from tidemill.spark import session, training

        if self.validation_data is not None:
            raise Error(training.NO_VALIDATION)
        if any(map(torch.nn.parameter.is_lazy, self.module.parameters())):
            raise Error("Spark's workers must start from the same weights; use no lazy layers")
        if isinstance(self.batch_size, SessionDefault):
            options.batch_size = session.setting(frame.sparkSession, "batchSize")
        counts, exports = (self.worker_count, self.server_count), self.model_export_path is not None
        with self._maker(None) as maker:
            _, stored, report = training.fit(
                frame, options, maker, counts, self.device, exports, self.quiet
            )
            runner_of(self.module).has_trained = True
        return report, stored, frame.limit(_ROWS_TO_CHECK).toArrow() if exports else None

    @contextlib.contextmanager
    def _maker(self, device: str | torch.device | None) -> Iterator[Maker]:
        will_load = self.model_in_path is not None
        with fitting(self.module, self.warm_start, will_load), Maker(self.module) as maker:
            assert self.updater is not None
            maker.expect_training(self.updater, self.loss_function, device)
            yield maker

    def _check_export(self) -> None:
        """What can be known before hours are spent on training."""
        if self.model_export_path is None:
            return
        require_exporter()
        path = path_text(self.model_export_path)
        native.check_export_destination(path)
        if self.model_version is not None:
            native.check_version(str(self.model_version))
        out = self.model_out_path
        if out is not None and PurePath(abspath(path_text(out))).is_relative_to(abspath(path)):
            raise Error("model_export_path needs a folder of its own, without model_out_path in it")

    def _export(self, model: PyTorchModel, path: Path, sample: Data | None) -> None:
        try:
            version, quiet = self.model_version, self.quiet
            model.export(path, sample=sample, version=version, threads=self.threads, quiet=quiet)
        except Error as error:
            saved = "" if self.model_out_path is None else " and saved"
            raise Error(f"{error} (the module was trained{saved})") from error.__cause__
