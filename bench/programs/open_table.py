"""Retrieves one row from the store in FOLDER, and prints the seconds and the peak of memory."""

import re
import sys
import time
from pathlib import Path

from tidemill.features import FeatureStore

folder = Path(sys.argv[1])
started = time.perf_counter()
store = FeatureStore(folder, offline=folder / "offline", quiet=True)
store.get_historical_features(folder / "asked.parquet", "users:*").to_arrow()
seconds = time.perf_counter() - started
peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
print([seconds, 1024 * int(peak[1])])
