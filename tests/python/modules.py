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
