"""Logistic regression on data of other shapes and sizes, against Vowpal Wabbit's text input."""

import sys

import numpy as np
import polars as pl
import tidemill as tm
from sklearn.metrics import roc_auc_score

from bench.harness import PROGRAMS, TIDEMILL, Case, Contender, Settings, compare, run
from bench.training import VW, VW_FTRL, VW_LOGISTIC

# Share of --rows, columns, values in a cell, the spelling of a value, and the file's extension.
SHAPES = {
    "10,000 rows": (1 / 300, 20, 1, "{}", "csv"),
    "3 columns": (2, 3, 1, "{}", "csv"),
    "1,000 columns": (1 / 60, 1000, 1, "{}", "csv"),
    "Long strings": (1 / 3, 12, 1, "https://shop.example/catalogue/items/{}?ref=front-page", "csv"),
    "20 values a cell": (1 / 6, 5, 20, "{}", "csv"),
    "Quoted cells": (1 / 3, 20, 1, "{},x", "csv"),
    "JSON lines": (1 / 3, 20, 1, "{}", "jsonl"),
}
TEST_ROWS = 10_000


def _frame(rows, columns, values, spelling, seed):
    random = np.random.default_rng(seed)
    effects = np.random.default_rng(0).normal(0, 1.5 / np.sqrt(columns * values), (columns, 10_000))
    ids = (10_000 ** random.random((columns, values, rows))).astype(np.int32)
    logit = sum(effects[column][ids[column]].sum(axis=0) for column in range(columns))
    cells = [
        pl.concat_str([pl.format(spelling, pl.Series(part)) for part in ids[c]], separator="\x01")
        for c in range(columns)
    ]
    labels = pl.Series("click", random.random(rows) < 1 / (1 + np.exp(1 - logit)), pl.Int8)
    return pl.select(labels, *(cell.alias(f"c{c}") for c, cell in enumerate(cells)))


def _write_vw(frame, path):
    tokens = [
        f"{name}=" + pl.col(name).str.replace_all(":", "_").str.replace_all("\x01", f" {name}=")
        for name in frame.columns[1:]
    ]
    lines = pl.concat_str(pl.col("click") * 2 - 1, pl.lit("|f"), *tokens, separator=" ")
    frame.select(lines).write_csv(path, include_header=False, quote_style="never")


def _case(settings, title):
    share, *shape, extension = SHAPES[title]
    rows = max(int(settings.rows * share), 1000)
    train, test = _frame(rows, *shape, seed=1), _frame(TEST_ROWS, *shape, seed=2)
    names = (
        f"shape.{extension}",
        "shape.vw",
        "shape-test.vw",
        "shape-ours",
        "shape-vw",
        "scores.txt",
    )
    data, vw_data, vw_test, model, vw_model, scores = (settings.folder / name for name in names)
    (train.write_csv if extension == "csv" else train.write_ndjson)(data)
    _write_vw(train, vw_data)
    _write_vw(test, vw_test)

    def our_answer():
        return roc_auc_score(test["click"], tm.load(model).predict(test, quiet=True))

    def vw_answer():
        run([*VW, "-t", "-i", vw_model, "-d", vw_test, "-p", scores])
        return roc_auc_score(test["click"], np.loadtxt(scores))

    front = [sys.executable, PROGRAMS / "python_front.py", "path", data, model]
    ours = [
        Contender(
            "command line",
            [TIDEMILL, "train", data, "--label", "click", "--out", model],
            rows,
            our_answer,
        ),
        Contender("Python", front, rows, our_answer),
    ]
    vw = Contender(
        "vw --ftrl, text",
        [*VW, *VW_LOGISTIC, *VW_FTRL, "-d", vw_data, "-f", vw_model],
        rows,
        vw_answer,
    )
    return Case(title, ours, [vw], None, 0.002)


def shapes(settings: Settings) -> bool:
    results = [compare(_case(settings, title), settings.rounds) for title in SHAPES]
    return all(results)
