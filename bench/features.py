"""Point-in-time retrieval from Parquet files to Parquet files, within one process."""

import json
import shutil
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from tidemill.features import FeatureSet, FeatureStore

from bench.harness import PROGRAMS, TIDEMILL, Settings, run
from bench.races import checksum, race, report

HISTORY, ASKED, KEYS = 10_000_000, 5_000_000, 1_000_000
FEATURES = {"spend": "double", "score": "double", "visits": "int64", "level": "int64"}


FEAST = Path("build/feast/bin").resolve()


def new_folder(settings: Settings) -> Path:
    folder = settings.folder / "features"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def random_rows(random, count, features, key_type="int64", keys=KEYS) -> pl.DataFrame:
    times = pa.array(
        1767225600 * 10**6 + random.integers(0, 10**13, count), pa.timestamp("us", "UTC")
    )
    values = {
        name: random.random(count) if kind == "double" else random.integers(0, 1000, count)
        for name, kind in features.items()
    }
    frame = pl.DataFrame(
        {"user": random.integers(0, keys, count), **values, "event_timestamp": times}
    )
    return frame if key_type == "int64" else frame.with_columns(user=pl.format("u{}", "user"))


def run_feast(folder: Path, *arguments: str) -> float:
    return float(run([FEAST / "python", PROGRAMS / "feast_store.py", folder, *arguments]))


def store_with_rows(folder, history, asked, keys, key_type="int64"):
    """The entity rows are in asked.parquet."""
    random = np.random.default_rng(1)
    store = FeatureStore(folder, offline=folder / "offline", quiet=True)
    store.apply(FeatureSet("users", {"user": key_type}, FEATURES, online=False))
    store.ingest("users", random_rows(random, history, FEATURES, key_type, keys))
    rows = random_rows(random, asked, {"click": "int64"}, key_type, keys)
    rows.write_parquet(folder / "asked.parquet", compression="snappy")
    return store


def _race(settings: Settings, key_type: str) -> bool:
    folder = new_folder(settings)
    store = store_with_rows(folder, HISTORY, ASKED, KEYS, key_type)
    asked, past = folder / "asked.parquet", f"{store.table_url('users')}/*.parquet"

    def ours():
        rows = store.get_historical_features(asked, ["users:*"])
        return Files(rows.write())

    def with_duckdb():
        duckdb.sql(
            f"""COPY (SELECT a.*, {", ".join(FEATURES)} FROM '{asked}' a ASOF LEFT JOIN '{past}' p
            ON a.user = p.user AND a.event_timestamp >= p.event_timestamp)
            TO '{folder}/d.parquet'"""
        )
        return Files(folder / "d.parquet")

    def with_polars():
        history = pl.scan_parquet(past).select("user", "event_timestamp", *FEATURES)
        pl.scan_parquet(asked).sort("event_timestamp").join_asof(
            history.sort("event_timestamp"), on="event_timestamp", by="user", check_sortedness=False
        ).sink_parquet(folder / "p.parquet", compression="snappy")
        return Files(folder / "p.parquet")

    peers = {"DuckDB": with_duckdb, "Polars": with_polars}
    figures = race({"Delta": ours}, peers, [*FEATURES, "click"], settings.rounds)
    shutil.rmtree(folder)
    return report(f"{key_type} keys", 2, *figures)


class Files:
    """Read only for the checksum, which is not timed."""

    def __init__(self, path: object) -> None:
        self.path = str(path)

    def __arrow_c_stream__(self, requested_schema=None):
        files = self.path if self.path.endswith(".parquet") else f"{self.path}/*.parquet"
        return pl.read_parquet(files).__arrow_c_stream__()


def retrieval(settings: Settings) -> bool:
    print(f"\nRetrieval of 4 features for {ASKED:,} rows from {HISTORY:,}, seconds")
    agreed = [_race(settings, key_type) for key_type in ("int64", "string")]
    return all(agreed)


