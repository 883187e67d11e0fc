"""Seeded click logs for the tests."""

import numpy as np
import pandas as pd


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def make_clicks(rows, seed=0):
    effects = np.random.default_rng(99).normal(0, 0.8, (3, 200))
    random = np.random.default_rng(seed)
    user, item, slot = random.integers(0, [[200], [50], [5]], (3, rows))
    price = np.round(random.lognormal(1, 1, rows), 2)
    logit = effects[0, user] + effects[1, item] + effects[2, slot] - 0.3 * np.log(price) - 1.2
    return pd.DataFrame(
        {
            "click": (random.random(rows) < sigmoid(logit)).astype(int),
            "user": [f"u{number}" for number in user],
            "item": [f"{number:03}" for number in item],
            "slot": pd.Series(slot, dtype="Int64").mask(random.random(rows) < 0.2),
            "price": price,
        }
    )


def make_pairs(rows, seed):
    """Clicks that depend on how a user and an item go together, beside four other columns."""
    fixed = np.random.default_rng(99)
    users, items = fixed.normal(0, 0.7, (2, 1000, 4))
    sizes = (1000, 1000, 5, 50, 1000, 20_000)
    random = np.random.default_rng(seed)
    ids = [random.integers(0, size, rows) for size in sizes]
    logit = sum(fixed.normal(0, 0.3, size)[column] for size, column in zip(sizes, ids, strict=True))
    logit += (users[ids[0]] * items[ids[1]]).sum(axis=1) - 1.2
    columns = {f"c{number}": column for number, column in enumerate(ids)}
    return pd.DataFrame({"click": random.random(rows) < sigmoid(logit), **columns})
