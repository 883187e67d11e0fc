"""The tutorial's network with AdaGrad embeddings: tower.py WAY WIDTHS BATCH TRAIN TEST SCORES

Prints the seconds of making the table and one pass. Only Tidemill reads text in that time; the
others start with batches of ids in memory. A way that ends in "+onednn" borrows Tidemill's linear
layers, and "dense" leaves out the embeddings.
"""

import contextlib
import functools
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

SIZE = 16
FEATURES = 39
DENSE_RATE = 1e-4
SPARSE_RATE = 0.02


def tower(normalization, widths):
    first, second = widths
    return torch.nn.Sequential(
        normalization(FEATURES * SIZE),
        torch.nn.Linear(FEATURES * SIZE, first),
        torch.nn.ReLU(),
        torch.nn.Linear(first, second),
        torch.nn.ReLU(),
        torch.nn.Linear(second, 1),
        torch.nn.Sigmoid(),
    )


class Normalization(torch.nn.Module):
    """On PyTorch's fused kernels."""

    def __init__(self, width):
        super().__init__()
        self.gamma = torch.nn.Parameter(torch.ones(width))
        self.beta = torch.nn.Parameter(torch.zeros(width))
        self.mean, self.var = torch.zeros(width), torch.ones(width)

    def forward(self, x):
        out = functional.batch_norm(x, self.mean, self.var, self.gamma, self.beta)
        if self.training:
            mean, var = torch.batch_norm_update_stats(x.detach(), None, None, 0)
            self.var = self.var.lerp(var + (mean - self.mean).square(), 0.1)
            self.mean = self.mean.lerp(mean, 0.1)
        return out


class SparseEmbedding:
    def __init__(self, rows):
        self.keys = rows.max() + 1

    def start(self):
        self.table = torch.empty(self.keys, SIZE).normal_(0, 0.01).requires_grad_()
        self.optimizer = torch.optim.Adagrad([self.table], SPARSE_RATE)

    def __call__(self, ids):
        return functional.embedding(ids, self.table, sparse=True).flatten(1)

    def step(self):
        self.optimizer.step()
        self.optimizer.zero_grad()


class TorchRecEmbedding:
    """FBGEMM's kernel, which updates in the backward pass, with a table for each feature."""

    def __init__(self, rows):
        import torchrec
        from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection

        ids = rows[:, 1:].long()
        self.before = torch.where(ids > 0, ids, ids.max()).amin(0) - 1
        self.names = [f"f{number}" for number in range(FEATURES)]
        self.jagged = torchrec.KeyedJaggedTensor
        configs = [
            torchrec.EmbeddingBagConfig(
                int(keys) + 1,
                SIZE,
                name,
                feature_names=[name],
                weight_init_max=0.017,
                weight_init_min=-0.017,
            )
            for name, keys in zip(self.names, ids.amax(0) - self.before, strict=True)
        ]
        self.make = functools.partial(
            FusedEmbeddingBagCollection, configs, device=torch.device("cpu")
        )

    def start(self):
        self.bags = self.make(torch.optim.Adagrad, {"lr": SPARSE_RATE})

    def prepared(self, ids):
        columns = ids.t()
        values = (columns - self.before[:, None])[columns > 0]
        lengths = (columns > 0).flatten().long()
        batch = self.jagged.from_lengths_sync(self.names, values, lengths)
        batch.offsets()
        return batch

    def __call__(self, batch):
        return self.bags(batch).values()

    def step(self):
        pass


class NoEmbedding:
    def __init__(self, rows):
        self.vectors = functools.cache(lambda rows: torch.randn(rows, FEATURES * SIZE))

    def start(self):
        pass

    def __call__(self, ids):
        return self.vectors(len(ids)).detach().requires_grad_()

    def step(self):
        pass


EMBEDDINGS = {"torch": SparseEmbedding, "torchrec": TorchRecEmbedding, "dense": NoEmbedding}


def run_peer(way, widths, batch_size, train, test):
    way, _, onednn = way.partition("+")
    linear = contextlib.nullcontext
    if onednn:
        source = Path(__file__).parents[2] / "python" / "tidemill" / "networks" / "linear.py"
        linear = runpy.run_path(str(source))["fast_linear"]
    # As Tidemill does, so that glibc keeps the tensors' memory between steps.
    torch.empty(31 << 20, dtype=torch.uint8)
    rows = torch.from_numpy(np.load(train))
    embedding = EMBEDDINGS[way](rows)
    prepared = getattr(embedding, "prepared", torch.Tensor.long)
    batches = [(prepared(part[:, 1:]), part[:, :1].float()) for part in rows.split(batch_size)]
    dense = tower(Normalization, widths)
    optimizer = torch.optim.Adam(dense.parameters(), DENSE_RATE, fused=True)

    started = time.perf_counter()
    embedding.start()
    with linear(dense):
        for ids, labels in batches:
            functional.binary_cross_entropy(dense(embedding(ids)), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
            embedding.step()
    seconds = time.perf_counter() - started

    dense.eval()
    with torch.no_grad():
        parts = torch.from_numpy(np.load(test))[:, 1:].split(4096)
        return seconds, torch.cat([dense(embedding(prepared(part))) for part in parts]).numpy()


def run_tidemill(widths, batch_size, train, test):
    import tidemill as ma

    with open(train) as file:
        features = file.readline().split()[1:]
    sparse = ma.EmbeddingSumConcat(
        SIZE,
        features=features,
        updater=ma.AdaGradTensorUpdater(SPARSE_RATE),
        initializer=ma.NormalTensorInitializer(var=0.01),
    )
    estimator = ma.PyTorchEstimator(
        module=torch.nn.Sequential(sparse, tower(ma.nn.Normalization, widths)),
        updater=ma.AdamTensorUpdater(DENSE_RATE),
        batch_size=batch_size,
        input_label_column_index=0,
        quiet=True,
    )
    started = time.perf_counter()
    model = estimator.fit(train)
    return time.perf_counter() - started, model.predict(test, quiet=True)


def main(way, widths, batch_size, train, test, scores):
    torch.manual_seed(0)
    job = [int(width) for width in widths.split("-")], int(batch_size), train, test
    seconds, predictions = run_tidemill(*job) if way == "tidemill" else run_peer(way, *job)
    np.save(scores, predictions.ravel())
    print(seconds)


main(*sys.argv[1:])
