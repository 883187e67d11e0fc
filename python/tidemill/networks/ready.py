"""Ready models. Their checkpoints say how to build them, so they load without any code."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import torch

from tidemill._engine import Error
from tidemill.networks.batch import Rows
from tidemill.networks.embeddings import (
    EmbeddingOperator,
    EmbeddingRangeSum,
    EmbeddingSumConcat,
    Features,
    numeric_columns,
    parsed_features,
)
from tidemill.networks.initializers import NormalTensorInitializer, ZeroTensorInitializer
from tidemill.networks.updaters import (
    AdaGradTensorUpdater,
    AdamTensorUpdater,
    FTRLTensorUpdater,
    SpelledUpdater,
    TensorUpdater,
)
from tidemill.training.options import Columns

Table = TypeVar("Table", bound=EmbeddingOperator)

_TABLE_SETTINGS = (
    "embedding_size",
    "column_name_path",
    "combine_schema_path",
    "features",
    "updater",
    "initializer",
)


# The loss is a batch's mean, so settings in the units of a gradient shrink with the batch.


def _wide_updater(features: int, size: int, batch_size: int) -> TensorUpdater:
    """Half the native logistic regression's rate, shared among the `size` weights of a key."""
    rate = min(max(1 / features, 0.07), 0.4) / 2
    return FTRLTensorUpdater(l1=0, l2=size / batch_size, alpha=rate / size, beta=0.1 / batch_size)


def _tower_updater(features: int, size: int, batch_size: int) -> TensorUpdater:
    return AdaGradTensorUpdater(0.04, float_stable_eps=(0.05 / batch_size) ** 2)


def _pairs_updater(features: int, size: int, batch_size: int) -> TensorUpdater:
    """A vector meets those of all other features, so many features need small steps."""
    return AdaGradTensorUpdater(min(0.5 / features, 0.1), float_stable_eps=(0.2 / batch_size) ** 2)


def _tower(inputs: int, widths: Sequence[int]) -> torch.nn.Sequential:
    """Linear layers with a ReLU after each but the last."""
    layers: list[torch.nn.Module] = []
    for before, after in itertools.pairwise([inputs, *widths]):
        layers += [torch.nn.Linear(before, after), torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1])


def _widths(name: str, widths: Sequence[int]) -> list[int]:
    if not all(0 < width <= 65_536 for width in widths) or not 0 < len(widths) <= 64:
        raise Error(f"{name} must be 1 to 64 widths from 1 to 65536, not {list(widths)}")
    return [int(width) for width in widths]


def _width(table: EmbeddingOperator) -> int:
    return table.feature_count * table.embedding_size


def _pairs(table: EmbeddingOperator, vectors: torch.Tensor) -> torch.Tensor:
    """The sum of the dot products of all pairs of features: half of (Σv)² - Σv²."""
    total = vectors.view(len(vectors), table.feature_count, -1).sum(1)
    twice: torch.Tensor = torch.linalg.vecdot(total, total) - torch.linalg.vecdot(vectors, vectors)
    return twice[:, None] / 2


class ReadyModule(torch.nn.Module):
    """Each table takes, after its prefix: `embedding_size`, `features` or `combine_schema_path`,
    `column_name_path`, `updater` and `initializer`. One without features takes `features`, or else
    those of another table.
    """

    NAME: ClassVar[str]
    PREFIXES: ClassVar[tuple[str, ...]]

    def __init__(
        self, features: Features | None, numeric: Columns, tables: dict[str, Any], **shape: Any
    ) -> None:
        super().__init__()
        known = [f"{prefix}_{name}" for prefix in self.PREFIXES for name in _TABLE_SETTINGS]
        for name in tables.keys() - known:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {name!r}")
        self._given = {name: value for name, value in tables.items() if value is not None}
        self._shape = shape
        self._features = {}
        for prefix in self.PREFIXES:
            own = [self._given.get(f"{prefix}_{n}") for n in ("combine_schema_path", "features")]
            if any(source is not None for source in own):
                self._features[prefix] = parsed_features(*own)
        if features is not None or not self._features:
            self._features[""] = parsed_features(None, features)
        self._numeric = numeric_columns(numeric, itertools.chain(*self._features.values()))
        #: For the dense layers, unless an estimator is given another.
        self.dense_updater: TensorUpdater = AdamTensorUpdater(5e-4)

    def _table(self, prefix: str, kind: type[Table], paired: bool = False) -> Table:
        features = self._features.get(prefix) or [*self._features.values()][-1]
        columns = {column.lower() for feature in features for column, _ in feature}
        wide = prefix == "wide"
        first_values = ZeroTensorInitializer() if wide else NormalTensorInitializer(var=0.01)
        table = kind(
            self._given.get(f"{prefix}_embedding_size", 16),
            self._given.get(f"{prefix}_column_name_path"),
            features=features,
            numeric=[name for name in self._numeric if name.lower() in columns],
            updater=self._given.get(f"{prefix}_updater"),
            initializer=self._given.get(f"{prefix}_initializer", first_values),
        )
        rule = _wide_updater if wide else _pairs_updater if paired else _tower_updater
        table.default_updater = functools.partial(rule, len(features), table.embedding_size)
        return table

    def _finish(self) -> None:
        self._as_built = repr(self)

    def tables(self) -> dict[str, EmbeddingOperator]:
        return {prefix: part for prefix, part in self.named_children() if prefix in self.PREFIXES}  # type: ignore[misc]

    def recipe(self) -> dict[str, Any]:
        tables = {}
        for prefix, table in self.tables().items():
            first_values = table.initializer or NormalTensorInitializer()
            tables[prefix] = {
                "features": table.features,
                "embedding_size": table.embedding_size,
                "updater": table.updater and str(table.updater),
                "initializer": first_values.distribution((1, table.embedding_size)),
            }
        return {
            "tables": tables,
            "numeric": self._numeric,
            "shape": self._shape,
            "dense_updater": str(self.dense_updater),
        }


