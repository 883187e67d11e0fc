from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tidemill._engine import native
from tidemill.data import pandas_column
from tidemill.tables.holders import Holder, NewColumns

# From here on, copying values costs more than pandas' own overheads.
_LARGE = 50_000
_AS_THEY_ARE = (np.dtype(float), np.dtype(int))


def to_pandas(column: Any) -> Any:
    """Integers and flags with nulls stay what they are, and do not become floats or objects."""
    kind = column.type
    if column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        name = "boolean" if kind == pa.bool_() else str(kind).title().replace("Ui", "UI")
        return pd.api.types.pandas_dtype(name).__from_arrow__(column).copy()
    values = column.to_pandas().array
    # Arrow's memory is read-only.
    return values.copy() if pa.types.is_primitive(kind) else values


def _values(column: native.Column) -> Any:
    values = column.numpy()
    return to_pandas(pa.array(column)) if values is None else values


class _Rows:
    """Takes them from one column at a time. The engine does that on every core."""

    def __init__(self, rows: native.Column, is_mask: bool = False) -> None:
        self.rows = rows
        self.has_gaps = rows.null_count > 0 and not is_mask
        self.places = rows.positions()

    def of(self, series: Any) -> Any:
        dtype, large = series.dtype, len(self.places) > _LARGE
        if large and isinstance(series.array, pd.arrays.ArrowExtensionArray):
            (taken,) = native.take([pa.array(series)], self.rows)
            return dtype.__from_arrow__(pa.chunked_array(taken))
        if not isinstance(dtype, np.dtype) or (self.has_gaps and dtype.kind not in "iubO"):
            return series.array.take(self.places, allow_fill=self.has_gaps)
        if dtype.kind == "O":
            # pandas would turn a plain array of text into another type.
            return pd.Series(series.array.take(self.places, allow_fill=True), dtype=object)
        if self.has_gaps:
            return pd.array(series.to_numpy()).take(self.places, allow_fill=True)
        if not large or dtype.itemsize != 8:
            return series.to_numpy().take(self.places)
        (taken,) = native.take([pa.array(series.to_numpy().view(int))], self.rows)
        return _values(taken).view(dtype)


class PandasHolder(Holder):
    def _names(self) -> list[str]:
        # A frame that was read without a header has numbers.
        self.labels = self.data.columns.tolist()
        return list(map(str, self.labels))

    @classmethod
    def _of(cls, columns: Mapping[Any, Any], rows: int) -> Self:
        return cls(pd.DataFrame(columns, pd.RangeIndex(rows), copy=False))

    @classmethod
    def of_arrow(cls, table: pa.Table) -> Self:
        return cls._of(
            dict(zip(table.column_names, map(to_pandas, table.columns), strict=True)), len(table)
        )

    @classmethod
    def of_columns(cls, columns: NewColumns) -> Self:
        return cls._of({name: _values(column) for name, column in columns.items()}, 1)

    def _label(self, name: str) -> Any:
        names = self.names
        return self.labels[names.index(name)] if name in names else name

    def column(self, name: str) -> Any:
        series = self.data[self._label(name)]
        if series.dtype in _AS_THEY_ARE:
            # The engine takes NaN for null, so this needs no pass over the values.
            return pa.array(series.to_numpy())
        return pandas_column(series)

    def head(self, count: int) -> Self:
        return type(self)(self.data.iloc[:count])

    def select(self, columns: Mapping[str, str]) -> Self:
        chosen = self.data.take([self.names.index(old) for old in columns.values()], axis=1)
        if any(new != old for new, old in columns.items()):
            chosen.columns = [
                self._label(old) if new == old else new for new, old in columns.items()
            ]
        return type(self)(chosen)

    def with_columns(self, columns: NewColumns) -> Self:
        frame = self.data.copy(deep=False)
        for name, column in columns.items():
            values = _values(column)
            if len(values) > _LARGE:
                # pandas would copy an array, but does not copy a Series.
                values = pd.Series(values, frame.index, copy=False)
            if name in self.names:
                frame.isetitem(self.names.index(name), values)
            else:
                frame.insert(
                    len(frame.columns),
                    name,
                    values,
                    allow_duplicates=frame.flags.allows_duplicate_labels,
                )
        return type(self)(frame)

    def _taken(self, rows: _Rows, keep_index: bool) -> Self:
        count, index = len(rows.places), self.data.index
        if count <= _LARGE and not rows.has_gaps:
            frame = self.data.take(rows.places)
            if not keep_index:
                frame.index = pd.RangeIndex(count)
            return type(self)(frame)
        taken = self._of({label: rows.of(series) for label, series in self.data.items()}, count)
        taken.data.columns, taken.data.attrs = self.data.columns, self.data.attrs
        if keep_index and not rows.has_gaps:
            is_plain = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
            taken.data.index = (
                pd.Index(rows.places, name=index.name, copy=False)
                if is_plain
                else index.take(rows.places)
            )
        return taken

    def filter(self, mask: native.Column) -> Self:
        return self._taken(_Rows(mask, is_mask=True), keep_index=True)

    def take(self, rows: native.Column) -> Self:
        return self._taken(_Rows(rows), keep_index=True)

    def new_rows(self, rows: native.Column | None) -> Self:
        if rows is None:
            return type(self)(self.data.reset_index(drop=True))
        return self._taken(_Rows(rows), keep_index=False)

    def summary(self, keys: Sequence[str], rows: native.Column, columns: NewColumns) -> Self:
        firsts = _Rows(rows)
        taken = {label: firsts.of(self.data[label]) for label in map(self._label, keys)}
        return self._of(
            taken | {name: _values(c) for name, c in columns.items()}, len(firsts.places)
        )

    def beside(self, other: Holder) -> Self:
        return type(self)(pd.concat([self.data, other.data.set_axis(self.data.index)], axis=1))
