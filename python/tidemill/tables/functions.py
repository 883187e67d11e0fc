"""Functions for expressions. Given pandas Series in place of `_`, they compute at once."""

from collections.abc import Callable
from typing import Any

from tidemill._engine import Error
from tidemill.data import is_instance
from tidemill.siu.calls import map_leaves
from tidemill.siu.dispatchers import Dispatcher, Placeholder
from tidemill.tables.values import Value, op, sort_key, value_of


class Builtin(Dispatcher):
    def __init__(self, definition: Callable[..., Value]) -> None:
        super().__init__(definition)
        self.definition = definition
        self.register(object, self._at_once)

    def _at_once(self, *args: Any, **kwargs: Any) -> Any:
        series: dict[str, Any] = {}

        def named(leaf: Any) -> Any:
            if not is_instance(leaf, "pandas", "Series"):
                return leaf
            series[name := f"argument {len(series) + 1}"] = leaf
            return Value({"column": name})

        args, kwargs = map_leaves((args, kwargs), named)
        if not series:
            if any(is_instance(arg, "pandas", "DataFrame") for arg in args):
                raise Error(f"{self.__name__} takes columns; use it within a verb")
            return self.definition(*args, **kwargs)
        import pandas

        from tidemill.tables.verbs import mutate

        result = mutate(pandas.DataFrame(series), result=self.definition(*args, **kwargs))
        return result["result"].rename(None)


@Builtin
def if_else(condition: Any, true: Any, false: Any) -> Value:
    """A null condition gives `false`."""
    return op("case", condition, true, false)


@Builtin
def case_when(*args: Any) -> Value:
    """Takes {condition: value}, after `_` if you like. The first that holds decides."""
    if not isinstance(args[-1], dict):
        raise Error("case_when takes {condition: value, ..., True: default}")
    return op("case", *(part for case in args[-1].items() for part in case), None)


@Builtin
def coalesce(*values: Any) -> Value:
    return op("coalesce", *values)


@Builtin
def na_if(x: Any, y: Any) -> Value:
    """Null where `x` equals `y`, or any in a list."""
    found = value_of(x).isin(y) if isinstance(y, list | tuple | set) else op("equal", x, y)
    return op("case", found, None, x)


@Builtin
def between(x: Any, left: Any, right: Any) -> Value:
    return value_of(x).between(left, right)


@Builtin
def desc(x: Value) -> Value:
    return -x


@Builtin
def n(x: Placeholder | None = None) -> Value:
    """The number of rows."""
    return op("size")


@Builtin
def n_distinct(x: Value) -> Value:
    return x.nunique()


@Builtin
def row_number(x: Placeholder | None = None) -> Value:
    """From 1, in the order of the rows, or of a column."""
    return x.rank("first") if isinstance(x, Value) else op("row_number")


@Builtin
def min_rank(x: Value) -> Value:
    return x.rank("min")


@Builtin
def dense_rank(x: Value) -> Value:
    return x.rank("dense")


@Builtin
def percent_rank(x: Value) -> Value:
    return (x.rank("min") - 1) / (sort_key(x)[0].count() - 1)


@Builtin
def cume_dist(x: Value) -> Value:
    return x.rank("max") / sort_key(x)[0].count()


@Builtin
def ntile(x: Value, n: int) -> Value:
    """Buckets from 1 to `n`. The first ones get the rows that are left over."""
    if n < 1:
        raise Error("ntile needs at least one bucket")
    place, count = x.rank("first") - 1, sort_key(x)[0].count()
    small, larger = count // n, count % n
    in_larger = place < larger * (small + 1)
    return op("case", in_larger, place // (small + 1), (place - larger) // small) + 1


@Builtin
def lag(x: Value, n: int = 1, default: Any = None) -> Value:
    return x.shift(n, default)


@Builtin
def lead(x: Value, n: int = 1, default: Any = None) -> Value:
    return x.shift(-n, default)


@Builtin
def nth(x: Value, n: int) -> Value:
    """From 0, or back from -1. Null if that row's value is, or there is no such row."""
    return op("nth", x, index=n)


@Builtin
def first(x: Value) -> Value:
    return op("nth", x, index=0)


@Builtin
def last(x: Value) -> Value:
    return op("nth", x, index=-1)


@Builtin
def cumany(x: Value) -> Value:
    return x.astype(bool).cummax()


@Builtin
def cumall(x: Value) -> Value:
    return x.astype(bool).cummin()


@Builtin
def cummean(x: Value) -> Value:
    return op("cummean", x)