class FMModule(ReadyModule):
    """A factorization machine (Rendle, 2010). Its tables are `wide` and `deep_sparse`."""

    NAME = "fm_module"
    PREFIXES = ("wide", "deep_sparse")

    def __init__(
        self,
        features: Features | None = None,
        *,
        numeric: Columns = (),
        deep_dense_hidden_units: Sequence[int] = (1024, 512),
        **tables: Any,
    ) -> None:
        """`deep_dense_hidden_units` is taken as in MindAlpha, though an FM has no such layers."""
        super().__init__(features, numeric, tables)
        self.wide = self._table("wide", EmbeddingRangeSum)
        self.deep_sparse = self._table("deep_sparse", EmbeddingSumConcat, paired=True)
        self.bias = torch.nn.Parameter(torch.zeros(1))
        self._finish()

    def forward(self, x: Rows) -> torch.Tensor:
        pairs = _pairs(self.deep_sparse, self.deep_sparse(x))
        return torch.sigmoid(self.wide(x).sum(1, keepdim=True) + pairs + self.bias)


class WideAndDeepModule(ReadyModule):
    """Cheng et al., 2016. Its tables are `wide` and `deep_sparse`."""

    NAME = "wide_and_deep"
    PREFIXES = ("wide", "deep_sparse")

    def __init__(
        self,
        features: Features | None = None,
        *,
        numeric: Columns = (),
        deep_dense_hidden_units: Sequence[int] = (1024, 512),
        **tables: Any,
    ) -> None:
        widths = _widths("deep_dense_hidden_units", deep_dense_hidden_units)
        super().__init__(features, numeric, tables, deep_dense_hidden_units=widths)
        self.wide = self._table("wide", EmbeddingRangeSum)
        self.deep_sparse = self._table("deep_sparse", EmbeddingSumConcat)
        self.deep_dense = _tower(_width(self.deep_sparse), [*widths, 1])
        self._finish()

    def forward(self, x: Rows) -> torch.Tensor:
        deep = self.deep_dense(self.deep_sparse(x))
        return torch.sigmoid(self.wide(x).sum(1, keepdim=True) + deep)


class DeepFMModule(ReadyModule):
    """Guo et al., 2017. Its tables are `wide`, `deep_sparse` and `cross_sparse`.

    Unless `cross_sparse` is given a setting, the FM shares the tower's vectors, as in the paper.
    """

    NAME = "deepfm"
    PREFIXES = ("wide", "cross_sparse", "deep_sparse")

    def __init__(
        self,
        features: Features | None = None,
        *,
        numeric: Columns = (),
        deep_dense_hidden_units: Sequence[int] = (1024, 512),
        **tables: Any,
    ) -> None:
        widths = _widths("deep_dense_hidden_units", deep_dense_hidden_units)
        super().__init__(features, numeric, tables, deep_dense_hidden_units=widths)
        shared = not any(name.startswith("cross_sparse_") for name in self._given)
        self.wide = self._table("wide", EmbeddingRangeSum)
        self.cross_sparse = (
            None if shared else self._table("cross_sparse", EmbeddingSumConcat, paired=True)
        )
        self.deep_sparse = self._table("deep_sparse", EmbeddingSumConcat, paired=shared)
        self.deep_dense = _tower(_width(self.deep_sparse), [*widths, 1])
        self._finish()

    def forward(self, x: Rows) -> torch.Tensor:
        vectors = self.deep_sparse(x)
        if self.cross_sparse is None:
            pairs = _pairs(self.deep_sparse, vectors)
        else:
            pairs = _pairs(self.cross_sparse, self.cross_sparse(x))
        return torch.sigmoid(self.wide(x).sum(1, keepdim=True) + pairs + self.deep_dense(vectors))


