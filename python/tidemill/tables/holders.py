"""The kinds of table in memory. Columns that a verb does not read stay exactly as they are."""

from __future__ import annotations

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import is_instance, pandas_column, to_table

NewColumns = Mapping[str, native.Column]


class Holder(abc.ABC):
    def __init__(self, data: Any) -> None:
        self.data = data
        self._known_names: list[str] | None = None

    @property
    def names(self) -> list[str]:
        if self._known_names is None:
            names = self._known_names = self._names()
            if len(set(names)) < len(names):
                raise Error(f"the table has two columns named {max(names, key=names.count)!r}")
        return self._known_names

    def _names(self) -> list[str]:
        return list(self.data.columns)

    def __len__(self) -> int:
        return len(self.data)

    def column(self, name: str) -> Any:
        """With one of Arrow's C interfaces."""
        return self.data[name]

    def aligned(self, values: Any) -> Any:
        """A new column's values, which must be one for each row."""
        if len(values) != len(self):
            raise Error(f"there are {len(values)} values, and {len(self)} rows")
        if not is_instance(values, "pandas", "Series"):
            return values if hasattr(values, "__arrow_c_stream__") else pa.array(values)
        if not values.index.equals(getattr(self.data, "index", values.index)):
            raise Error("the Series has another index than the table; give its to_numpy()")
        return pandas_column(values)

    def head(self, count: int) -> Self:
        return type(self)(self.data[:count])

    def filter(self, mask: native.Column) -> Self:
        return self.take(mask)

    def new_rows(self, rows: native.Column | None) -> Self:
        """As `take`, for rows that are no longer the ones that they were. None is all."""
        return self if rows is None else self.take(rows)

    def summary(self, keys: Sequence[str], rows: native.Column, columns: NewColumns) -> Self:
        return self.select({key: key for key in keys}).take(rows).with_columns(columns)

    @classmethod
    @abc.abstractmethod
    def of_arrow(cls, table: pa.Table) -> Self: ...

    @classmethod
    def of_columns(cls, columns: NewColumns) -> Self:
        return cls.of_arrow(pa.table({name: pa.array(values) for name, values in columns.items()}))

    def as_kind(self, kind: type[Holder]) -> Holder:
        return self if isinstance(self, kind) else kind.of_arrow(pa.table(to_table(self.data)))

    @abc.abstractmethod
    def select(self, columns: Mapping[str, str]) -> Self: ...

    @abc.abstractmethod
    def with_columns(self, columns: NewColumns) -> Self: ...

    @abc.abstractmethod
    def take(self, rows: native.Column) -> Self:
        """By row numbers, where null gives a row of nulls."""

    @abc.abstractmethod
    def beside(self, other: Holder) -> Self: ...


class ArrowHolder(Holder):
    def _names(self) -> list[str]:
        return list(self.data.column_names)

    @classmethod
    def of_arrow(cls, table: pa.Table) -> Self:
        return cls(table)

    def select(self, columns: Mapping[str, str]) -> Self:
        chosen = self.data.select(list(columns.values())).replace_schema_metadata()
        return type(self)(chosen.rename_columns(list(columns)) if columns else chosen)

    def _with(self, columns: Mapping[str, Any]) -> Self:
        table = self.data
        for name, values in columns.items():
            if name in self.names:
                table = table.set_column(self.names.index(name), name, values)
            else:
                table = table.append_column(name, values)
        return type(self)(table)

    def with_columns(self, columns: NewColumns) -> Self:
        return self._with({name: pa.chunked_array(values) for name, values in columns.items()})

    def take(self, rows: native.Column) -> Self:
        if not self.names:
            return type(self)(pa.table({"": rows.positions()}).select([]))
        taken = map(pa.chunked_array, native.take(self.data.columns, rows))
        table = pa.table(list(taken), names=self.names)
        # A column's metadata says which feature it is, and a model records that.
        for at, field in enumerate(self.data.schema):
            if field.metadata:
                table = table.set_column(
                    at, table.field(at).with_metadata(field.metadata), table[at]
                )
        return type(self)(table)

    def beside(self, other: Holder) -> Self:
        fields = [*self.data.schema, *other.data.schema]
        columns = [*self.data.columns, *other.data.columns]
        return type(self)(pa.table(columns, schema=pa.schema(fields, self.data.schema.metadata)))


class PolarsHolder(Holder):
    @classmethod
    def of_arrow(cls, table: pa.Table) -> Self:
        import polars

        return cls(polars.from_arrow(table))

    @staticmethod
    def _series(values: native.Column, name: str = "") -> Any:
        import polars

        return polars.Series(values).alias(name)

    def column(self, name: str) -> Any:
        return self.data.get_column(name)

    def _of(self, series: list[Any]) -> Self:
        return type(self)(type(self.data)(series))

    def select(self, columns: Mapping[str, str]) -> Self:
        return self._of([self.column(old).alias(new) for new, old in columns.items()])

    def with_columns(self, columns: NewColumns) -> Self:
        old = {series.name: series for series in self.data.get_columns()}
        return self._of([*(old | {k: self._series(v, k) for k, v in columns.items()}).values()])

    def filter(self, mask: native.Column) -> Self:
        return type(self)(self.data.filter(self._series(mask)))

    def take(self, rows: native.Column) -> Self:
        return type(self)(self.data[self._series(rows)]) if self.names else self

    def beside(self, other: Holder) -> Self:
        return self._of([*self.data.get_columns(), *other.data.get_columns()])


@functools.cache
def holder_named(kind: str) -> type[Holder]:
    if kind == "pandas":
        from tidemill.tables.pandas_holder import PandasHolder

        return PandasHolder
    if kind not in ("arrow", "polars"):
        raise Error(f"kind must be pandas, polars or arrow, and not {kind!r}")
    return ArrowHolder if kind == "arrow" else PolarsHolder
