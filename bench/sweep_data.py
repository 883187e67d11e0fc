"""Rows of several shapes, in each form that the sweep's jobs take."""

import functools
import json
from pathlib import Path

import numpy as np
import polars as pl

# Columns, values in a cell, the length of a value's padding, and the share of rows of one user.
SHAPES = {
    "plain": (10, 1, 0, 0),
    "wide": (500, 1, 0, 0),
    "long": (3, 1, 1000, 0),
    "many": (2, 100, 0, 0),
    "skewed": (10, 1, 0, 0.9),
}
_BODY_BYTES = 400_000


def _frame(shape: str, rows: int) -> pl.DataFrame:
    columns, values, padding, skew = SHAPES[shape]
    random = np.random.default_rng(7)
    users = np.where(random.random(rows) < skew, 0, random.integers(0, rows // 5 + 1, rows))

    def cells():
        ids = pl.Series((10_000 ** random.random(rows * values)).astype(np.int32))
        texts = "v" + ids.cast(str) + "x" * padding
        return texts.reshape((rows, values)).arr.to_list() if values > 1 else texts

    times = pl.Series(1767225600 * 10**6 + 10**6 * np.arange(rows)).cast(pl.Datetime("us", "UTC"))
    first = {"user": "u" + pl.Series(users).cast(str), "event_timestamp": times}
    first["click"] = pl.Series(random.random(rows) < 0.3).cast(int)
    return pl.DataFrame(first | {f"c{number}": cells() for number in range(columns)})


def _encoded(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":"), default=str).encode()


class Rows:
    """About `size` bytes, as JSON lines."""

    def __init__(self, folder: Path, shape: str, size: int) -> None:
        row_bytes = len(_frame(shape, 100).write_ndjson()) / 100
        self.frame = _frame(shape, max(int(size / row_bytes), 20))
        self.folder, self.columns = folder, self.frame.columns[3:]
        self.kind = "list<string>" if SHAPES[shape][1] > 1 else "string"
        self._rows_in_a_body = max(min(int(_BODY_BYTES / row_bytes), 1000), 1)
        self.table = self.frame.to_arrow()
        self.parquet, self.events = folder / "rows.parquet", folder / "events.jsonl"
        self.asked = folder / "asked.parquet"
        self.frame.write_parquet(self.parquet)
        self.frame.select("user", "event_timestamp").write_parquet(self.asked)
        self.frame.select(
            event=pl.lit("view"),
            entityType=pl.lit("user"),
            entityId="user",
            eventTime="event_timestamp",
            properties=pl.struct(self.columns),
        ).write_ndjson(self.events)

    @functools.cached_property
    def _parts(self) -> list[pl.DataFrame]:
        return [*self.frame.iter_slices(self._rows_in_a_body)]

    def to_score(self, field: str, columns: list[str] | None = None) -> list[bytes]:
        rows = (part.select(columns or self.columns).to_dicts() for part in self._parts)
        return [_encoded({field: some}) for some in rows]

    def to_push(self, name: str) -> list[bytes]:
        frames = (part.to_dict(as_series=False) for part in self._parts)
        return [_encoded({"push_source_name": name, "df": frame}) for frame in frames]

    def to_look_up(self, features: str) -> list[bytes]:
        entities = ({"user": part["user"].to_list()} for part in self._parts)
        return [_encoded({"features": [features], "entities": each}) for each in entities]

    def to_stream(self) -> list[str]:
        return self.frame.drop("click").write_ndjson().splitlines()

    def to_post(self) -> list[bytes]:
        lines = self.events.read_bytes().splitlines()
        return [b"[%s]" % b",".join(lines[at : at + 50]) for at in range(0, len(lines), 50)]
