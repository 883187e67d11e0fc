"""Rows on their way to a module's operators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import torch

from tidemill._engine import Error, native
from tidemill.data import Data, to_dataset
from tidemill.training.options import SchemaLines, filled, schema_text


class Batch:
    """Some rows, keyed for the operators of one module. It is what `forward` is given."""

    def __init__(self, engine: native.Minibatch) -> None:
        self.engine = engine

    def __len__(self) -> int:
        return len(self.engine)

    @property
    def labels(self) -> torch.Tensor:
        """0 or 1, of shape [rows, 1]."""
        return self._column(self.engine.labels())

    @property
    def weights(self) -> torch.Tensor:
        """Of shape [rows, 1]; all 1 without a weight column."""
        return self._column(self.engine.weights())

    @staticmethod
    def _column(values: Any) -> torch.Tensor:
        if not len(values):
            raise Error("these rows were read without a label")
        return torch.from_numpy(values).unsqueeze(1)

    def __getitem__(self, column: object) -> None:
        raise TypeError(f"a batch has no columns to index; read {column!r} with a Cast operator")


Rows: TypeAlias = Batch | Data | Mapping[str, Any]


class Operator(torch.nn.Module):
    """A module that reads columns."""

    engine: native.Embedding | native.Cast

    def __init__(self, columns: list[str], column_names: SchemaLines | None) -> None:
        super().__init__()
        text = schema_text(column_names)
        #: Of data without a header, by position.
        self.column_names = None if text is None else native.parse_column_names(text)
        known = {name.lower() for name in self.column_names or columns}
        for column in columns:
            if column.lower() not in known:
                raise Error(f"the column {column!r} is not among the names in {column_names}")

    def _batch(self, rows: Rows) -> Batch:
        if isinstance(rows, Batch):
            return rows
        if isinstance(rows, Mapping):
            import pyarrow as pa

            return self._batch(pa.table(dict(rows)))
        whole, *more = _batches(rows, self, native.TrainOptions())
        if more:
            raise Error("an operator takes one path or table; read several with read_batches")
        return whole


def operators_of(module: torch.nn.Module) -> dict[str, Operator]:
    found = {name: part for name, part in module.named_modules() if isinstance(part, Operator)}
    if not found:
        raise Error(
            f"{type(module).__name__} has no embedding or Cast operator among its attributes, "
            "so it reads no columns"
        )
    return found


def column_name_lines(module: torch.nn.Module) -> list[str] | None:
    """What the operators' column-name files say together, if they have any."""
    names: dict[int, str] = {}
    for operator in operators_of(module).values():
        for position, name in enumerate(operator.column_names or ()):
            if name and names.setdefault(position, name) != name:
                raise Error(
                    f"the operators name column {position} both {names[position]!r} and {name!r}; "
                    "give them one column-name file, and use column@alias in the features"
                )
    return [f"{position} {name}" for position, name in sorted(names.items())] or None


def names_for(
    module: torch.nn.Module, header: bool | None, column_names: SchemaLines | None
) -> native.SchemaText | None:
    if column_names is None and not header:
        column_names = column_name_lines(module)
    return schema_text(column_names)


def read_batches(
    data: Data,
    module: torch.nn.Module,
    *,
    label: str | int | None = None,
    weight: str | int | None = None,
    batch_size: int = 256,
    shuffle: bool = False,
    seed: int | None = None,
    header: bool | None = None,
    column_names: SchemaLines | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    threads: int | None = None,
) -> Iterator[Batch]:
    """One pass over `data` for a loop of your own. Other threads prepare the batches ahead.

    Without a `seed`, shuffling draws one from PyTorch's generator.
    """
    if shuffle and seed is None:
        seed = random_seed()
    options = filled(
        native.TrainOptions(),
        label=label,
        weight=weight,
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        header=header,
        delimiter=delimiter,
        quoting=quoting,
        threads=threads,
    )
    return _batches(data, module, options, header, column_names)


def random_seed() -> int:
    return int(torch.randint(1 << 62, (), device="cpu"))


def _batches(
    data: Data,
    module: torch.nn.Module,
    options: native.TrainOptions,
    header: bool | None = None,
    column_names: SchemaLines | None = None,
) -> Iterator[Batch]:
    engines = [operator.engine for operator in operators_of(module).values()]
    feed = native.Feed(
        to_dataset(data),
        [engine for engine in engines if isinstance(engine, native.Embedding)],
        [engine for engine in engines if isinstance(engine, native.Cast)],
        filled(options, column_names=names_for(module, header, column_names)),
    )
    return map(Batch, iter(feed.next, None))
