"""A hash of a module's code, with the helpers and constants of the project that it reaches."""

import contextlib
import copyreg
import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import os
import re
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

from tidemill.pipeline.bytecode import read_code
from tidemill.pipeline.modules import Node
from tidemill.pipeline.project import is_library, is_library_file
from tidemill.siu.symbolic import strip_symbolic

_PLAIN = (type(None), bool, int, float, complex, str, type(Ellipsis))
_BOOKKEEPING = {
    *("__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "__annotations__", "_abc_impl", "_defined_at"),
}
# Code with one of these may reach any name.
_DYNAMIC = {"getattr", "globals", "vars", "eval", "exec", "__dict__", "attrgetter", "methodcaller"}
# pandas and DuckDB look up the names in these calls' text.
_QUERIES = {"query", "eval", "sql", "execute", "from_query"}


def digest_of(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=16).hexdigest()


def _name_of(definition: Any) -> str:
    return f"{getattr(definition, '__module__', '')}.{definition.__qualname__}"


def _members(kind: type) -> dict[str, Any]:
    """Those from the project's own classes."""
    own = [base for base in reversed(kind.__mro__) if not is_library(base.__module__)]
    return {k: v for base in own for k, v in vars(base).items() if k not in _BOOKKEEPING}


class _Description:
    """Of one function or class. Others that it refers to are listed, and not entered."""

    def __init__(self, definition: Any) -> None:
        self.references: list[Any] = []
        self._entered: dict[int, Any] = {}
        self._looked_into: frozenset[str] = frozenset()
        if isinstance(definition, type):
            self.digest = digest_of(self._class(definition))
        else:
            self.digest = digest_of(self._function(definition))

    def _class(self, kind: type) -> object:
        own = [base for base in kind.__mro__ if not is_library(base.__module__)]
        members = [vars(base).items() for base in own]
        functions = [
            function
            for items in members
            for _, value in items
            if isinstance(function := getattr(value, "fget", value), types.FunctionType)
        ]
        self._names = frozenset().union(*(read_code(f.__code__).names for f in functions))
        return (
            [base.__name__ for base in kind.__mro__[issubclass(kind, Node) :]],
            [self._named((k, v) for k, v in items if k not in _BOOKKEEPING) for items in members],
        )

    def _function(self, function: types.FunctionType) -> object:
        code = read_code(function.__code__)
        self._names = code.names
        known = function.__globals__
        reached: Iterable[str] = code.global_names
        if code.names & {"globals", "eval", "exec"}:
            reached = [name for name in known if not name.startswith("_")]
        elif code.names & _QUERIES:
            reached = {*reached, *re.findall(r"\w+", " ".join(code.texts))}
        self._looked_into = code.names - code.bare_names
        imported = [*code.imported(known.get("__package__"))]
        modules = [(name.rpartition(".")[2], _own_module(name)) for name in imported]
        self._looked_into |= {name for name, _ in modules} - code.bare_names
        if code.names & {"import_module", "__import__"}:
            texts = filter(re.compile(r"\w+(\.\w+)*").fullmatch, sorted(code.texts))
            modules += [("", _own_module(name)) for name in texts]
        return (
            code.text,
            self._value([function.__defaults__, function.__kwdefaults__, vars(function)]),
            self._closure(function),
            self._named((name, known[name]) for name in reached if name in known),
            self._named(modules),
        )

    def _closure(self, function: types.FunctionType) -> list[object]:
        cells = []
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):
                cells.append(name == "__class__" or self._value(cell.cell_contents))
        return cells

    def _named(self, items: Iterable[tuple[str, Any]]) -> object:
        ordered = sorted(items, key=lambda item: item[0])
        return [(name, self._value(value, name in self._looked_into)) for name, value in ordered]

    def _used_of(self, members: Mapping[str, Any], in_part: bool = True) -> object:
        if self._names & _DYNAMIC or not in_part:
            return self._named((k, v) for k, v in members.items() if not k.startswith("__"))
        return self._named((name, members[name]) for name in self._names if name in members)

    def _value(self, value: Any, in_part: bool = False) -> object:
        """With `in_part`, a module counts only with what the code looks up in it."""
        value = strip_symbolic(value)
        if type(value) in _PLAIN:
            return value
        if id(value) in self._entered:
            return "itself"
        self._entered[id(value)] = value
        try:
            if isinstance(value, types.ModuleType) and not is_library(value.__name__):
                return self._used_of(vars(value), in_part)
            return type(value).__name__, self._inside(value)
        finally:
            del self._entered[id(value)]

    def _inside(self, value: Any) -> object:
        kind = type(value)
        if kind in (bytes, bytearray):
            return hashlib.blake2b(value).hexdigest()
        if kind in (list, tuple):
            return [*map(self._value, value)]
        if kind in (dict, types.MappingProxyType):
            return [(self._value(k), self._value(v)) for k, v in value.items()]
        if kind in (set, frozenset):
            order = sorted(
                value, key=lambda each: getattr(each, "__qualname__", None) or repr(each)
            )
            return sorted(repr(self._value(each)) for each in order)
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, type):
            return self._class_reference(value)
        if is_own_definition(value):
            self.references.append(value)
            return None
        return self._object(value)

    def _class_reference(self, kind: type) -> object:
        if is_library(kind.__module__):
            return _name_of(kind)
        # Another module counts by its result, unless this one looks into it.
        if issubclass(kind, Node):
            is_direct = sum(isinstance(each, type) for each in self._entered.values()) == 1
            return kind.__name__, is_direct and self._used_of(_members(kind))
        self.references.append(kind)
        return None

    def _object(self, value: Any) -> object:
        if isinstance(value, property):
            return self._value(value.fget)
        if isinstance(value, functools.cached_property):
            return self._value(value.func)
        if isinstance(value, types.MethodType):
            return self._value([value.__func__, value.__self__])
        if isinstance(value, staticmethod | classmethod):
            return self._value(value.__func__)
        if isinstance(value, dataclasses.Field) or value is os.environ:
            return None
        if callable(value) and (wrapped := getattr(value, "__wrapped__", None)) is not None:
            return self._value([wrapped, getattr(value, "registry", None)])
        if isinstance(value, types.FunctionType):
            return _name_of(value), self._closure(value)
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
            if isinstance(recipe, str):
                return recipe
            return self._value([*recipe[:3], *(list(items or ()) for items in recipe[3:5])])
        except Exception:
            # A lock, a socket or the like has no value that could be compared.
            return self._value(type(value))


def _own_module(name: str) -> types.ModuleType | None:
    """For an import inside a function. A library stays unloaded."""
    top = name.partition(".")[0]
    if top in sys.modules:
        if is_library(top):
            return None
    else:
        spec = importlib.util.find_spec(top)
        places = spec and (spec.submodule_search_locations or [spec.origin or ""])
        if not places or top in sys.stdlib_module_names or any(map(is_library_file, places)):
            return None
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
    return sys.modules.get(name)


def is_own_definition(value: Any) -> bool:
    if isinstance(value, types.FunctionType):
        return not is_library_file(value.__code__.co_filename)
    return isinstance(value, type) and not is_library(value.__module__)


class Fingerprints:
    """Describes each helper once, however many modules reach it."""

    def __init__(self) -> None:
        self._known: dict[Any, _Description] = {}

    def of(self, start: Any) -> str:
        order = [start]
        numbers = {start: 0}
        parts = []
        for definition in order:
            if definition not in self._known:
                self._known[definition] = _Description(definition)
            description = self._known[definition]
            for each in description.references:
                if numbers.setdefault(each, len(order)) == len(order):
                    order.append(each)
            parts.append((description.digest, [numbers[each] for each in description.references]))
        return digest_of(parts)
