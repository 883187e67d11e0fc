"""The arguments of `select`, and of verbs that take columns by name."""

from collections.abc import Iterable, Sequence
from typing import Any

from tidemill._engine import Error
from tidemill.siu.calls import Call, MetaArg
from tidemill.siu.symbolic import strip_symbolic
from tidemill.tables.values import missing

_TESTS = {"startswith": str.startswith, "endswith": str.endswith, "contains": str.__contains__}


def plain_name(value: Any) -> str | None:
    """Of "x", `_.x` or `_["x"]`."""
    value = strip_symbolic(value)
    if isinstance(value, Call) and value.func in ("__getattr__", "__getitem__"):
        value = value.args[1] if isinstance(value.args[0], MetaArg) else None
        return str(value) if isinstance(value, str | int) else None
    return value if isinstance(value, str) else None


def column_name(value: Any, names: Sequence[str]) -> str:
    if (name := plain_name(value)) is None:
        raise Error(f"{strip_symbolic(value)!r} is not a column's name")
    if name not in names:
        raise missing("column", name, names)
    return name


def _named(choice: Any, names: Sequence[str]) -> list[str]:
    if isinstance(choice, list | tuple):
        return [name for each in choice for name in _named(strip_symbolic(each), names)]
    if isinstance(choice, slice):
        start, stop = choice.start, choice.stop
        first = start if isinstance(start, int | None) else names.index(column_name(start, names))
        end = stop if isinstance(stop, int | None) else names.index(column_name(stop, names)) + 1
        return list(names[first:end])
    if isinstance(choice, Call) and plain_name(choice) is None:
        if choice.func == "__getitem__":
            return _named(choice.args[1], names)
        if choice.func == "__call__" and (test := _TESTS.get(plain_name(choice.args[0]) or "")):
            return [name for name in names if test(name, *choice.args[1:])]
    return [column_name(choice, names)]


def selected(choices: Iterable[Any], names: Sequence[str]) -> dict[str, str]:
    """Old names to new. If the first choice drops columns, it starts from all."""
    chosen: dict[str, str] = {}
    for number, choice in enumerate(map(strip_symbolic, choices)):
        func = choice.func if isinstance(choice, Call) else None
        if func in ("__neg__", "__invert__"):
            chosen = {name: name for name in names} if number == 0 else chosen
            for name in _named(choice.args[0], names):
                chosen.pop(name, None)
        elif func == "__eq__" and (new := plain_name(choice.args[0])):
            chosen[column_name(choice.args[1], names)] = new
        else:
            chosen |= {name: chosen.get(name, name) for name in _named(choice, names)}
    return chosen