class DCNv2Module(ReadyModule):
    """Wang et al., 2021: low-rank cross layers beside a tower. Its table is `deep_sparse`."""

    NAME = "dcn"
    PREFIXES = ("deep_sparse",)

    def __init__(
        self,
        features: Features | None = None,
        *,
        numeric: Columns = (),
        deep_dense_hidden_units: Sequence[int] = (1024, 512),
        cross_layers: int = 2,
        cross_rank: int = 64,
        **tables: Any,
    ) -> None:
        widths = _widths("deep_dense_hidden_units", deep_dense_hidden_units)
        ranks = _widths("cross_rank for each of cross_layers", [cross_rank] * min(cross_layers, 65))
        shape = {"cross_layers": cross_layers, "cross_rank": cross_rank}
        super().__init__(features, numeric, tables, deep_dense_hidden_units=widths, **shape)
        self.deep_sparse = self._table("deep_sparse", EmbeddingSumConcat)
        width = _width(self.deep_sparse)
        self.cross = torch.nn.ModuleList(
            torch.nn.Sequential(torch.nn.Linear(width, r, bias=False), torch.nn.Linear(r, width))
            for r in ranks
        )
        self.cross_out = torch.nn.Linear(width, 1, bias=False)
        self.deep_dense = _tower(width, [*widths, 1])
        self._finish()

    def forward(self, x: Rows) -> torch.Tensor:
        crossed = first = self.deep_sparse(x)
        for layer in self.cross:
            crossed = torch.addcmul(crossed, first, layer(crossed))
        return torch.sigmoid(self.cross_out(crossed) + self.deep_dense(first))


class TwoTowerModule(ReadyModule):
    """Scores by the dot product of a user's vector and an item's, so either can be indexed.

    Its tables are `user` and `item`, and both need features of their own.
    """

    NAME = "two_tower"
    PREFIXES = ("user", "item")

    def __init__(
        self,
        user_features: Features | None = None,
        item_features: Features | None = None,
        *,
        numeric: Columns = (),
        deep_dense_hidden_units: Sequence[int] = (256, 64),
        **tables: Any,
    ) -> None:
        widths = _widths("deep_dense_hidden_units", deep_dense_hidden_units)
        tables |= {"user_features": user_features, "item_features": item_features}
        super().__init__(None, numeric, tables, deep_dense_hidden_units=widths)
        if len(self._features) < 2:
            raise TypeError("TwoTowerModule needs both user_features and item_features")
        self.user = self._table("user", EmbeddingSumConcat)
        self.item = self._table("item", EmbeddingSumConcat)
        self.user_tower = _tower(_width(self.user), widths)
        self.item_tower = _tower(_width(self.item), widths)
        self.bias = torch.nn.Parameter(torch.zeros(1))
        self._finish()

    def user_vectors(self, x: Rows) -> torch.Tensor:
        """Needs only the user's columns."""
        vectors: torch.Tensor = self.user_tower(self.user(x))
        return vectors

    def item_vectors(self, x: Rows) -> torch.Tensor:
        """Needs only the item's columns."""
        vectors: torch.Tensor = self.item_tower(self.item(x))
        return vectors

    def forward(self, x: Rows) -> torch.Tensor:
        match = torch.linalg.vecdot(self.user_vectors(x), self.item_vectors(x))
        return torch.sigmoid(match[:, None] + self.bias)


CLASSES: dict[str, type[ReadyModule]] = {
    kind.NAME: kind
    for kind in (FMModule, WideAndDeepModule, DeepFMModule, DCNv2Module, TwoTowerModule)
}


def name_of(module: torch.nn.Module) -> str | None:
    """None for any module that its recipe would not build: a subclass, or one that was altered."""
    if isinstance(module, ReadyModule) and type(module) in CLASSES.values():
        return module.NAME if repr(module) == module._as_built else None
    return None


def from_recipe(name: str, recipe: dict[str, Any]) -> ReadyModule:
    if name not in CLASSES:
        raise Error(f"this Tidemill does not know the model {name!r}; upgrade it")
    shape = ("deep_dense_hidden_units", "cross_layers", "cross_rank")
    settings = {key: value for key, value in recipe["shape"].items() if key in shape}
    for prefix, table in recipe["tables"].items():
        settings[f"{prefix}_features"] = table["features"]
        settings[f"{prefix}_embedding_size"] = table["embedding_size"]
        settings[f"{prefix}_updater"] = table["updater"] and SpelledUpdater(table["updater"])
        settings[f"{prefix}_initializer"] = NormalTensorInitializer(*table["initializer"])
    build: Callable[..., ReadyModule] = CLASSES[name]
    with torch.random.fork_rng([]):
        module = build(numeric=recipe["numeric"], **settings)
    module.dense_updater = SpelledUpdater(recipe["dense_updater"])
    return module
