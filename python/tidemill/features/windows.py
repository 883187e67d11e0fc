"""Turns the expression of a window into the engine's JSON."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tidemill._engine import Error
from tidemill.siu.calls import Call
from tidemill.siu.symbolic import strip_symbolic
from tidemill.tables.frame import Term
from tidemill.tables.trees import Tree
from tidemill.times import Duration, duration_of

_METHODS = ("count", "sum", "mean", "min", "max", "last", "tail")


@dataclass(frozen=True)
class Stored:
    """An expression as the registry has it."""

    tree: Tree


def tree_of(name: str, expression: Any, columns: Collection[str]) -> Tree:
    if isinstance(expression, Stored):
        return expression.tree
    return Term("features", name, expression, columns).tree


@dataclass(frozen=True, eq=False)
class Window:
    """An aggregate of an entity's events in the time `over` before a moment, or in all time before.

    It is `n(_)`, or an expression's count(), sum(), mean(), min(), max(), last() or tail(n).
    """

    aggregate: Any
    over: Duration | None = None
    #: Only the events for which this is true count.
    where: Any = None

    def described(self, name: str, columns: Collection[str]) -> dict[str, Any]:
        length = 0 if self.over is None else duration_of("over", self.over)
        if self.over is not None and length <= 0:
            raise Error(f"{name}: over must be a millisecond or more, or None for all time")
        where = None if self.where is None else tree_of(name, self.where, columns)
        return self._function(name, columns) | {"where": where, "over_ms": length}

    def _function(self, name: str, columns: Collection[str]) -> dict[str, Any]:
        if isinstance(self.aggregate, Stored):
            return self.aggregate.tree
        call = strip_symbolic(self.aggregate)
        method = call.args[0] if isinstance(call, Call) and call.func == "__call__" else None
        if isinstance(method, Call) and method.func == "__getattr__" and method.args[1] in _METHODS:
            subject, function = method.args
            given = [*call.args[1:], *call.kwargs.values()]
            if [type(each) for each in given] != ([int] if function == "tail" else []):
                raise Error(f"{name}: tail takes a whole number, and the others take nothing")
            options = {"n": given[0]} if given else {}
            return {"function": function, "of": tree_of(name, subject, columns), **options}
        if tree_of(name, call, columns).get("op") == "size":
            return {"function": "count", "of": {"column": "event_timestamp"}}
        raise Error(f"{name}: a window is n(_), or ends in one of: {', '.join(_METHODS)}")

    @classmethod
    def from_described(cls, described: Mapping[str, Any]) -> Self:
        function = {k: v for k, v in described.items() if k not in ("where", "over_ms")}
        over = f"{described['over_ms']} ms" if described["over_ms"] else None
        return cls(Stored(function), over, described["where"] and Stored(described["where"]))
