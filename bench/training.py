"""The native learners against Vowpal Wabbit, xLearn and PyTorch: one pass, model saved."""

import importlib.util
import sys

import numpy as np
import tidemill as tm
from sklearn.metrics import roc_auc_score

from bench import clicks
from bench.click_files import LETTERS, ClickFiles
from bench.harness import PROGRAMS, TIDEMILL, Case, Contender, Settings, compare, run

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet"]
VW_LOGISTIC = ["-b", "24", "--loss_function", "logistic"]
# Tidemill's own defaults for this many features.
VW_FTRL = ["--ftrl", "--ftrl_alpha", "0.07", "--ftrl_beta", "0.1", "--l2", "1"]


def _share(files, parts):
    """Fewer rows, for a peer that would take many minutes. Its AUC is then not comparable."""
    return ClickFiles(files.folder, files.rows // parts)


def _auc_of_ours(files, model):
    return roc_auc_score(files.test_labels, tm.load(model).predict(files.test("tsv"), quiet=True))


def _ours(files, model, kind="tsv", name=None):
    out = files.folder / f"tidemill-{model}"
    command = [TIDEMILL, "train", files.train(kind), "--label", "click", "--model", model]
    name = name or f"tidemill train --model {model}"
    return Contender(name, [*command, "--out", out], files.rows, lambda: _auc_of_ours(files, out))


def _vw_input(path, cached):
    return ["-d", path, *(["--cache_file", f"{path}.cache"] if cached else [])]


def _vw(files, name, options, kind="vw", cached=True):
    model = files.folder / f"vw-{name.split()[0].strip('-')}"
    scores = files.folder / "scores.txt"

    def answer():
        run([*VW, "-t", "-i", model, "-d", files.test(kind), "-p", scores])
        return roc_auc_score(files.test_labels, np.loadtxt(scores))

    command = [*VW, *VW_LOGISTIC, *options, *_vw_input(files.train(kind), cached), "-f", model]
    return Contender(f"vw {name}, {'cache' if cached else 'text'}", command, files.rows, answer)


def _program(files, peer, model, kind):
    """A peer with a program of ours, or none if it is not installed."""
    if importlib.util.find_spec(peer) is None:
        print(f"\n{peer} is not installed, and is left out")
        return []
    program = [
        sys.executable,
        PROGRAMS / f"{peer}_learner.py",
        model,
        files.folder / f"{peer}-{model}",
    ]
    scores = files.folder / "scores.txt"

    def answer():
        run([*program, files.test(kind), scores])
        return roc_auc_score(files.test_labels, np.loadtxt(scores))

    name = {"xlearn": "xLearn, cache", "torch": "PyTorch, ids in an array"}[peer]
    return [Contender(name, [*program, files.train(kind)], files.rows, answer)]


def logistic_regression(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows)
    peers = [_vw(files, "--ftrl", VW_FTRL, cached=cached) for cached in (False, True)]
    return compare(
        Case("Logistic regression", [_ours(files, "lr")], peers, 3, 0.002), settings.rounds
    )


def factorization_machine(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows)
    peers = [
        *_program(files, "xlearn", "fm", "libsvm"),
        *_program(files, "torch", "fm", "npy"),
        _vw(_share(files, 100), "--lrq", ["--lrq", "ff8", "-l", "0.1"]),
    ]
    return compare(Case("FM, 8 factors", [_ours(files, "fm")], peers, 2, 0.002), settings.rounds)


def field_aware_machine(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows)
    peers = [
        *_program(files, "xlearn", "ffm", "libffm"),
        *_program(_share(files, 30), "torch", "ffm", "npy"),
        _vw(_share(files, 100), "--lrqfa", ["--lrqfa", f"{LETTERS}4", "-l", "0.1"], "vwfields"),
    ]
    return compare(Case("FFM, 4 factors", [_ours(files, "ffm")], peers, 2, 0.002), settings.rounds)


def prediction(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows)
    for learner in (_ours(files, "lr"), _vw(files, "--ftrl", VW_FTRL)):
        run(learner.command)
    labels = np.concatenate([chunk.labels for chunk in clicks.chunks(files.rows, 1)])

    def scorer(name, command, header_lines):
        scores = files.folder / f"scores-{header_lines}.txt"

        def answer():
            return roc_auc_score(labels, np.loadtxt(scores, skiprows=header_lines))

        return Contender(name, [*command, scores], files.rows, answer)

    ours = [TIDEMILL, "predict", files.folder / "tidemill-lr", files.train("tsv"), "--out"]
    vw = [*VW, "-t", "-i", files.folder / "vw-ftrl"]
    peers = [
        scorer(f"vw -t, {source}", [*vw, *_vw_input(files.train("vw"), source == "cache"), "-p"], 0)
        for source in ("text", "cache")
    ]
    case = Case("Scoring to a file", [scorer("tidemill predict", ours, 1)], peers, 3, 0.002)
    return compare(case, settings.rounds)


def inputs(settings: Settings) -> bool:
    files = ClickFiles(settings.folder, settings.rows)

    def from_python(name, holder, kind):
        out = files.folder / "tidemill-python"
        command = [sys.executable, PROGRAMS / "python_front.py", holder, files.train(kind), out]
        return Contender(
            name, command, files.rows, lambda: _auc_of_ours(files, out), holder != "path"
        )

    ours = [
        _ours(files, "lr", "parquet", "command line, Parquet"),
        from_python("Python, TSV", "path", "tsv"),
        from_python("Python, Arrow table", "arrow", "parquet"),
        from_python("Python, pandas", "pandas", "parquet"),
        from_python("Python, Polars", "polars", "parquet"),
    ]
    peers = [_ours(files, "lr", name="command line, TSV")]
    return compare(
        Case("Logistic regression by input", ours, peers, 1 / 1.2, 1e-9), settings.rounds
    )
