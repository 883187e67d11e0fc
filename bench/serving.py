"""`tidemill serve` under wrk, which shares the machine with it."""

import contextlib
import functools
import importlib.util
import json
import os
import pickle
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import tidemill as tm

from bench import clicks
from bench.export_reader import generation_of, read_model
from bench.harness import PROGRAMS, TIDEMILL, Settings, run

MODELS = {
    "FM": {"model": "fm"},
    "DeepFM 256-128": {"model": "deepfm", "batch_size": 2048},
    "DeepFM 1024-512": {"model": "deepfm", "batch_size": 2048, "hidden_units": (1024, 512)},
}
SECONDS = 3
CONTEXT_FEATURES = 19


@functools.cache
def _rows(count, seed):
    return pa.concat_tables(map(clicks.table, clicks.chunks(count, seed)))


def _export(settings, name):
    folder = settings.folder / f"export-{settings.rows}-{name.replace(' ', '-')}"
    if not folder.exists():
        tm.train(_rows(settings.rows // 3, 1), "click", quiet=True, **MODELS[name]).export(folder)
    return folder


def _new_rows(count):
    return _rows(count, 2).drop_columns("click").to_pylist()


def write_bodies(settings, bodies):
    path = settings.folder / "bodies.jsonl"
    path.write_text("".join(json.dumps(body, separators=(",", ":")) + "\n" for body in bodies))
    return path


@contextlib.contextmanager
def _running(command, **environment):
    """Gives a URL, once the command answers there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | environment) as process:
        try:
            with tm.Client(f"http://127.0.0.1:{port}") as client:
                while process.poll() is None:
                    with contextlib.suppress(tm.ServerError):
                        client.score([{}])
                        break
                    time.sleep(0.002)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _ours(export, *options):
    return _running([TIDEMILL, "serve", export, "--quiet", *options])


def _fastapi(weights, workers, app="app"):
    command = [sys.executable, "-m", "uvicorn", f"fastapi_server:{app}", "--app-dir", PROGRAMS]
    command += ["--loop", "uvloop", "--http", "httptools", "--workers", workers]
    command += ["--no-access-log", "--log-level", "error", "--no-proxy-headers"]
    return _running(command, MODEL=str(weights), OMP_NUM_THREADS="1")


def _load(url, task, bodies, connections):
    return load(f"{url}/v1/models/default/{task}", bodies, connections)


def load(url, bodies, connections):
    command = [
        "wrk",
        f"-t{min(connections, 2)}",
        f"-c{connections}",
        f"-d{SECONDS}s",
        "--timeout=20s",
        "-s",
        PROGRAMS / "load.lua",
    ]
    output = run([*command, url, "--", bodies])
    figures = json.loads(output.splitlines()[-1])
    if figures["errors"]:
        sys.exit(f"requests failed:\n{output}")
    return figures


def _median(rounds, figure):
    return statistics.median(each[figure] for each in rounds)


def _verdict(met, target):
    return f"  target {target}: {'met' if met else 'MISSED'}"


def single_rows(settings: Settings) -> bool:
    rows = _new_rows(20_000)
    bodies = write_bodies(settings, ({"rows": [row]} for row in rows))
    # With nothing to score, what is left is the cost of the kernel, of HTTP and of wrk.
    empty = settings.folder / "empty.jsonl"
    empty.write_text('{"rows":[]}\n')
    weights, log = settings.folder / "weights.pickle", settings.folder / "log"
    agree = True
    for name in list(MODELS)[:2]:
        export = _export(settings, name)
        weights.write_bytes(pickle.dumps(read_model(export, _rows(settings.rows // 3, 1))))
        expected = tm.load(export).predict(_rows(20_000, 2)[:200], quiet=True)
        with contextlib.ExitStack() as stack:
            servers = {
                "Tidemill": _ours(export),
                "Tidemill, with --log": _ours(export, "--log", log, "--log-interval", 1),
                "Tidemill, no rows": _ours(export),
                "FastAPI, 1 worker": _fastapi(weights, 1),
                "FastAPI, 2 workers": _fastapi(weights, 2),
                "FastAPI, usual style": _fastapi(weights, 1, "usual_app"),
            }
            urls = {who: stack.enter_context(server) for who, server in servers.items()}
            rounds = {who: [] for who in urls}
            for _ in range(settings.rounds + 1):
                for who, url in urls.items():
                    rounds[who].append(
                        _load(url, "score", empty if "no rows" in who else bodies, 64)
                    )
                    # For the log's last file.
                    time.sleep(1.5 if "--log" in who else 0)
            for url in urls.values():
                with tm.Client(url) as client:
                    agree &= np.allclose(client.score(rows[:200])["scores"], expected, 0, 1e-5)
        shutil.rmtree(log)
        rates = {who: _median(each[1:], "rate") for who, each in rounds.items()}
        best = max(rate for who, rate in rates.items() if "FastAPI" in who)
        print(f"\n{name}, single rows on 64 connections")
        print(f"  {'':24}{'requests/s':>12}{'p99, us':>11}{'ratio':>8}")
        for who, rate in rates.items():
            verdict = _verdict(rate >= 10 * best, "10x") if who == "Tidemill" else ""
            p99 = _median(rounds[who][1:], "p99")
            print(f"  {who:24}{rate:>12,.0f}{p99:>11,.0f}{rate / best:>7.1f}x{verdict}", flush=True)
    return agree


def _dense_alone_program(settings):
    # Importing OpenVINO would send telemetry.
    home = Path(importlib.util.find_spec("openvino").origin).parent
    program = settings.folder / "dense_alone"
    libraries = [*home.glob("libs/libopenvino.so.*"), f"-Wl,-rpath,{home}/libs"]
    source = PROGRAMS / "dense_alone.cc"
    run(["g++", "-O2", "-std=c++20", f"-I{home}/include", source, *libraries, "-o", program])
    return program


def _rank_bodies(shared):
    rows = _new_rows(50_000)
    # Every other column, so that both sides have counts and ids.
    context = clicks.NAMES[1::2][:shared]
    for first in range(0, len(rows), 100):
        own = [{k: v for k, v in row.items() if k not in context} for row in rows[first:][:100]]
        yield {"context": {k: rows[first][k] for k in context}, "candidates": own}


def ranking(settings: Settings) -> bool:
    dense_alone = _dense_alone_program(settings)
    agree = True
    for shared in (CONTEXT_FEATURES, 0):
        first = next(_rank_bodies(shared))
        bodies = write_bodies(settings, _rank_bodies(shared))
        print(f"\nRanking 100 candidates on one connection, {shared} of 39 features in the context")
        print(f"  {'microseconds':18}{'p50':>7}{'p99':>7}{'dense alone':>13}{'added':>7}")
        for name in MODELS:
            export = _export(settings, name)
            graph = generation_of(export) / "dense.onnx"
            rounds = []
            with _ours(export) as url, tm.Client(url) as client:
                for _ in range(settings.rounds):
                    rounds.append(_load(url, "rank", bodies, 1))
                    rounds[-1]["dense"] = graph.exists() and float(run([dense_alone, graph, 100]))
                ranked = client.rank(first["context"], first["candidates"])["ranking"]
            merged = [first["context"] | first["candidates"][each["index"]] for each in ranked]
            expected = tm.load(export).predict(pa.Table.from_pylist(merged), quiet=True)
            agree &= np.allclose([each["score"] for each in ranked], expected, 0, 1e-5)
            p50, p99, dense = (_median(rounds, figure) for figure in ("p50", "p99", "dense"))
            rest = f"{'':20}{_verdict(p99 < 1000, 'p99 under 1 ms')}"
            if dense:
                rest = (
                    f"{dense:>13,.0f}{p50 / dense - 1:>7.0%}{_verdict(p50 <= 1.3 * dense, '30%')}"
                )
            print(f"  {name:18}{p50:>7,.0f}{p99:>7,.0f}{rest}", flush=True)
    return agree


def _drop_from_cache(export):
    for path in generation_of(export).iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def start(settings: Settings) -> bool:
    export = settings.folder / "export-large"
    ids = np.arange(1_000_000)
    rows = pa.table({"click": ids % 3 == 0, **{f"c{n}": ids for n in range(4)}})
    model = tm.train(rows, "click", model="fm", factors=64, quiet=True)
    began = time.perf_counter()
    size = model.export(export)["bytes"]
    print(f"\nAn export of {size / 1e9:.2f} GB, written in {time.perf_counter() - began:.1f} s")
    agree = True
    for cached in (True, False):
        times = []
        for _ in range(settings.rounds):
            if not cached:
                _drop_from_cache(export)
            began = time.perf_counter()
            with _ours(export) as url, tm.Client(url) as client:
                times.append(time.perf_counter() - began)
                served = client.score(rows[:100])["scores"]
                agree &= np.allclose(served, model.predict(rows[:100]), 0, 1e-5)
        seconds = statistics.median(times)
        where = "in the page cache" if cached else "from the disk"
        print(f"  first answer, {where:18}{seconds:>6.2f} s{_verdict(seconds <= 2, '2 s')}")
    shutil.rmtree(export)
    return agree
