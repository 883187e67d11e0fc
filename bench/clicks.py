"""Seeded click logs in the shape of Criteo's: Zipf ids, missing cells, and planted effects."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

# Possible values per column. Three million rows meet about two million of them.
COUNT_RANGES = (60, 5000, 2000, 100, 60000, 4000, 1200, 400, 2500, 8, 100, 150, 300)
ID_RANGES = (
    *(1400, 550, 2_000_000, 500_000, 300, 20, 12000, 600, 3, 60000, 5000, 1_500_000, 3000),
    *(26, 12000, 1_000_000, 10, 5000, 2000, 4, 1_200_000, 16, 15, 150_000, 90, 80000),
)
RANGES = COUNT_RANGES + ID_RANGES
NAMES = [f"i{n + 1}" for n in range(13)] + [f"c{n + 1}" for n in range(26)]
MISSING = {0: 0.45, 2: 0.2, 3: 0.2, 5: 0.2, 9: 0.45, 11: 0.75, 12: 0.2, 31: 0.45, 34: 0.75}
PAIRS = ((18, 26), (29, 35), (9, 32))
ZIPF_EXPONENT = 1.1
CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class Chunk:
    """Labels, and for each column the rank of each row's value, or -1 for none."""

    labels: np.ndarray
    ranks: list[np.ndarray]


@functools.cache
def _effects():
    random = np.random.default_rng(0)
    single = [random.normal(0, 0.2, size) for size in RANGES]
    paired = {column: random.normal(0, 0.6, (RANGES[column], 2)) for p in PAIRS for column in p}
    return single, paired


def _zipf(random, size, rows):
    power = 1 - ZIPF_EXPONENT
    ranks = (1 + random.random(rows) * ((size + 1) ** power - 1)) ** (1 / power)
    return np.minimum(ranks.astype(np.int64) - 1, size - 1)


def chunks(rows: int, seed: int) -> Iterator[Chunk]:
    random = np.random.default_rng(seed)
    single, paired = _effects()
    for start in range(0, rows, CHUNK_ROWS):
        count = min(CHUNK_ROWS, rows - start)
        ranks = [_zipf(random, size, count) for size in RANGES]
        for column, share in MISSING.items():
            ranks[column][random.random(count) < share] = -1
        logit = sum(np.where(r >= 0, effect[r], 0) for effect, r in zip(single, ranks, strict=True))
        for a, b in PAIRS:
            both = (ranks[a] >= 0) & (ranks[b] >= 0)
            logit += both * (paired[a][ranks[a]] * paired[b][ranks[b]]).sum(axis=1)
        yield Chunk((random.random(count) < 1 / (1 + np.exp(1.2 - logit))).astype(np.int8), ranks)


def _hex_ids(column, ranks):
    scrambled = ((ranks + column * 7919 + 1) * 2654435761 % 2**32).astype(">u4")
    text = np.frombuffer(scrambled.tobytes().hex().encode(), "S8")
    return pa.array(text, mask=ranks < 0).cast(pa.string())


def table(chunk: Chunk) -> pa.Table:
    columns = [
        pa.array(ranks, mask=ranks < 0) if column < len(COUNT_RANGES) else _hex_ids(column, ranks)
        for column, ranks in enumerate(chunk.ranks)
    ]
    return pa.table([pa.array(chunk.labels), *columns], names=["click", *NAMES])
