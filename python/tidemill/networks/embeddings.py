"""Embedding operators: torch modules whose vectors live in the engine's table."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import json
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import torch

from tidemill._engine import Error, native
from tidemill.data import Path
from tidemill.networks.batch import Batch, Operator, Rows, random_seed
from tidemill.networks.eager import not_compiled
from tidemill.networks.initializers import (
    DefaultTensorInitializer,
    TensorInitializer,
    checked_initializer,
)
from tidemill.networks.transfers import host_buffer, host_floats, sent_to
from tidemill.networks.updaters import TensorUpdater, checked_updater
from tidemill.training.options import Columns, SchemaLines, column_list, schema_text

# A feature's (column, alias) pairs.
Fields: TypeAlias = list[tuple[str, str]]
# Lines as in a combine schema, or Fields, whose names may then hold any character.
Features: TypeAlias = Iterable[str | Sequence[Sequence[str]]]

_tables_left_out = contextvars.ContextVar("tables_left_out", default=False)


@contextlib.contextmanager
def without_tables() -> Iterator[None]:
    """Within this, state_dict() and copies leave out the tables, which may be most of memory."""
    token = _tables_left_out.set(True)
    try:
        yield
    finally:
        _tables_left_out.reset(token)


def parsed_features(path: SchemaLines | None, features: Features | None) -> list[Fields]:
    if features is None:
        if (text := schema_text(path)) is None:
            raise TypeError("give features, or the path of a combine schema")
        return native.parse_features(text)
    if path is not None:
        raise TypeError("give features or the path of a combine schema, but not both")
    if isinstance(features, str | os.PathLike):
        raise TypeError(f"features must be a list, such as [{features!r}]")
    parsed = []
    for feature in features:
        if isinstance(feature, str):
            parsed += native.parse_features(native.SchemaText(lines=[feature]))
        else:
            parsed.append([(column, alias) for column, alias in feature])
    return parsed


def numeric_columns(numeric: Columns, features: Iterable[Fields]) -> list[str]:
    names = column_list(numeric)
    columns = {column.lower() for feature in features for column, _ in feature}
    if unused := {name.lower() for name in names} - columns:
        raise Error(f"numeric names {min(unused)!r}, which is in no feature")
    return names


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, anchor: torch.Tensor, operator: EmbeddingOperator, pool: Callable[[], Any]
    ) -> torch.Tensor:
        ctx.operator = operator
        out, ctx.pooling = pool()
        return sent_to(out, anchor)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        operator = ctx.operator
        operator._gradients.append(operator.engine.backward(ctx.pooling, host_floats(gradients[0])))
        return torch.empty_like(operator.anchor), None, None


class EmbeddingOperator(Operator):
    """Looks up a vector for each key of each feature. `backward()` also updates those vectors."""

    _LAYOUT: ClassVar[str]
    engine: native.Embedding

    def __init__(
        self,
        embedding_size: int,
        column_name_file_path: SchemaLines | None = None,
        combine_schema_file_path: Path | Iterable[str] | None = None,
        delimiter: str | None = None,
        *,
        features: Features | None = None,
        column_names: SchemaLines | None = None,
        numeric: Columns = (),
        requires_grad: bool = True,
        updater: TensorUpdater | None = None,
        initializer: TensorInitializer | None = None,
        embedding_bag_mode: str = "sum",
    ) -> None:
        """Features come from a combine schema or from `features`: ["user", "user#item"].

        Column names are needed only for data without a header. `delimiter` also splits the values
        in a cell, and columns in `numeric` are keyed by bucket.
        """
        fields = parsed_features(combine_schema_file_path, features)
        columns = [column for feature in fields for column, _ in feature]
        if column_names is not None and column_name_file_path is not None:
            raise TypeError("give column_names or column_name_file_path, but not both")
        super().__init__(columns, column_name_file_path if column_names is None else column_names)
        self.features = fields
        self.numeric = numeric_columns(numeric, fields)
        self.embedding_size = embedding_size
        self.embedding_bag_mode = embedding_bag_mode
        self.delimiter = delimiter
        # An empty parameter stands for the table: autograd reaches it once all uses of the operator
        # have their gradients, and it follows .to() and .requires_grad_().
        self.anchor = torch.nn.Parameter(torch.empty(0), requires_grad)
        #: Used where `updater` is None. It is given the batch size.
        self.default_updater: Callable[[int], TensorUpdater] | None = None
        #: Counts the changes to the table.
        self.revision = 0
        self._start(random_seed())
        self.updater = updater
        self.initializer = initializer

    def _start(self, seed: int) -> None:
        separator = "" if self.delimiter in (None, "\001") else str(self.delimiter)
        self.engine = native.Embedding(
            self.features,
            self.numeric,
            separator,
            self.embedding_size,
            self._LAYOUT,
            self.embedding_bag_mode,
            seed,
        )
        self._gradients: list[native.Gradient] = []
        self._hooked: weakref.ref[torch.Tensor] | None = None
        #: The updater that an estimator has settled on for its run.
        self.run_updater: TensorUpdater | None = None

    @property
    def feature_count(self) -> int:
        return len(self.features)

    @property
    def key_count(self) -> int:
        return self.engine.keys

    @property
    def updater(self) -> TensorUpdater | None:
        return self._updater

    @updater.setter
    def updater(self, updater: TensorUpdater | None) -> None:
        self._updater = checked_updater(updater)

    @property
    def initializer(self) -> TensorInitializer | None:
        return self._initializer

    @initializer.setter
    def initializer(self, initializer: TensorInitializer | None) -> None:
        chosen = checked_initializer(initializer) or DefaultTensorInitializer()
        self.engine.set_initializer(*chosen.distribution((1, self.embedding_size)))
        self._initializer = initializer

    def take_table(self) -> native.Embedding:
        """Leaves the operator as it was before it learned."""
        table = self.engine
        self._start(table.seed)
        self.initializer = self._initializer
        return table

    def own_updater(self, batch_size: int) -> TensorUpdater | None:
        if self._updater is None and self.default_updater is not None:
            return self.default_updater(batch_size)
        return self._updater

    def _output_shape(self, batch: Batch, pooling: native.Pooling) -> tuple[int, int]:
        return pooling.vectors, self.embedding_size

    def _pool(self, batch: Batch, pooling: native.Pooling, adding: bool) -> Any:
        out = host_buffer(self._output_shape(batch, pooling), self.anchor)
        self.engine.forward(batch.engine, pooling, adding, out.numpy())
        return out, pooling

    def _vectors(self, rows: Rows) -> tuple[torch.Tensor, native.Pooling]:
        batch = self._batch(rows)
        pooling = native.Pooling(self.engine, batch.engine)
        anchor = self.anchor
        if not (anchor.requires_grad and torch.is_grad_enabled()):
            return sent_to(self._pool(batch, pooling, False)[0], anchor), pooling
        updater = self.run_updater or self.own_updater(len(batch))
        if updater is not None:
            self.engine.updater = updater.engine
        self._can_step = updater is not None or self.engine.learned
        # What is left is from a backward pass that failed or was only asked for gradients.
        self._gradients.clear()
        if self._hooked is None or self._hooked() is not anchor:
            anchor.register_post_accumulate_grad_hook(functools.partial(_step, weakref.ref(self)))
            self._hooked = weakref.ref(anchor)
        pool = functools.partial(self._pool, batch, pooling, self.training)
        return _Pool.apply(anchor, self, pool), pooling

    @not_compiled
    def _output(self, x: Rows) -> Any:
        return self._vectors(x)[0]

    def get_extra_state(self) -> dict[str, Any] | None:
        if _tables_left_out.get():
            return None
        return {
            "features": json.dumps([self.features, self.numeric]),
            "updater": str(self.engine.updater),
            "seed": self.engine.seed,
            "learned": self.engine.learned,
            "table": torch.from_numpy(self.engine.table_bytes()),
        }

    def set_extra_state(self, state: dict[str, Any] | None) -> None:
        if state is None:
            return
        if state["features"] != json.dumps([self.features, self.numeric]):
            raise Error("the state is that of an embedding with other features")
        updater = native.Updater(state["updater"], [])
        table = state["table"].cpu().numpy()
        self.revision += 1
        self.engine.load_table(table, updater, state["seed"], state["learned"])

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {**state, "engine": self.get_extra_state(), "_gradients": [], "_hooked": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._start(0)
        self.set_extra_state(state["engine"])
        self.initializer = self._initializer

    def extra_repr(self) -> str:
        return f"{self.embedding_size}, feature_count={self.feature_count}"


def _step(reference: weakref.ref[EmbeddingOperator], anchor: torch.Tensor) -> None:
    anchor.grad = None
    if (operator := reference()) is None:
        return
    gradients, operator._gradients = operator._gradients, []
    if not operator._can_step:
        raise Error(
            f"this {type(operator).__name__} has no updater: assign one, as in "
            "operator.updater = AdaGradTensorUpdater(0.05), or freeze it with requires_grad_(False)"
        )
    operator.revision += 1
    operator.engine.step(gradients)


def embeddings_of(module: torch.nn.Module) -> dict[str, EmbeddingOperator]:
    parts = module.named_modules()
    return {name: part for name, part in parts if isinstance(part, EmbeddingOperator)}


class EmbeddingSumConcat(EmbeddingOperator):
    """Gives [rows, feature_count * embedding_size]: each feature's pooled vector, side by side."""

    _LAYOUT = "concat"

    def _output_shape(self, batch: Batch, pooling: native.Pooling) -> tuple[int, int]:
        return len(batch), self.feature_count * self.embedding_size

    def forward(self, x: Rows) -> torch.Tensor:
        vectors: torch.Tensor = self._output(x)
        return vectors


class EmbeddingRangeSum(EmbeddingOperator):
    """Gives [rows, embedding_size]: the vectors of all of a row's keys, pooled."""

    _LAYOUT = "range"

    def forward(self, x: Rows) -> torch.Tensor:
        vectors: torch.Tensor = self._output(x)
        return vectors


class EmbeddingLookup(EmbeddingOperator):
    """Gives vectors [keys, embedding_size] and offsets [rows * feature_count].

    An offset is where the vectors of one feature of one row start, as `EmbeddingBag` takes them.
    """

    _LAYOUT = "lookup"

    def forward(self, x: Rows) -> tuple[torch.Tensor, torch.Tensor]:
        vectors, offsets = self._output(x)
        return vectors, offsets

    @not_compiled
    def _output(self, x: Rows) -> Any:
        vectors, pooling = self._vectors(x)
        return vectors, torch.from_numpy(pooling.offsets()[:-1]).to(vectors.device)