def against_feast(settings: Settings) -> bool:
    """On a tenth of the rows, since Feast joins each entity row to all of its key's history."""
    folder = new_folder(settings)
    store = store_with_rows(folder, HISTORY // 10, ASKED // 10, KEYS // 10)
    history = pl.read_parquet(f"{store.table_url('users')}/*.parquet")
    history.select("user", *FEATURES, "event_timestamp").write_parquet(folder / "rows.parquet")
    written = []

    def ours():
        written.append(store.get_historical_features(folder / "asked.parquet", "users:*").write())
        return Files(written[-1])

    seconds, _, _ = race({"Delta": ours}, {}, [], settings.rounds)
    theirs = {"Feast": run_feast(folder, "retrieve")}
    # Feast leaves out some of the rows that match nothing.
    results = {"Tidemill": f"{written[0]}/*.parquet", "Feast": folder / "feast.parquet"}
    sums = {k: checksum(pl.read_parquet(v).drop_nulls(), [*FEATURES]) for k, v in results.items()}
    print(f"\nRetrieval of 4 features for {ASKED // 10:,} rows from {HISTORY // 10:,}, seconds")
    return report("against Feast's file store", 10, seconds, theirs, sums)


def limited_retrieval(settings: Settings) -> bool:
    """From the command line, on more than ten times the limit."""
    folder, random, limit = new_folder(settings), np.random.default_rng(1), 120e6
    store = FeatureStore(folder, offline=folder / "offline", quiet=True)
    print(f"\nRetrieval with --max-memory {limit / 1e6:.0f}MB")
    peaks = []
    for name, count in [("few", 10_000), ("many", 28_000_000)]:
        store.apply(FeatureSet(name, {"user": "int64"}, {"spend": "double"}, online=False))
        store.ingest(name, random_rows(random, count, {"spend": "double"}))
        random_rows(random, count // 2, {}).write_parquet(folder / "asked.parquet")
        command = ["/usr/bin/time", "-f%M %e", "-o", folder / "time", TIDEMILL, "features"]
        command += ["retrieve", folder / "asked.parquet", f"--features={name}:*", "--home", folder]
        run([*command, "--offline", store.offline, f"--max-memory={limit:.0f}"])
        kilobytes, seconds = (folder / "time").read_text().split()
        peaks.append(int(kilobytes) * 1024)
        print(f"  {count // 2:,} rows from {count:,}: {seconds} s, peak {peaks[-1] / 1e6:.0f} MB")
    shutil.rmtree(folder)
    print(f"  growth within the limit: {'met' if peaks[1] - peaks[0] <= limit else 'MISSED'}")
    return True


def small_commits(settings: Settings) -> bool:
    """Each stage's opening is timed in a new process, which reads one row's features."""
    folder, random = new_folder(settings), np.random.default_rng(1)
    store = FeatureStore(folder, offline=folder / "offline", online=folder / "online", quiet=True)
    store.apply(FeatureSet("users", {"user": "int64"}, FEATURES))
    random_rows(random, 1, {}).write_parquet(folder / "asked.parquet")
    print("\nCommits of 10 rows")
    done = 0
    for stage in (150, 1050, 2050, 4050):
        started = time.perf_counter()
        for _ in range(stage - done):
            store.ingest("users", random_rows(random, 10, FEATURES))
        each = (time.perf_counter() - started) / (stage - done)
        done = stage
        own = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
        opened = [
            json.loads(run([sys.executable, PROGRAMS / "open_table.py", folder])) for _ in range(3)
        ]
        seconds, peak = min(opened)
        print(
            f"  {stage:,}: {1000 * each:.0f} ms each, writer {own / 1e6:.0f} MB; "
            f"opening and retrieving {1000 * seconds:.0f} ms, peak {peak / 1e6:.0f} MB"
        )
    return len(pl.read_delta(store.table_url("users"))) == 10 * done
