"""Times siuba's fast_mutate on a Parquet file: prints its median seconds and a checksum."""

import statistics
import sys
import time

import pandas as pd
from siuba import _
from siuba.experimental.pd_groups import fast_mutate

frame, seconds = pd.read_parquet(sys.argv[1]), []
for _round in range(int(sys.argv[2])):
    started = time.perf_counter()
    result = fast_mutate(
        frame.groupby("k", sort=False),
        z=(_.x - _.x.mean()) / _.x.std(),
        total=_.x.cumsum(),
        before=_.x.shift(),
    ).obj
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds), result[["z", "total", "before"]].abs().sum().sum())
