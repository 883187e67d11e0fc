"""Point-in-time retrieval from Parquet files to Parquet files, within one process."""

import shutil

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from tidemill.features import FeatureSet, FeatureStore

from bench.harness import TIDEMILL, Settings, run
from bench.races import race, report

HISTORY, ASKED, KEYS = 10_000_000, 5_000_000, 1_000_000
FEATURES = {"spend": "double", "score": "double", "visits": "int64", "level": "int64"}


def _rows(random, count: int, key_type: str) -> pl.DataFrame:
    times = pa.array(
        1767225600 * 10**6 + random.integers(0, 10**13, count), pa.timestamp("us", "UTC")
    )
    frame = pl.DataFrame({"user": random.integers(0, KEYS, count), "event_timestamp": times})
    return frame if key_type == "int64" else frame.with_columns(user=pl.format("u{}", "user"))


def _race(settings: Settings, key_type: str) -> bool:
    folder, random = settings.folder / "features", np.random.default_rng(1)
    shutil.rmtree(folder, ignore_errors=True)
    store = FeatureStore(folder, offline=folder / "offline", quiet=True)
    store.apply(FeatureSet("users", {"user": key_type}, FEATURES))
    values = {
        name: random.random(HISTORY) if kind == "double" else random.integers(0, 1000, HISTORY)
        for name, kind in FEATURES.items()
    }
    store.ingest("users", _rows(random, HISTORY, key_type).with_columns(**values))
    asked, past = folder / "asked.parquet", f"{store.table_url('users')}/*.parquet"
    labels = random.integers(0, 2, ASKED)
    _rows(random, ASKED, key_type).with_columns(click=labels).write_parquet(
        asked, compression="snappy"
    )

    def ours():
        rows = store.get_historical_features(asked, ["users:*"])
        return _Files(rows.write())

    def with_duckdb():
        duckdb.sql(
            f"""COPY (SELECT a.*, {", ".join(FEATURES)} FROM '{asked}' a ASOF LEFT JOIN '{past}' p
            ON a.user = p.user AND a.event_timestamp >= p.event_timestamp)
            TO '{folder}/d.parquet'"""
        )
        return _Files(folder / "d.parquet")

    def with_polars():
        history = pl.scan_parquet(past).select("user", "event_timestamp", *FEATURES)
        pl.scan_parquet(asked).sort("event_timestamp").join_asof(
            history.sort("event_timestamp"), on="event_timestamp", by="user", check_sortedness=False
        ).sink_parquet(folder / "p.parquet", compression="snappy")
        return _Files(folder / "p.parquet")

    peers = {"DuckDB": with_duckdb, "Polars": with_polars}
    figures = race({"Delta": ours}, peers, [*FEATURES, "click"], settings.rounds)
    shutil.rmtree(folder)
    return report(f"{key_type} keys", 2, *figures)


class _Files:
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


def limited_retrieval(settings: Settings) -> bool:
    """From the command line, on more than ten times the limit."""
    folder, random, limit = settings.folder / "features", np.random.default_rng(1), 120e6
    shutil.rmtree(folder, ignore_errors=True)
    store = FeatureStore(folder, offline=folder / "offline", quiet=True)
    print(f"\nRetrieval with --max-memory {limit / 1e6:.0f}MB")
    peaks = []
    for name, count in [("few", 10_000), ("many", 28_000_000)]:
        store.apply(FeatureSet(name, {"user": "int64"}, {"spend": "double"}))
        store.ingest(name, _rows(random, count, "int64").with_columns(spend=random.random(count)))
        _rows(random, count // 2, "int64").write_parquet(folder / "asked.parquet")
        command = ["/usr/bin/time", "-f%M %e", "-o", folder / "time", TIDEMILL, "features"]
        command += ["retrieve", folder / "asked.parquet", f"--features={name}:*", "--home", folder]
        run([*command, "--offline", store.offline, f"--max-memory={limit:.0f}"])
        kilobytes, seconds = (folder / "time").read_text().split()
        peaks.append(int(kilobytes) * 1024)
        print(f"  {count // 2:,} rows from {count:,}: {seconds} s, peak {peaks[-1] / 1e6:.0f} MB")
    shutil.rmtree(folder)
    print(f"  growth within the limit: {'met' if peaks[1] - peaks[0] <= limit else 'MISSED'}")
    return True
