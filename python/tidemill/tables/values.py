"""What a verb runs its expressions on. Their operators and methods build the engine's trees."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

from tidemill._engine import Error
from tidemill.siu.dispatchers import Dispatcher, Placeholder
from tidemill.tables.trees import Tree, constant

if TYPE_CHECKING:
    from tidemill.tables.accessors import Rolling, Text, Time

_MOST_NODES = 200_000
_TYPES = {
    "int": ("int", "int8", "int16", "int32", "int64", "integer"),
    "float": ("float", "float32", "float64", "double"),
    "text": ("str", "string", "text", "utf8", "large_string"),
    "bool": ("bool", "boolean"),
    "date": ("date", "date32"),
    "timestamp": ("datetime", "datetime64", "timestamp"),
}
_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "modulo",
    "pow": "power",
    "and": "and",
    "or": "or",
    "xor": "xor",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_UFUNCS = {
    **{name: name for name in ("log", "log1p", "exp", "sqrt", "floor", "ceil")},
    **{name: name for name in (*_OPERATORS.values(), *_COMPARISONS.values())},
    **{"absolute": "abs", "negative": "negate", "remainder": "modulo", "isnan": "is_null"},
    **{f"bitwise_{name}": name for name in ("and", "or", "xor")},
}


def missing(what: str, name: object, known: Iterable[str], likeness: float = 0.5) -> Error:
    names = {each.lower(): each for each in known}
    if nearest := difflib.get_close_matches(str(name).lower(), names, 1, likeness):
        return Error(f"there is no {what} {name!r}; did you mean {names[nearest[0]]!r}?")
    listed = ", ".join([*names.values()][:50])
    return Error(f"there is no {what} {name!r}; there are: {listed or 'none'}")


class Members(Placeholder):
    """Names the nearest member when one is misspelt."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        known = (each for each in dir(type(self)) if each[0] != "_" and each != "deferred_call")
        raise missing("method", name, known, 0.7)

    def deferred_call(
        self, function: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if definition := getattr(function, "definition", None):
            return definition(*args, **kwargs)
        values = [arg for arg in (*args, *kwargs.values()) if isinstance(arg, Value)]
        if not values:
            raise Error(f"{function.__name__} must be given columns, such as _.x")
        # A backend replaces this node. `call` puts its arguments back among the constants.

        def call(implementation: Callable[..., Any], columns: Iterable[Any]) -> Any:
            given = iter(columns)

            def fill(arg: Any) -> Any:
                return next(given) if isinstance(arg, Value) else arg

            return implementation(*map(fill, args), **{k: fill(v) for k, v in kwargs.items()})

        return Value({"function": function, "call": call, "args": [v.tree for v in values]})


def value_of(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    if isinstance(value, Placeholder):
        raise Error("it is not a column; is a method's call or a column's name missing?")
    if callable(value) and not isinstance(value, type):
        raise Error(f"{getattr(value, '__name__', 'it')} is a method; call it with ()")
    return Value(constant(value))


def op(name: str, /, *args: Any, **options: Any) -> Value:
    values = [value_of(arg) for arg in args]
    tree: Tree = {"op": name, "args": [value.tree for value in values]}
    if options:
        tree["options"] = {k: constant(v)["value"] for k, v in options.items() if v is not None}
    return Value(tree, 1 + sum(value.nodes for value in values))


class Value(Members):
    """A column, with pandas' names for what can be done to it."""

    __hash__ = object.__hash__
    if TYPE_CHECKING:

        def _operator(self, other: Any = None) -> Value: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _operator
        __floordiv__ = __mod__ = __and__ = __or__ = __lt__ = __le__ = __gt__ = __ge__ = _operator

    def __init__(self, tree: Tree, nodes: int = 1) -> None:
        if nodes > _MOST_NODES:
            raise RecursionError
        self.tree = tree
        self.nodes = nodes

    def __bool__(self) -> bool:
        raise Error("a column has no truth value; use & | ~ in place of and, or and not")

    def __repr__(self) -> str:
        return "..."

    def __getitem__(self, key: Any) -> Value:
        raise Error("a column cannot be indexed; use if_else(condition, value, None), or filter")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any) -> Value:
        if ufunc.__name__ not in _UFUNCS:
            raise missing("NumPy function", ufunc.__name__, _UFUNCS)
        return op(_UFUNCS[ufunc.__name__], *args)

    def __neg__(self) -> Value:
        return op("negate", self)

    def __pos__(self) -> Value:
        return self

    def __invert__(self) -> Value:
        return op("invert", self)

    def abs(self) -> Value:
        return op("abs", self)

    __abs__ = abs

    def round(self, decimals: int = 0) -> Value:
        return op("round", self, digits=decimals)

    def clip(self, lower: Any = None, upper: Any = None) -> Value:
        below = () if lower is None else (self < lower, lower)
        above = () if upper is None else (self > upper, upper)
        return op("case", *below, *above, self)

    def between(self, left: Any, right: Any) -> Value:
        return op("and", self >= left, self <= right)

    def isin(self, values: Iterable[Any]) -> Value:
        if isinstance(values, str | Placeholder):
            raise Error("isin takes a list of plain values; for a table's, use semi_join")
        given = (value_of(value) for value in values)
        return op(
            "is_in",
            self,
            *(
                v
                for v in given
                if v.tree.get("value", 0) not in (None, "nan") or v.tree == {"value": "nan"}
            ),
        )

    def isna(self) -> Value:
        return op("is_null", self)

    def notna(self) -> Value:
        return ~self.isna()

    isnull, notnull = isna, notna

    def fillna(self, value: Any) -> Value:
        return op("coalesce", self, value)

    def astype(self, dtype: Any) -> Value:
        name = str(getattr(dtype, "__name__", dtype)).lower().partition("[")[0]
        for kind, names in _TYPES.items():
            if name in names:
                return op("cast", self, to=kind)
        raise missing("type", name, (each for names in _TYPES.values() for each in names))

    @property
    def size(self) -> Value:
        return Size(op("size").tree)

    def count(self) -> Value:
        return op("count", self)

    def sum(self) -> Value:
        return op("sum", self)

    def mean(self) -> Value:
        return op("mean", self)

    def min(self) -> Value:
        return op("min", self)

    def max(self) -> Value:
        return op("max", self)

    def quantile(self, q: float = 0.5) -> Value:
        return op("quantile", self, q=q)

    def median(self) -> Value:
        return self.quantile()

    def var(self) -> Value:
        return op("var", self)

    def std(self) -> Value:
        return op("sqrt", self.var())

    def nunique(self) -> Value:
        return op("count_distinct", self)

    def any(self) -> Value:
        return self.astype(bool).max()

    def all(self) -> Value:
        return self.astype(bool).min()

    def cumsum(self) -> Value:
        return op("cumsum", self)

    def cummin(self) -> Value:
        return op("cummin", self)

    def cummax(self) -> Value:
        return op("cummax", self)

    def shift(self, periods: int = 1, fill_value: Any = None) -> Value:
        shifted = op("shift", self, by=periods)
        if fill_value is None:
            return shifted
        return op("case", op("shift", 1, by=periods).isna(), fill_value, shifted)

    def diff(self, periods: int = 1) -> Value:
        return self - self.shift(periods)

    def rank(self, method: Any = "average", ascending: bool = True) -> Value:
        if method == "average":
            return (self.rank("min", ascending) + self.rank("max", ascending)) / 2
        key, descending = sort_key(self)
        return op("rank", key, ties=method, descending=descending == ascending)

    def ffill(self) -> Value:
        return op("ffill", self)

    def rolling(
        self, window: Any, min_periods: int | None = None, *, on: Any = None, closed: Any = "right"
    ) -> Rolling:
        from tidemill.tables.accessors import Rolling

        return Rolling.of(self, window, min_periods, on, closed)

    def expanding(self, min_periods: int = 1) -> Rolling:
        from tidemill.tables.accessors import Rolling

        return Rolling([self], {"min_periods": min_periods, "closed": "right"})

    @property
    def str(self) -> Text:
        from tidemill.tables.accessors import Text

        return Text(self)

    @property
    def dt(self) -> Time:
        from tidemill.tables.accessors import Time

        return Time(self)


class Size(Value):
    """pandas has it as a property of a column, and as a method of a grouped one."""

    def __call__(self) -> Value:
        return self


def sort_key(value: Value) -> tuple[Value, bool]:
    """The value without its minus signs, which also order text, and whether it descends."""
    descending = False
    while value.tree.get("op") == "negate":
        value, descending = Value(value.tree["args"][0], value.nodes), not descending
    return value, descending


def _method(name: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    return lambda self, other: op(name, other, self) if reflected else op(name, self, other)


for _name, _function in (_OPERATORS | _COMPARISONS).items():
    setattr(Value, f"__{_name}__", _method(_function))
for _name, _function in _OPERATORS.items():
    setattr(Value, f"__r{_name}__", _method(_function, reflected=True))


class Columns(Placeholder):
    """What `_` is within a verb. Every attribute is a column, whatever its name."""

    def __init__(self, names: Collection[str]) -> None:
        object.__setattr__(self, "_Columns__names", names)

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name == "deferred_call":
            return object.__getattribute__(self, name)
        return self[name]

    def __getitem__(self, name: str | int) -> Value:
        names = object.__getattribute__(self, "_Columns__names")
        if not isinstance(name, str | int):
            raise Error("_[...] takes a column's name; to choose rows, use filter")
        if str(name) not in names:
            raise missing("column", name, names)
        return Value({"column": str(name)})

    deferred_call = Members.deferred_call
