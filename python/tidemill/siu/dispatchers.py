"""Functions and verbs that choose an implementation by the type of their first argument."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any

from tidemill.siu.calls import FuncArg, MetaArg, map_leaves
from tidemill.siu.symbolic import Symbolic, _, record, strip_symbolic

Function = Callable[..., Any]


class Placeholder:
    """Stands for a column while a verb reads its expressions."""

    def deferred_call(
        self, function: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        raise NotImplementedError


def _leaves(*values: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(values, found.append)
    return found


def _returns(function: Function, result_cls: type) -> bool:
    annotation = inspect.signature(function).return_annotation
    if isinstance(annotation, str):
        try:
            annotation = typing.get_type_hints(function)["return"]
        except NameError:
            return False
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    members = typing.get_args(annotation) if is_union else (annotation,)
    kinds = (typing.get_origin(member) or member for member in members)
    return any(isinstance(kind, type) and issubclass(kind, result_cls) for kind in kinds)


class Dispatcher:
    """A function that is recorded when it is given a symbolic argument."""

    __name__: str

    def __init__(self, function: Function, cls: type = object) -> None:
        functools.update_wrapper(self, function)
        single = functools.singledispatch(function if cls is object else self._refuse)
        single.register(cls, function)
        self.register = single.register
        self.dispatch = single.dispatch
        self.registry = single.registry
        self._default = single.dispatch(object)

    def _refuse(self, first: object, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"{self.__name__} has no implementation for {type(first).__name__}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (args or kwargs):
            return self(_)
        leaves = _leaves(args, kwargs)
        if any(isinstance(leaf, Symbolic) for leaf in leaves):
            return record("__call__", FuncArg(self), *args, **kwargs)
        for leaf in leaves:
            if isinstance(leaf, Placeholder):
                return leaf.deferred_call(self, args, kwargs)
        return self.dispatch(type([*args, *kwargs.values()][0]))(*args, **kwargs)

    def implementation(
        self, classes: tuple[type, ...], result_cls: type, backend: str, name: str
    ) -> Function:
        """One registered for any of `classes`, or a default that says it returns `result_cls`."""
        for cls in classes:
            if (function := self.dispatch(cls)) is not self._default:
                return function
        if _returns(self._default, result_cls):
            return self._default
        raise TypeError(
            f"{self.__name__} has no implementation for {backend}. Add one with the line "
            f"@{self.__name__}.register({name}), or annotate its default as returning "
            f"{result_cls.__name__}"
        )

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def symbolic_dispatch(function: Function | None = None, cls: type = object) -> Any:
    """Decorates a function, bare or with the `cls` that it is written for."""
    if function is None:
        return lambda function: Dispatcher(function, cls)
    return Dispatcher(function, cls)


class Pipe:
    """Verbs that wait for their table, as in `table >> pipe`. Pipes join into longer ones."""

    def __init__(self, *steps: Function) -> None:
        self.steps = steps

    def __call__(self, data: Any) -> Any:
        for step in self.steps:
            data = step(data)
        return data

    def __rrshift__(self, data: Any) -> Any:
        return self(data)

    def __rshift__(self, later: Function) -> Pipe:
        return Pipe(self, strip_symbolic(later))


def verb_dispatch(cls: type, function: Function | None = None) -> Any:
    """Decorates a verb for tables of `cls`. Called without one, or with `_`, it gives a Pipe."""
    if function is None:
        return functools.partial(verb_dispatch, cls)

    @functools.wraps(function)
    def unregistered(data: object, /, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{function.__name__} takes a table, and not a {type(data).__name__}")

    single = functools.singledispatch(unregistered)
    single.register(cls, function)

    @functools.wraps(single)
    def verb(*args: Any, **kwargs: Any) -> Any:
        if args and (chosen := single.dispatch(type(args[0]))) is not unregistered:
            return chosen(*args, **kwargs)
        rest = args[1:] if args and isinstance(strip_symbolic(args[0]), MetaArg) else args
        return Pipe(lambda data: single(data, *rest, **kwargs))

    return verb
