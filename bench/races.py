"""Times calls on tables in this process, each library on its own kind of table."""

import gc
import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import duckdb
import polars as pl
import pyarrow as pa
import tidemill as tm

from bench.harness import HOPELESS


class Tables:
    """The same rows for each library. In DuckDB they are tables with these names."""

    def __init__(self, **frames: pl.DataFrame):
        self.polars = list(frames.values())
        self.arrow = [frame.to_arrow() for frame in self.polars]
        self.pandas = [table.to_pandas() for table in self.arrow]
        self.database = duckdb.connect()
        for name, table in zip(frames, self.arrow, strict=True):
            self.database.from_arrow(table).create(name)

    def ours(self, verb: Callable) -> dict[str, Callable]:
        kinds = {"Arrow": self.arrow, "pandas": self.pandas, "Polars": self.polars}
        return {kind: lambda given=given: tm.ungroup(verb(*given)) for kind, given in kinds.items()}

    def query(self, text: str) -> Callable:
        return lambda: self.database.sql(text).to_arrow_table()


def checksum(table, names: Sequence[str]) -> float:
    """It does not depend on the order of the rows, which not every peer keeps."""
    frame = table if isinstance(table, pl.DataFrame) else pl.from_arrow(pa.table(table))
    return len(frame) + sum(frame[name].cast(float).fill_nan(None).abs().sum() for name in names)


def race(
    ours: Mapping[str, Callable], peers: Mapping[str, Callable], names: Sequence[str], rounds: int
) -> tuple[dict[str, float], dict[str, float], dict[str, float]]:
    """Our median seconds, the peers', and everyone's checksum of the columns `names`."""
    everyone = {**{f"Tidemill on {kind}": run for kind, run in ours.items()}, **peers}
    seconds, sums = {name: [] for name in everyone}, {}
    for turn in range(rounds + 1):
        # Whoever follows a large free of memory pays to get its pages back.
        for name, run in random.Random(turn).sample(list(everyone.items()), len(everyone)):
            if turn > 1 and name in peers:
                best = min(seconds[peer][-1] for peer in peers)
                if seconds[name][-1] > HOPELESS * best:
                    continue
            gc.collect()
            started = time.perf_counter()
            result = run()
            elapsed = time.perf_counter() - started
            if turn == 0:
                sums[name] = checksum(result, names)
            else:
                seconds[name].append(elapsed)
            del result
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    theirs = {name: medians.pop(name) for name in peers}
    return dict(zip(ours, medians.values(), strict=True)), theirs, sums


def report(title: str, target: float, ours: dict, peers: dict, sums: dict) -> bool:
    """Prints a race, and returns whether the answers agree."""
    best = min(peers.values())
    listed = ", ".join(f"{name} {seconds:.3f}" for name, seconds in peers.items())
    ratios = ", ".join(f"{kind} {s:.3f} = {best / s:.2f}x" for kind, s in ours.items())
    verdict = "met" if best / max(ours.values()) >= target else "MISSED"
    print(f"  {title}\n    peers: {listed}\n    ours on {ratios}; target {target:.2f}: {verdict}")
    first = next(iter(sums.values()))
    agree = all(math.isclose(each, first, rel_tol=1e-7) for each in sums.values())
    if not agree:
        print(f"    DISAGREE: {sums}")
    return agree
