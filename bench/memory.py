"""Peak memory as the rows and the keys grow, with rows piped in so that no file is needed."""

import itertools
import json
import subprocess

import numpy as np
import pyarrow as pa

from bench import clicks
from bench.click_files import write_tsv
from bench.harness import TIDEMILL, Settings

# A key, and an FTRL weight with its two floats of state.
KEY_AND_ROW_BYTES = 8 + 12


def _peak(arguments, tables=()):
    """The command's JSON report and its peak resident bytes."""
    # GNU time is the parent, because a child of this process would inherit its peak.
    command = ["time", "-f", "%M", TIDEMILL, *arguments, "--json", "--quiet"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        for number, table in enumerate(tables):
            write_tsv(process.stdin, table, header=number == 0)
        report, errors = process.communicate()
    if process.returncode != 0:
        raise RuntimeError(errors.decode())
    return json.loads(report), int(errors) * 1024


def _unique_ids(count):
    for start in range(0, count, 1_000_000):
        ids = np.arange(start, min(start + 1_000_000, count))
        yield pa.table({"click": ids % 3 // 2, "id": ids})


def memory(settings: Settings) -> bool:
    model = settings.folder / "tidemill-memory"
    train = ["train", "-", "--label", "click", "--out", model]
    print(f"\nPeak memory, MB\n  {'':30}{'keys':>12}{'peak':>8}{'table':>8}{'rest':>8}")

    def show(name, peak):
        facts, _ = _peak(["inspect", model])
        sizes = (peak, facts["bytes"], peak - facts["bytes"])
        print(f"  {name:30}{facts['keys']:>12,}" + "".join(f"{s / 1e6:>8.0f}" for s in sizes))
        return facts["keys"]

    for rows in (settings.rows, 10 * settings.rows):
        for name, arguments in (("train", train), ("evaluate", ["evaluate", model, "-"])):
            _, peak = _peak(arguments, map(clicks.table, clicks.chunks(rows, 1)))
            show(f"{name}, {rows:,} rows", peak)

    keys = settings.rows * 50 // 3
    _, peak = _peak(train, _unique_ids(keys))
    stored = show("train, one id column", peak)
    print(
        f"  The whole process peaked at {peak / keys / KEY_AND_ROW_BYTES:.2f}x its keys and rows."
    )
    report, peak = _peak(["evaluate", model, "-"], itertools.islice(_unique_ids(keys), 5))
    show("reload and evaluate", peak)
    return stored == keys and report["features"][0]["unseen"] == 0 and report["auc"] > 0.9
