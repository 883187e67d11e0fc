"""Hands users' data to the engine: paths as they are, and tables as Arrow streams."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

from tidemill._engine import native


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Path | Sequence[Path] | ArrowStream


def path_text(path: Path) -> str:
    return os.path.expanduser(path)


def paths_in(data: Data) -> list[str] | None:
    """None if it is no path, and no list of them."""
    listed: Any = data if isinstance(data, list | tuple) else [data]
    are_paths = all(isinstance(each, str | os.PathLike) for each in listed)
    return [path_text(path) for path in listed] if are_paths else None


def to_dataset(data: Data) -> native.Dataset:
    if (paths := paths_in(data)) is not None:
        return native.Dataset.from_files(paths)
    table = to_table(data)
    # Only something with a length is known to hold its rows rather than stream them once.
    repeatable = hasattr(table, "__len__") and not isinstance(table, Iterator)
    return native.Dataset.from_table(table, repeatable)


def to_table(data: object, convert: Callable[[Any], Any] | None = None) -> Any:
    """Something with Arrow's stream interface. `convert` is for a pandas frame's columns."""
    table: Any = data
    if is_instance(table, "pandas", "DataFrame"):
        table = _from_pandas(table, convert or pandas_column)
    elif is_instance(table, "polars", "LazyFrame") or is_instance(table, "polars", "DataFrame"):
        table = _from_polars(table)
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            "data must be a path, a list of paths, or one Arrow, pandas or Polars table, "
            f"not {type(data).__name__}"
        )
    return table


def is_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _from_polars(frame: Any) -> Any:
    """Arrow has no 128-bit integers, which Polars chooses for long ids."""
    frame = frame.collect() if hasattr(frame, "collect") else frame
    wide = [name for name, kind in frame.schema.items() if str(kind) in ("Int128", "UInt128")]
    return frame.cast(dict.fromkeys(wide, str)) if wide else frame


def _from_pandas(frame: Any, convert: Callable[[Any], Any]) -> Any:
    """The frame's columns without its index, which is no feature."""
    import pyarrow as pa

    columns = [convert(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def pandas_column(series: Any) -> Any:
    import pyarrow as pa

    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        # Mixed objects, such as 5 beside "a", have the same keys as their text.
        return pa.array(series.astype("string"), from_pandas=True)
