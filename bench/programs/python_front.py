"""Trains through Python from a path, or from a table that is loaded before the clock starts."""

import importlib
import sys
import time

import tidemill as tm

holder, path, out = sys.argv[1:]
data = path
if holder == "arrow":
    data = importlib.import_module("pyarrow.parquet").read_table(path)
elif holder != "path":
    data = importlib.import_module(holder).read_parquet(path)
started = time.perf_counter()
tm.train(data, label="click", out=out, quiet=True)
print(time.perf_counter() - started)
