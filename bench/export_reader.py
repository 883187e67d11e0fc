"""Reads an export's weights by docs/formats.md, so that a peer can serve the same model."""

import json
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash


def generation_of(export: Path) -> Path:
    return export / json.loads((export / "tidemill-model.json").read_text())["generation"]


def _padded(size):
    return -(-size // 64) * 64


def _spaces(files, table, width):
    for counts in table["keys"]:
        data, at = next(files).read_bytes(), 0
        for count in counts:
            keys = np.frombuffer(data, "<u8", count, at)
            at += _padded(8 * (count + 8)) + _padded(4 * (count // 4 + 1))
            yield keys, np.frombuffer(data, "<f4", count * width, at).reshape(count, width)
            at += _padded(4 * count * width)


def _key(value, seed):
    text = str(value).encode()
    return xxhash.xxh3_64_intdigest(struct.pack("<I12s", len(text), text), seed)


def read_model(export: Path, training_rows: pa.Table):
    """For short values of plain features that all tables share. Row 0 is for unknown values."""
    folder = generation_of(export)
    description = json.loads((folder / "model.json").read_text())
    files = (folder / f"table-{number}.bin" for number in range(1 << 20))
    tables, vocabularies = {}, []
    for table in description["tables"]:
        width = table.get("size") or 1 + description["settings"]["factors"]
        keys, rows = zip(*_spaces(files, table, width), strict=True)
        tables[table["name"]] = np.concatenate([np.zeros((1, width), "f4"), *rows])
    first = 1
    for ((name, _),), known in zip(table["features"], keys, strict=True):
        values = training_rows[name].drop_null().unique().to_pylist()
        seed = xxhash.xxh3_64_intdigest(name.encode())
        places = known.searchsorted(np.array([_key(value, seed) for value in values], "u8"))
        vocabularies.append((name, dict(zip(values, (first + places).tolist(), strict=True))))
        first += len(known)
    graph = folder / "dense.onnx"
    return (
        vocabularies,
        tables,
        sum(description.get("bias", ())),
        graph.exists() and graph.read_bytes(),
    )
