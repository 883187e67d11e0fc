"""Which modules there are, and which each requires."""

import difflib
import graphlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeGuard

from tidemill._engine import Error
from tidemill.pipeline.checks import Fix, Rule
from tidemill.pipeline.failures import Failure
from tidemill.pipeline.modules import Input, Module, Node, Output
from tidemill.pipeline.project import is_library
from tidemill.tables.values import missing

Kind: TypeAlias = type[Node]
_OF_OTHER_KINDS = ("where", "filter", "columns", "query", "limit", "partition_by")


def is_own_module(value: Any) -> TypeGuard[Kind]:
    is_node = isinstance(value, type) and issubclass(value, Node)
    return is_node and not value.__module__.startswith("tidemill.pipeline.")


def _refusal(kind: Kind, problem: object) -> Failure:
    return Failure(f"{kind.defined_at()}, in {kind.__name__}: {problem}")


def _listed(kind: Kind) -> list[Any]:
    given: Any = kind.requires
    if isinstance(given, str | type):
        return [given]
    if not isinstance(given, list | tuple):
        raise _refusal(kind, "requires must be a list of modules")
    return list(given)


def _misspelt(kind: Kind) -> str | None:
    """An attribute that was meant to be one of ours, and would silently do nothing."""
    bases = [base for base in kind.__mro__ if not is_library(base.__module__)]
    own = {k: v for base in bases for k, v in vars(base).items() if not k.startswith("_")}
    ours = [base for base in kind.__mro__ if base not in bases]
    known = {k for base in ours for k, v in vars(base).items() if not callable(v)} - {"date"}
    if "ephemeral" not in known and own.get("ephemeral"):
        return "only a Module can be ephemeral"
    if "checks" not in known and own.get("checks"):
        return "an output has no checks; give them to the module that it requires"
    for name in own.keys() - known:
        if name in _OF_OTHER_KINDS and ours[0].__module__ != Node.__module__:
            return f"a {ours[0].__name__} has no {name}; do that in a Module"
        is_checks = isinstance(own[name], list) and any(
            isinstance(c, Rule | Fix) for c in own[name]
        )
        if is_checks and "checks" not in own:
            return f"it has {name}; did you mean checks?"
        close = difflib.get_close_matches(name, known - own.keys(), 1, 0.85)
        if close and not callable(own[name]):
            return f"it has {name}; did you mean {close[0]}?"
    return None


def _problem(kind: Kind, required: list[Kind]) -> str | None:
    if misspelt := _misspelt(kind):
        return misspelt
    if outputs := [each.__name__ for each in required if issubclass(each, Output)]:
        return f"it requires {outputs[0]}, which is an output and has no result"
    if lacking := [name for name in kind.needs if getattr(kind, name, None) is None]:
        return f"it needs {' and '.join(lacking)}"
    checks = getattr(kind, "checks", ())
    if not isinstance(checks, list | tuple) or not all(isinstance(c, Rule | Fix) for c in checks):
        return "checks must be a list of Rule and Fix"
    if issubclass(kind, Module):
        return "it needs a run(self, inputs)" if kind.run is Module.run else None
    if issubclass(kind, Output):
        if len(required) != 1:
            return f"an output requires exactly one module, and not {len(required)}"
        return (
            "it needs a doit" if (kind.doit, kind._write) == (Output.doit, Output._write) else None
        )
    if not issubclass(kind, Input) or kind.doit is Input.doit:
        return "it needs a doit"
    if "requires" in kind.needs:
        return None if len(required) == 1 else "it requires one module, for its entity rows"
    return "an input requires no modules" if required else None


def _current(required: Any, nearby: Mapping[str, Kind]) -> Any:
    """In a notebook, a class may have been defined again since another required it."""
    found = nearby.get(getattr(required, "__name__", str(required)))
    return (
        found
        if isinstance(required, str) or (found and found.__module__ == "__main__")
        else required
    )


class Graph:
    """Of the `defined` modules and those that they require, which may name any `nearby`."""

    def __init__(self, defined: Iterable[Kind], nearby: Iterable[Kind] = ()) -> None:
        by_name = {kind.__name__: kind for kind in nearby}
        self.defined = list(dict.fromkeys(defined))
        self.named: dict[str, Kind] = {}
        waiting = self.defined[::-1]
        while waiting:
            kind = waiting.pop()
            if (other := self.named.get(kind.__name__)) is None:
                self.named[kind.__name__] = kind
                listed = (_current(each, by_name) for each in _listed(kind))
                waiting += filter(is_own_module, listed)
            elif other is not kind:
                raise _refusal(kind, f"the module at {other.defined_at()} has this name too")

    def find(self, given: Any) -> Kind:
        if isinstance(given, str):
            if given not in self.named:
                raise missing("module", given, self.named)
            return self.named[given]
        if not is_own_module(given):
            raise Error(f"{given!r} is no module: give a class, or its name")
        return self.named.get(given.__name__, given)

    def _required(self, kind: Kind) -> list[Kind]:
        try:
            required = list(dict.fromkeys(map(self.find, _listed(kind))))
        except Failure:
            raise
        except Error as error:
            raise _refusal(kind, error) from None
        if problem := _problem(kind, required):
            raise _refusal(kind, problem)
        return required

    def ends(self) -> list[Kind]:
        """The outputs, or if there are none, the modules that no other requires."""
        bases = {base for kind in self.named.values() for base in kind.__mro__[1:]}
        whole = [
            kind
            for kind in self.defined
            if kind not in bases or (kind.requires and all(getattr(kind, k, 0) for k in kind.needs))
        ]
        if outputs := [kind for kind in whole if issubclass(kind, Output)]:
            return list(outputs)
        required = {getattr(each, "__name__", each) for kind in whole for each in _listed(kind)}
        return [kind for kind in whole if kind.__name__ not in required] or whole

    def needed_for(self, targets: Iterable[Kind]) -> dict[Kind, list[Kind]]:
        """Each with those that it requires, and after them."""
        edges: dict[Kind, list[Kind]] = {}
        waiting = list(targets)[::-1]
        while waiting:
            if (kind := waiting.pop()) not in edges:
                edges[kind] = self._required(kind)
                waiting += edges[kind][::-1]
        return {kind: edges[kind] for kind in in_order(edges)}


def in_order(edges: Mapping[Kind, Iterable[Kind]]) -> list[Kind]:
    try:
        return list(graphlib.TopologicalSorter(edges).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        names = " -> ".join(kind.__name__ for kind in cycle)
        raise _refusal(cycle[0], f"the modules require each other in a cycle: {names}") from None
