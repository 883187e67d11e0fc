"""Feast on a Parquet file and Redis: FOLDER JOB [URL]. It prints the job's own seconds."""

import contextlib
import datetime as dt
import sys
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64

folder, job, *redis = Path(sys.argv[1]), *sys.argv[2:]
online = f"{{type: redis, connection_string: '{redis[0]}'}}" if redis else "{type: sqlite}"
(folder / "feature_store.yaml").write_text(
    f"project: bench\nprovider: local\nonline_store: {online}\noffline_store: {{type: file}}\n"
    "registry: {path: registry.db, cache_ttl_seconds: 0}\nentity_key_serialization_version: 3\n"
)
with contextlib.redirect_stdout(sys.stderr):
    store = FeatureStore(folder)
    rows = folder / "rows.parquet"
    fields = [
        Field(name=each.name, dtype=Float64 if each.type == "double" else Int64)
        for each in pq.read_schema(rows)
        if each.name not in ("user", "event_timestamp")
    ]
    user = Entity(name="user", value_type=ValueType.INT64)
    source = FileSource(path=str(rows), timestamp_field="event_timestamp")
    store.apply([user, FeatureView(name="users", entities=[user], schema=fields, source=source)])
    started = time.perf_counter()
    if job == "materialize":
        store.materialize(dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime.now(dt.UTC))
    else:
        asked = pd.read_parquet(folder / "asked.parquet")
        found = store.get_historical_features(asked, [f"users:{each.name}" for each in fields])
        pq.write_table(found.to_arrow(), folder / "feast.parquet")
print(time.perf_counter() - started)
