"""PyTorch modules for the tests."""

import tidemill as ma
import torch


class Small(torch.nn.Module):
    """Has one of everything that a checkpoint must keep."""

    def __init__(self, features=("user", "item", "slot", "user#slot"), dropout=0.2, width=8):
        super().__init__()
        self.sparse = ma.EmbeddingSumConcat(
            4,
            features=features,
            updater=ma.AdaGradTensorUpdater(0.1),
            initializer=ma.NormalTensorInitializer(var=0.05),
        )
        self.wide = ma.EmbeddingRangeSum(1, features=["user", "price"], numeric=["price"])
        self.wide.initializer = ma.ZeroTensorInitializer()
        self.price = ma.Cast(["price"])
        inputs = self.sparse.feature_count * 4 + 1
        self.dense = torch.nn.Sequential(
            ma.nn.Normalization(inputs),
            torch.nn.Linear(inputs, width),
            torch.nn.BatchNorm1d(width),
            torch.nn.ReLU(),
            torch.nn.Dropout(dropout),
            torch.nn.Linear(width, 1),
        )

    def forward(self, x):
        inputs = torch.cat([self.sparse(x), self.price(x).log1p()], 1)
        return torch.sigmoid(self.dense(inputs) + self.wide(x))


def small(seed=0, **shape):
    torch.manual_seed(seed)
    return Small(**shape)


def fit(data, module=None, **settings):
    defaults = {
        "input_label_column_name": "click",
        "updater": ma.AdamTensorUpdater(0.003),
        "threads": 1,
        "quiet": True,
    }
    return ma.PyTorchEstimator(module=module or small(), **defaults | settings).fit(data)


class EveryOperator(torch.nn.Module):
    """Also does what tracing finds hard: `len`, changes in place, bags and a subclass."""

    class Doubled(ma.EmbeddingRangeSum):
        def forward(self, x):
            return super().forward(x).mul_(2)

    def __init__(self):
        super().__init__()
        first = {"initializer": ma.NormalTensorInitializer(var=0.3)}
        self.keys = ma.EmbeddingLookup(4, features=["tags", "item"], **first)
        self.most = ma.EmbeddingSumConcat(
            4, features=["tags", "user"], embedding_bag_mode="max", **first
        )
        self.mean = self.Doubled(4, features=["tags", "slot"], embedding_bag_mode="mean", **first)
        self.unused = ma.EmbeddingRangeSum(2, features=["user"])
        self.slot = ma.Cast(["slot"], dtype=torch.int64)
        self.by_slot = torch.nn.Embedding(5, 2)
        self.dense = torch.nn.Sequential(torch.nn.LayerNorm(38), torch.nn.Linear(38, 1))

    def forward(self, x):
        vectors, offsets = self.keys(x)
        bags = [
            torch.nn.functional.embedding_bag(
                torch.arange(len(vectors)), vectors, offsets, mode=mode
            )
            for mode in ("sum", "mean", "max")
        ]
        parts = [*bags, self.most(x), self.mean(x), self.by_slot(self.slot(x))]
        return torch.sigmoid(self.dense(torch.cat([part.reshape(len(x), -1) for part in parts], 1)))
