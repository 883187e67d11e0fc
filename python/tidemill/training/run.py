import json
import tempfile
from collections.abc import Sequence

from tidemill._engine import Error, native
from tidemill.data import Data, Path, to_dataset
from tidemill.training import schedule
from tidemill.training.maker import Maker
from tidemill.training.model import Model, load, model_of
from tidemill.training.options import Columns, SchemaLines, column_list, filled, schema_text
from tidemill.training.stages import SessionDefault, is_spark_frame

_UNSTATED = SessionDefault(1)


def train(
    data: Data,
    label: str | int | None = None,
    *,
    out: Path | None = None,
    model: str | None = None,
    from_: Path | Model | None = None,
    test: Data | None = None,
    header: bool | None = None,
    column_names: SchemaLines | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    combine_schema: SchemaLines | None = None,
    numeric: Columns = (),
    categorical: Columns = (),
    ignore: Columns = (),
    weight: str | int | None = None,
    negative_rate: float | None = None,
    sampled_at: float | None = None,
    min_count: int | None = None,
    max_feature_age: int | None = None,
    max_memory: int | str | None = None,
    epochs: int | None = None,
    factors: int | None = None,
    updater: str | None = None,
    factor_updater: str | None = None,
    batch_size: int | None = None,
    hidden_units: Sequence[int] | None = None,
    user_features: Columns = (),
    dense_updater: str | None = None,
    shuffle: bool | None = None,
    validation: Data | None = None,
    patience: int | None = None,
    validation_metric: str | None = None,
    device: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    worker_count: int = _UNSTATED,
    server_count: int = _UNSTATED,
    quiet: bool = False,
) -> Model:
    """Trains a model on `data`, or continues `from_`, and saves it to `out` if given.

    `data` is a path, folder, glob or URL, a list of them, or an Arrow, pandas or Polars table; or
    a Spark DataFrame, which workers and servers then learn from on Spark. The options are those of
    `tidemill train`. The run's figures are in the result's `report`.
    """
    if isinstance(from_, Model) and from_._stored is not None:
        from_ = from_._stored.current_url()
    if isinstance(from_, Model):
        arguments = dict(locals())
        with tempfile.TemporaryDirectory(prefix="tidemill-") as folder:
            from_.save(folder)
            arguments["from_"] = folder
            return train(**arguments)
    options = filled(
        native.TrainOptions(),
        label=label,
        out=out,
        model=model,
        from_=from_,
        header=header,
        column_names=schema_text(column_names),
        delimiter=delimiter,
        quoting=quoting,
        combine_schema=schema_text(combine_schema),
        numeric=column_list(numeric),
        categorical=column_list(categorical),
        ignore=column_list(ignore),
        weight=weight,
        negative_rate=negative_rate,
        sampled_at=sampled_at,
        min_count=min_count,
        max_feature_age=max_feature_age,
        max_memory=None if max_memory is None else str(max_memory),
        epochs=epochs,
        factors=factors,
        updater=updater,
        factor_updater=factor_updater,
        batch_size=batch_size,
        hidden_units=hidden_units,
        dense_updater=dense_updater,
        shuffle=shuffle,
        patience=patience,
        validation_metric=validation_metric,
        device=None if is_spark_frame(data) else device,
        user_features=column_list(user_features),
        seed=seed,
        threads=threads,
    )
    if report := schedule.learned_already(options):
        trained = load(options.from_ or "")
        trained.report = report
        if options.out not in (None, options.from_):
            trained.save(options.out or "")
    elif is_spark_frame(data):
        trained = _on_spark(
            data, validation, test, options, (worker_count, server_count), device, quiet
        )
    else:
        trained = _here(data, validation, test, options, quiet)
    schedule.note_training(options, trained.report)
    return trained


def _on_spark(
    frame: Data,
    validation: Data | None,
    test: Data | None,
    options: native.TrainOptions,
    counts: tuple[int, int],
    device: str | None,
    quiet: bool,
) -> Model:
    from tidemill.spark.training import NO_VALIDATION, fit

    if validation is not None:
        raise Error(NO_VALIDATION)
    with Maker() as maker:
        engine, stored, report = fit(frame, options, maker, counts, device, test is not None, quiet)
    trained = model_of(engine, maker, report)
    trained._stored = stored
    if test is not None:
        report["test"] = trained.evaluate(test, quiet=quiet)
    return trained


def _here(
    data: Data,
    validation: Data | None,
    test: Data | None,
    options: native.TrainOptions,
    quiet: bool,
) -> Model:
    validating, testing = (
        None if rows is None else to_dataset(rows) for rows in (validation, test)
    )
    with Maker() as maker:
        engine, report = native.train(to_dataset(data), validating, testing, options, maker, quiet)
    return model_of(engine, maker, json.loads(report))
