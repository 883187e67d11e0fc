"""What `_` records: a tree of calls, which is evaluated by calling it on data."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

BINARY = {
    "__add__": "+",
    "__sub__": "-",
    "__mul__": "*",
    "__truediv__": "/",
    "__floordiv__": "//",
    "__mod__": "%",
    "__pow__": "**",
    "__and__": "&",
    "__or__": "|",
    "__xor__": "^",
}
COMPARISONS = {
    "__eq__": "==",
    "__ne__": "!=",
    "__lt__": "<",
    "__le__": "<=",
    "__gt__": ">",
    "__ge__": ">=",
}
UNARY = {"__neg__": "-", "__pos__": "+", "__invert__": "~", "__abs__": "abs"}
_INFIX = BINARY | COMPARISONS


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Looks into plain lists, tuples, dicts and slices."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map_leaves(each, change) for each in value)
    if kind is dict:
        return {map_leaves(k, change): map_leaves(v, change) for k, v in value.items()}
    if kind is slice:
        return slice(*map_leaves((value.start, value.stop, value.step), change))
    return change(value)


def _evaluated(value: Any, data: Any) -> Any:
    if isinstance(value, Call):
        return value(data)
    if type(value) in (str, int, float):
        return value
    return map_leaves(value, lambda leaf: leaf(data) if isinstance(leaf, Call) else leaf)


def _text(value: Any, within_operator: bool = False) -> str:
    text = getattr(value, "__name__", None) if callable(value) else None
    text = text or repr(value)
    is_operator = isinstance(value, Call) and value.func in _INFIX | UNARY
    return f"({text})" if within_operator and is_operator else text


class Call:
    """`func` names a special method, such as `__add__`, whose object is the first of `args`."""

    def __init__(self, func: str, *args: Any, **kwargs: Any) -> None:
        self.func = func
        self.args = args
        self.kwargs = kwargs

    def __call__(self, data: Any) -> Any:
        first, *rest = [_evaluated(arg, data) for arg in self.args]
        if self.func == "__getattr__":
            return getattr(first, rest[0])
        if self.func == "__call__":
            return first(*rest, **_evaluated(self.kwargs, data))
        return getattr(operator, self.func)(first, *rest)

    def map_subcalls(self, change: Callable[[Call], Any]) -> Call:
        args, kwargs = map_leaves(
            (self.args, self.kwargs), lambda leaf: change(leaf) if isinstance(leaf, Call) else leaf
        )
        return Call(self.func, *args, **kwargs)

    def __repr__(self) -> str:
        first, *rest = self.args
        subject = _text(first, within_operator=True)
        if self.func in _INFIX:
            return f"{subject} {_INFIX[self.func]} {_text(rest[0], within_operator=True)}"
        if self.func in UNARY:
            return f"abs({_text(first)})" if self.func == "__abs__" else UNARY[self.func] + subject
        if self.func == "__getattr__":
            return f"{subject}.{rest[0]}"
        if self.func == "__getitem__":
            return f"{subject}[{rest[0]!r}]"
        given = [*map(_text, rest), *(f"{k}={_text(v)}" for k, v in self.kwargs.items())]
        return f"{subject}({', '.join(given)})"

    def tree_lines(self) -> list[str]:
        symbols = _INFIX | UNARY | {"__getattr__": ".", "__getitem__": "["}
        lines = ["█─" + symbols.get(self.func, repr(self.func))]
        children = [
            *(("", arg) for arg in self.args),
            *((f"{k} = ", v) for k, v in self.kwargs.items()),
        ]
        for number, (label, child) in enumerate(children, 1):
            first, *rest = child.tree_lines() if isinstance(child, Call) else [repr(child)]
            corner, bar = ("└─", "  ") if number == len(children) else ("├─", "│ ")
            lines += [corner + label + first, *(bar + line for line in rest)]
        return lines


class MetaArg(Call):
    """`_` itself."""

    def __init__(self) -> None:
        super().__init__("_")

    def __call__(self, data: Any) -> Any:
        return data

    def map_subcalls(self, change: Callable[[Call], Any]) -> Call:
        return self

    def __repr__(self) -> str:
        return "_"

    def tree_lines(self) -> list[str]:
        return ["_"]


class FuncArg(Call):
    """A function within a tree, so that a backend can choose its implementation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__("__custom_func__", function)

    def __call__(self, data: Any) -> Any:
        return self.args[0]

    def map_subcalls(self, change: Callable[[Call], Any]) -> Call:
        return self

    def __repr__(self) -> str:
        return _text(self.args[0])
