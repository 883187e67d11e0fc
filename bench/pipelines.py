"""Pipelines as whole processes: converting files, and finding that there is nothing to do."""

import json
import shutil
import statistics
import sys
import time

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from bench import clicks
from bench.harness import TIDEMILL, Case, Contender, Settings, compare, run

CONVERT = """
from tidemill.pipeline import *
class Raw({}Input):
    connection = "data"; path = "rows.{}"
class Converted({}Output):
    requires = [Raw]; connection = "data"; path = "ours.{}"
"""
DIAMONDS = """
from tidemill import _, mutate, summarize
from tidemill.pipeline import *
class Raw(CsvInput):
    connection = "data"; path = "rows.csv"
class M0(Module):
    requires = [Raw]
    def run(self, inputs): return inputs[Raw] >> summarize(x=_.click.sum())
"""
DIAMOND = """
class L{0}(Module):
    requires = [M{1}]
    def run(self, inputs): return inputs[M{1}] >> mutate(x=_.x + {0})
class R{0}(Module):
    requires = [M{1}]
    def run(self, inputs): return inputs[M{1}] >> mutate(x=_.x - {0})
class M{0}(Module):
    requires = [L{0}, R{0}]
    def run(self, inputs): return inputs[L{0}] >> mutate(y=inputs[R{0}]["x"])
"""
KINDS = {"csv": "Csv", "parquet": "Parquet", "jsonl": "JsonLines"}
# In memory, which is pyarrow's quickest way. Each has the paths as `source` and `out`.
PYARROW = {
    "csv": "csv.read_csv(source, convert_options=csv.ConvertOptions(strings_can_be_null=True))",
    "jsonl": "json.read_json(source)",
    "parquet": "parquet.read_table(source)",
}


def _new_project(settings: Settings):
    folder = settings.folder / "pipeline"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "conf").mkdir(parents=True)
    (folder / "conf" / "connections.props").write_text("con.data.type=dir\ncon.data.path=.\n")
    return folder


def _write_clicks(folder, size: float = 1e9) -> int:
    random, rows = np.random.default_rng(1), 0
    with (folder / "rows.csv").open("wb") as file:
        for chunk in clicks.chunks(10**8, 1):
            table = clicks.table(chunk)
            times = 1767225600 * 10**6 + random.integers(0, 10**7, len(table)) * 10**6
            table = table.append_column("time", pa.array(times, pa.timestamp("us")))
            table = table.append_column("price", pa.array(random.random(len(table)).round(4)))
            pl.from_arrow(table).write_csv(file, include_header=rows == 0, datetime_format="%F %T")
            rows += len(table)
            if file.tell() >= size:
                return rows
    return rows


def _race(settings: Settings, folder, title, rows, source, out, target=None) -> bool:
    (folder / "p.py").write_text(CONVERT.format(KINDS[source], source, KINDS[out], out))
    # A new home each time, so that the input's checksum is part of the work.
    ours = f"rm -rf {folder}/home; {TIDEMILL} run {folder}/p.py --home {folder}/home --quiet"
    writer = "parquet.write_table" if out == "parquet" else "csv.write_csv"
    peer = (
        f"from pyarrow import csv, json, parquet; source = '{folder}/rows.{source}'; "
        f"{writer}({PYARROW[source]}, '{folder}/peer.{out}')"
    )

    def agreement(name):
        read = pl.read_parquet if out == "parquet" else pl.read_csv
        first, second = (read(folder / f"{each}.{out}") for each in (name, "peer"))
        return float(first.cast(second.schema).equals(second))

    contenders = [
        [Contender("tidemill run", ["sh", "-c", ours], rows, lambda: agreement("ours"))],
        [Contender("pyarrow", [sys.executable, "-c", peer], rows, lambda: agreement("peer"))],
    ]
    return compare(Case(title, *contenders, target, 0, "equal"), settings.rounds)


def conversion(settings: Settings) -> bool:
    folder = _new_project(settings)
    rows = _write_clicks(folder)
    agreed = _race(settings, folder, "1 GB of CSV to Parquet", rows, "csv", "parquet", 1 / 1.2)
    command = [TIDEMILL, "run", folder / "p.py", "--home", folder / "home", "--force"]
    run(["/usr/bin/time", "-f%M", "-o", folder / "peak", *command])
    print(f"  peak memory: {int((folder / 'peak').read_text()) / 1000:.0f} MB")
    shutil.rmtree(folder)
    return agreed


def nothing_to_do(settings: Settings) -> bool:
    folder = _new_project(settings)
    _write_clicks(folder)
    (folder / "p.py").write_text(DIAMONDS + "".join(DIAMOND.format(n, n - 1) for n in range(1, 67)))
    command = [TIDEMILL, "run", folder / "p.py", "--home", folder / "home", "--json", "--quiet"]
    seconds, counts = [], []
    for _ in range(1 + settings.rounds):
        started = time.perf_counter()
        counts.append(len(json.loads(run(command))["ran"]))
        seconds.append(time.perf_counter() - started)
    idle = statistics.median(seconds[1:])
    print(f"\n200 modules in chained diamonds over 1 GB of CSV: first run {seconds[0]:.2f} s")
    print(f"  with nothing to do {idle:.2f} s; target 1 s: {'met' if idle < 1 else 'MISSED'}")
    shutil.rmtree(folder)
    return counts == [200] + [0] * settings.rounds


def shapes(settings: Settings) -> bool:
    random = np.random.default_rng(1)

    def texts(count, form):
        return pl.select(pl.format(form, pl.Series(random.integers(0, 10**9, count)))).to_series()

    narrow = {"id": np.arange(10**6), "x": random.random(10**6), "name": texts(10**6, "n{}")}
    cases = [
        ("A small file", {k: v[:1000] for k, v in narrow.items()}, "csv", "parquet"),
        (
            "1,000 columns",
            {f"c{n}": random.random(20_000).round(3) for n in range(1000)},
            "csv",
            "parquet",
        ),
        (
            "Long quoted text",
            {"id": np.arange(500_000), "t": texts(500_000, 'a, "b" {}' + " c" * 200)},
            "csv",
            "parquet",
        ),
        ("JSON lines to Parquet", narrow, "jsonl", "parquet"),
        ("Parquet to CSV", narrow, "parquet", "csv"),
    ]
    agreed = []
    for title, columns, source, out in cases:
        folder, frame = _new_project(settings), pl.DataFrame(columns)
        if source == "parquet":
            pq.write_table(frame.to_arrow(), folder / "rows.parquet")
        else:
            (frame.write_csv if source == "csv" else frame.write_ndjson)(folder / f"rows.{source}")
        agreed.append(_race(settings, folder, title, len(frame), source, out))
    return all(agreed)
