"""The tutorial's network against plain PyTorch, TorchRec, and its own dense layers alone."""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from bench.click_files import ClickFiles
from bench.harness import PROGRAMS, Case, Contender, Settings, compare

# TorchRec needs an older PyTorch, so `make bench` gives it an environment of its own.
TORCHREC_PYTHON = Path("build/torchrec/bin/python")
NAMES = {
    "tidemill": "Tidemill, from TSV",
    "torch": "PyTorch, ids in memory",
    "torchrec": "TorchRec, ids in memory",
    "dense": "Dense layers alone",
}


def _contender(files, way, widths, batch_size):
    name, _, onednn = way.partition("+")
    kind = "tsv" if name == "tidemill" else "npy"
    python = TORCHREC_PYTHON if name == "torchrec" else sys.executable
    scores = files.folder / f"scores-{way}.npy"
    program = [python, PROGRAMS / "tower.py", way, widths, batch_size]
    return Contender(
        NAMES[name] + (", oneDNN" if onednn else ""),
        [*program, files.train(kind), files.test(kind), scores],
        files.rows,
        lambda: roc_auc_score(files.test_labels, np.load(scores)),
        times_itself=True,
    )


def _compare(settings, share, widths, batch_size, peers, target):
    files = ClickFiles(settings.folder, settings.rows // share)
    ours, *others = (_contender(files, way, widths, batch_size) for way in ("tidemill", *peers))
    # The last has Tidemill's own linear layers: it shows how much of the gain is theirs.
    case = Case(f"Tower {widths}, batch {batch_size}", [ours], others[:-1], target, 0.002)
    case.others = others[-1:]
    return compare(case, settings.rounds)


def towers(settings: Settings) -> bool:
    peers = ["torch", "torchrec", "torch+onednn"]
    if not TORCHREC_PYTHON.exists():
        print("\nTorchRec is not installed, and is left out")
        peers.remove("torchrec")
    cases = ((1, "64-32", 2048, peers, 2.5), (3, "256-128", 2048, peers, 2))
    results = [_compare(settings, *case) for case in cases]
    return all(results)


def large_tower(settings: Settings) -> bool:
    peers = ["dense", "dense+onednn"]
    cases = ((30, "1024-512", 100, peers, 0.85), (10, "1024-512", 2048, peers, 0.85))
    results = [_compare(settings, *case) for case in cases]
    return all(results)
