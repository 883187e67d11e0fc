"""Adds scores and labels to a table, and keeps it the kind of table that it was."""

from typing import Any

from tidemill._engine import Error, native
from tidemill.data import is_instance, to_dataset
from tidemill.training.options import filled


def _is_in_memory(data: object) -> bool:
    kinds = ("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table")
    return any(is_instance(data, *kind) for kind in kinds)


def _rows_of(batches: list[native.ScoredBatch]) -> Any:
    import pyarrow as pa

    tables = [pa.table(pa.record_batch(batch)) for batch in batches]
    try:
        return pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})
    except pa.ArrowException as error:
        raise Error(f"the files do not make one table, so use predict: {error}") from None


def refuse_name_in_use(names: list[str], score_name: str) -> None:
    if score_name in names:
        raise Error(
            f"the data already has a column {score_name!r}; "
            "choose another output_prediction_column_name"
        )


def refuse_other_label(names: list[str], label_name: str, label: str) -> None:
    if label_name in names and label_name.lower() != label.lower():
        raise Error(
            f"the data has a column {label_name!r} that is not the label {label!r}; "
            "choose another output_label_column_name"
        )


def scored(
    engine: native.Model, data: Any, names: tuple[str, str], threads: int | None, quiet: bool
) -> Any:
    """`names` are those of the label and the score."""
    if hasattr(data, "collect"):
        data = data.collect()
    options = filled(native.DataOptions(), threads=threads)
    batches = engine.transform(to_dataset(data), options, not _is_in_memory(data), quiet)
    return _with_scores(data, batches, engine.label, *names)


def _with_scores(
    data: Any, batches: list[native.ScoredBatch], label: str, label_name: str, score_name: str
) -> Any:
    import numpy as np
    import pyarrow as pa

    table = data if _is_in_memory(data) else _rows_of(batches)
    names = list(table.column_names if isinstance(table, pa.Table) else table.columns)
    scores = [batch.scores() for batch in batches]
    labels = [batch.labels() for batch in batches]
    added = {}
    if any(map(len, labels)):
        refuse_other_label(names, label_name, label)
        known = [
            y if len(y) else np.full(len(p), np.nan) for y, p in zip(labels, scores, strict=True)
        ]
        added[label_name] = np.concatenate(known)
    refuse_name_in_use(names, score_name)
    added[score_name] = np.concatenate([np.empty(0), *scores])

    if is_instance(table, "pandas", "DataFrame"):
        return table.assign(**added)
    if is_instance(table, "polars", "DataFrame"):
        import polars

        return table.with_columns(polars.Series(n, v, nan_to_null=True) for n, v in added.items())
    for name, values in added.items():
        column = pa.array(values, from_pandas=True)
        if name in names:
            table = table.set_column(names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    return table
