"""The event store against PostgreSQL used directly, which bounds PredictionIO from above."""

import contextlib
import datetime as dt
import json
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import polars as pl
from tidemill.events import EventStore

from bench.harness import PROGRAMS, TIDEMILL, Settings, run
from bench.postgresql import postgresql_server, programs

NOW = dt.datetime(2027, 1, 9)
WINDOW = {"duration": "4 days", "removeDuplicates": True, "compressProperties": True}
SECONDS = 5
CLIENTS = 16
BATCH = 50
# Both sync each commit.
TUNED = [
    *("shared_buffers=4GB", "work_mem=1GB", "maintenance_work_mem=1GB", "temp_buffers=256MB"),
    *("max_wal_size=8GB", "wal_buffers=64MB", "wal_level=minimal", "max_wal_senders=0"),
    *("autovacuum=off", "jit=off"),
]


def _events(count: int) -> pl.DataFrame:
    """Eight days. One in ten sets an item's properties, and one in ten repeats a recent event."""
    random = np.random.default_rng(1)
    number = np.arange(count)
    origin = np.where(random.random(count) < 0.1, number - random.integers(0, 9999, count), number)
    drawn = {
        "user": random.integers(0, count // 10, count),
        "item": (random.random(count) ** 2 * (count // 50)).astype(int),
        "position": random.integers(0, 50, count),
        "kind": random.integers(0, 10, count),
    }
    frame = pl.DataFrame({name: values[origin.clip(0)] for name, values in drawn.items()})
    start = np.datetime64(NOW - dt.timedelta(days=8), "ms")
    times = start + (number * (8 * 86_400_000 / count)).astype("timedelta64[ms]")
    sets, item = pl.col("kind") == 0, pl.format("i{}", "item")
    return frame.select(
        event=pl.col("kind").replace_strict({0: "$set", 1: "buy"}, default="view"),
        entityType=pl.when(sets).then(pl.lit("item")).otherwise(pl.lit("user")),
        entityId=pl.when(sets).then(item).otherwise(pl.format("u{}", "user")),
        targetEntityType=pl.when(~sets).then(pl.lit("item")),
        targetEntityId=pl.when(~sets).then(item),
        properties=pl.struct(page=pl.lit("search"), position="position"),
        eventTime=pl.Series(times).dt.strftime("%FT%T%.3fZ"),
    )


def _random_ids(count: int) -> pl.Series:
    return pl.Series(
        np.frombuffer(np.random.default_rng(2).bytes(16 * count).hex().encode(), "S32")
    )


def _psql(url: str, *arguments: object) -> str:
    return run([programs() / "psql", url, "-qAtX", "-vON_ERROR_STOP=1", *arguments])


@contextlib.contextmanager
def _server(store: object):
    command = [TIDEMILL, "events", "serve", "--store", store, "--port", "0", "--json", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def _posted(store: object, bodies: Path, path: str, each: int) -> float:
    """Events a second, into an empty app."""
    opened = EventStore(url=store)
    key = opened.new_app("shop")
    with _server(store) as url:
        command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{SECONDS}s", "-s", PROGRAMS / "load.lua"]
        output = run([*command, f"{url}{path}?accessKey={key}", "--", bodies])
    figures = json.loads(output.splitlines()[-1])
    if figures["errors"] or opened.apps()[0]["events"] < 0.98 * figures["rate"] * each * SECONDS:
        sys.exit(f"events were not stored:\n{output}")
    opened.delete_app("shop")
    return figures["rate"] * each


def _inserted(url: str, folder: Path) -> float:
    _psql(url, "-f", PROGRAMS / "event_table.sql", "-cCHECKPOINT")
    command = [programs() / "pgbench", "-n", "-Mprepared", f"-c{CLIENTS}", "-j1", f"-T{SECONDS}"]
    output = run([*command, "-f", PROGRAMS / "event_inserts.sql", f"{url}?host={folder}"])
    return float(re.search(r"tps = ([\d.]+)", output)[1]) * BATCH


def ingestion(settings: Settings) -> bool:
    lines = _events(10_000_000).head(500_000).write_ndjson().splitlines()
    batches, singles = settings.folder / "batches.jsonl", settings.folder / "singles.jsonl"
    singles.write_text("\n".join(lines[:50_000]) + "\n")
    starts = range(0, len(lines), BATCH)
    batches.write_text("".join(f"[{','.join(lines[at : at + BATCH])}]\n" for at in starts))
    with postgresql_server(TUNED, ["--locale=C"]) as (url, folder):
        file, path = folder / "events.db", "/batch/events.json"
        contenders = {
            "pgbench, 50 rows a commit": lambda: _inserted(url, folder),
            "Tidemill on SQLite": lambda: _posted(file, batches, path, BATCH),
            "Tidemill on PostgreSQL": lambda: _posted(url, batches, path, BATCH),
            "Tidemill on SQLite, one a request": lambda: _posted(file, singles, "/events.json", 1),
        }
        rounds = [[measure() for measure in contenders.values()] for _ in range(settings.rounds)]
    rates = [statistics.median(each) for each in zip(*rounds, strict=True)]
    print(f"\nDurable events a second, from {CLIENTS} clients in batches of {BATCH}")
    for name, rate in zip(contenders, rates, strict=True):
        print(f"  {name:36}{rate:>11,.0f}{rate / rates[0]:>7.2f}x")
    print(f"  target 2.00 on SQLite: {'met' if rates[1] >= 2 * rates[0] else 'MISSED'}", flush=True)
    return True


def _timed(*arguments: object) -> tuple[float, float, str]:
    """Seconds, peak megabytes, and what it printed."""
    command = ["/usr/bin/time", "-f%M", TIDEMILL, "events", *map(str, arguments), "--quiet"]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stderr) / 1000, done.stdout


def _our_cleans(store: object, lines: Path, rounds: int) -> tuple[float, float, int]:
    opened, engine = EventStore(url=store), lines.with_name("engine.json")
    params = {"appName": "shop", "eventWindow": WINDOW}
    engine.write_text(json.dumps({"datasource": {"params": params}}))
    runs = []
    for _ in range(rounds):
        opened.new_app("shop")
        opened.import_events("shop", lines, quiet=True)
        runs.append(_timed("clean", engine, "--store", store, "--now", NOW.isoformat()))
        left = opened.apps()[0]["events"]
        opened.delete_app("shop")
    return statistics.median(each[0] for each in runs), max(each[1] for each in runs), left


def _cleans_in_sql(url: str, frame: pl.DataFrame, folder: Path) -> dict[str, tuple[float, int]]:
    rows = frame.rename({"eventId": "id"}).with_columns(pl.col("properties").struct.json_encode())
    rows.write_csv(folder / "events.csv")
    copy = f"COPY events ({', '.join(rows.columns)}) FROM '{folder}/events.csv' CSV HEADER"
    _psql(url, "-cCREATE DATABASE loaded")
    loaded, trial = (url.removesuffix("postgres") + name for name in ("loaded", "trial"))
    _psql(loaded, "-f", PROGRAMS / "event_table.sql", "-c", copy, "-cVACUUM FREEZE ANALYZE")
    results = {}
    for way in ("in_place", "by_copy"):
        _psql(url, "-cCREATE DATABASE trial TEMPLATE loaded", "-cCHECKPOINT")
        started = time.perf_counter()
        cutoff = NOW - dt.timedelta(days=4)
        _psql(trial, f"-vcutoff={cutoff}", "-f", PROGRAMS / f"event_clean_{way}.sql")
        seconds = time.perf_counter() - started
        left = int(_psql(trial, "-cSELECT count(*) FROM events"))
        results[f"SQL, {way.replace('_', ' ')}"] = seconds, left
        _psql(url, "-cDROP DATABASE trial")
    return results


def _with_ids(count: int) -> pl.DataFrame:
    return _events(count).with_columns(eventId=_random_ids(count).cast(str))


def cleaning(settings: Settings) -> bool:
    rounds, lines = min(settings.rounds, 3), settings.folder / "events.jsonl"
    with postgresql_server(TUNED, ["--locale=C"]) as (url, folder):
        _with_ids(1_000_000).write_ndjson(lines)
        small = _our_cleans(folder / "small.db", lines, rounds)
        frame = _with_ids(10_000_000)
        frame.write_ndjson(lines)
        ours = {
            "Tidemill on SQLite": _our_cleans(folder / "events.db", lines, rounds),
            "Tidemill on PostgreSQL": _our_cleans(url, lines, 1),
        }
        peers = _cleans_in_sql(url, frame, folder)
    lines.unlink()
    best = min(seconds for seconds, _ in peers.values())
    print(f"\nCleaning 10,000,000 events{'seconds':>20}{'peak MB':>9}{'left':>11}{'ratio':>8}")
    for name, (seconds, left) in peers.items():
        print(f"  {name:36}{seconds:>8.2f}{'':9}{left:>11,}{best / seconds:>7.2f}x")
    for name, (seconds, peak, left) in ours.items():
        verdict = "met" if best / seconds >= 2 else "MISSED"
        figures = f"{seconds:>8.2f}{peak:>9.0f}{left:>11,}{best / seconds:>7.2f}x"
        print(f"  {name:36}{figures}  target 2.00: {verdict}")
    print(
        f"  {'Tidemill on SQLite, a tenth of them':36}{small[0]:>8.2f}{small[1]:>9.0f}", flush=True
    )
    return len({each[-1] for each in [*peers.values(), *ours.values()]}) == 1


def _seconds(call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _lookup_seconds(url: str, key: str, users: pl.Series) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    query = f"{url}/events.json?accessKey={key}&entityType=user&reversed=true&entityId="
    return statistics.median(_seconds(lambda u=u: direct.open(query + u).read()) for u in users)


def other_jobs(settings: Settings) -> bool:
    print("\nOther jobs of the event store, on SQLite, in seconds")
    for count in (1_000_000, 10_000_000):
        lines, file = settings.folder / "events.jsonl", settings.folder / "events.db"
        frame = _with_ids(count)
        frame.write_ndjson(lines)
        store, where = EventStore(url=file), ["--store", file, "--app", "shop"]
        key = store.new_app("shop")
        figures = {"import": _timed("import", lines, *where)[0]}
        size = file.stat().st_size / count
        figures["import again"] = _timed("import", lines, *where)[0]
        figures["export"] = _timed("export", "--out", lines, *where)[0]
        figures["properties"] = _timed("properties", "--entity-type", "item", *where)[0]
        typed = {"page": str, "position": int}
        figures["events()"] = _seconds(lambda s=store, t=typed: s.events("shop", properties=t))
        with _server(file) as url:
            users = frame.filter(entityType="user")["entityId"].head(200)
            figures["GET of an entity"] = _lookup_seconds(url, key, users)
        store.clean("shop", WINDOW, now=NOW, quiet=True)
        figures["undo"] = _timed("undo", *where)[0]
        listed = ", ".join(f"{name} {seconds:.3g}" for name, seconds in figures.items())
        print(f"  {count:,} events, {size:.0f} bytes each: {listed}", flush=True)
        whole = store.apps()[0]["events"] == count
        for path in [lines, *settings.folder.glob("events.db*")]:
            path.unlink()
        if not whole:
            return False
    return True
