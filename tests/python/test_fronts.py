"""What the command line and the Python package promise besides their results."""

import contextlib
import itertools
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tidemill as tm


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "inspect"])
def test_help_has_an_example(command, cli):
    assert f"Example:\n  tidemill {command} " in cli(command, "--help")


def test_usage_errors_are_one_line(cli, clicks):
    assert "--lable" in cli.error("train", "clicks.csv", "--lable", "click", "--out", "model")
    assert "label" in cli.error("train", "clicks.csv", "--out", "model")
    assert "absent: no such model" in cli.error("inspect", "absent")
    assert cli("--version").split() == ["tidemill", tm.__version__]


def test_both_fronts_give_the_same_reports(cli, clicks):
    report = cli.json(
        "train", "clicks.csv", "--label", "click", "--out", "model", "--test", "clicks.csv"
    )
    model = tm.train(clicks, "click", test=clicks)
    assert report["test"] == model.report["test"] == cli.json("evaluate", "model", "clicks.csv")
    facts = cli.json("inspect", "model")
    assert facts == tm.load("model").inspect()
    assert [f["keys"] for f in facts["features"][:3]] == [200, 50, 5]
    assert sum(f["bytes"] for f in facts["features"]) == facts["bytes"]
    assert f"keys     {facts['keys']}\n" in cli("inspect", "model")


def test_a_terminal_gets_a_bar_with_progressive_metrics(cli, clicks):
    screen, terminal = pty.openpty()
    command = cli.command("train", "clicks.csv", "--label", "click", "--out", "model")
    command[2:3] = ["clicks.csv"] * 600
    subprocess.run(["stty", "cols", "120"], stdin=terminal, check=True)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while True:
                shown += os.read(screen, 4096)
    for part in (b"\r[#", b"% ", b"rows/s", b"auc 0.", b"log loss 0.", b"calibration "):
        assert part in shown


def test_import_loads_no_table_library(clicks):
    code = (
        "import sys, tidemill; tidemill.train('clicks.csv', 'click');"
        "sys.exit(sorted({'pandas', 'pyarrow', 'torch', 'pyspark'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_misspelt_and_mistyped_arguments_are_errors(clicks):
    with pytest.raises(TypeError, match="epoch"):
        tm.train(clicks, "click", epoch=2)
    with pytest.raises(TypeError, match="epochs cannot be 'two'"):
        tm.train(clicks, "click", epochs="two")
    with pytest.raises(TypeError, match="not ndarray"):
        tm.train(np.zeros((2, 2)), "click")
    with pytest.raises(tm.Error, match="read only once"):
        tm.train(pa.table(clicks).to_reader(), "click", epochs=2)


def test_ctrl_c_stops_training_and_saves_nothing(clicks):
    (batch,) = pa.table(clicks).combine_chunks().to_batches()
    long_stream = pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch, 100_000))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        tm.train(long_stream, "click", out="model")
    assert time.monotonic() - started < 10
    assert not Path("model").exists()


def test_a_failing_stream_gives_its_own_message(clicks):
    (batch,) = pa.table(clicks).combine_chunks().to_batches()

    def batches():
        yield from itertools.repeat(batch, 10)
        raise ConnectionError("the warehouse hung up")

    with pytest.raises(tm.Error, match="the warehouse hung up"):
        tm.train(pa.RecordBatchReader.from_batches(batch.schema, batches()), "click")


def test_threads_may_share_a_model(clicks):
    model = tm.train(clicks, "click", model="ffm")
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.predict, [clicks[n : n + 100] for n in range(0, 6000, 100)]))
    assert np.array_equal(np.concatenate(parts), model.predict(clicks))
