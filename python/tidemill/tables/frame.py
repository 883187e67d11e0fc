"""What a backend does for the verbs."""

from __future__ import annotations

import abc
import functools
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

from tidemill._engine import Error
from tidemill.siu.calls import Call
from tidemill.siu.symbolic import strip_symbolic
from tidemill.tables.trees import Tree
from tidemill.tables.values import Columns, value_of


class Term:
    """One argument of a verb. Within `with term:`, an error gains the expression's text."""

    def __init__(self, verb: str, name: str | None, source: Any, columns: Collection[str]) -> None:
        self.verb = verb
        self.name = name or ""
        self.source = strip_symbolic(source)
        with self:
            value = self.source(Columns(columns)) if callable(self.source) else self.source
            # A lambda may have used `_`, or a function without arguments.
            if isinstance(value := strip_symbolic(value), Call):
                value = value(Columns(columns))
            self.tree: Tree = value_of(value).tree

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, RecursionError):
            raise Error(
                f"{self.verb}: an expression is too large, or nests too deeply; give its parts "
                "columns of their own"
            ) from None
        if error is not None and kind in (Error, TypeError):
            text = textwrap.shorten(repr(self.source), 300, placeholder="...")
            error.args = (f"{self.verb}({self.name}{'=' if self.name else ''}{text}): {error}",)


@dataclass(frozen=True)
class Pairing:
    """How two tables are joined."""

    #: Left and right column.
    keys: Sequence[tuple[str, str]]
    #: The right table's columns that are added, by their new names.
    added: Mapping[str, str]


@dataclass(frozen=True)
class AsOf:
    times: tuple[str, str]
    strict: bool
    tolerance: int | None
    tolerance_is_duration: bool


class Frame(abc.ABC):
    """A table and its grouping. It never changes. Its methods are given columns that exist."""

    names: list[str]
    groups: tuple[str, ...]

    @abc.abstractmethod
    def result(self) -> Any:
        """What a verb returns for it."""

    @abc.abstractmethod
    def collect(self, kind: str | None) -> Any: ...

    @abc.abstractmethod
    def regroup(self, groups: Sequence[str]) -> Self: ...

    @abc.abstractmethod
    def select(self, columns: Mapping[str, str]) -> Self:
        """New names to old. The groups are among them."""

    @abc.abstractmethod
    def mutate(self, terms: Sequence[Term]) -> Self: ...

    @abc.abstractmethod
    def filter(self, terms: Sequence[Term]) -> Self: ...

    @abc.abstractmethod
    def summarize(self, terms: Sequence[Term]) -> Self:
        """No term refers to another."""

    @abc.abstractmethod
    def arrange(self, keys: Sequence[tuple[Term, bool]]) -> Self:
        """Each key with whether it descends."""

    @abc.abstractmethod
    def distinct(self, names: Sequence[str]) -> Self:
        """The first row of each combination of these columns."""

    @abc.abstractmethod
    def head(self, count: int) -> Self:
        """Without regard to groups."""

    @abc.abstractmethod
    def join(self, right: Frame, pairing: Pairing, how: str | AsOf) -> Self:
        """`how` may be inner, left, right, full, semi or anti."""

    def stream(self) -> Any:
        """Its rows as an Arrow reader."""
        return self.collect("arrow").to_reader()

    def _renamed_groups(self, columns: Mapping[str, str]) -> tuple[str, ...]:
        new_names = {old: new for new, old in reversed(list(columns.items()))}
        return tuple(new_names[name] for name in self.groups)


class Table(abc.ABC):  # noqa: B024
    """Anything that a verb takes. It is told by name, so that no library has to be imported."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return issubclass(other, Frame) or library_of(other) is not None


def _library_of(kind: type) -> str | None:
    for base in kind.__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ in _TABLES.get(library, ()):
            return library
    return None


library_of: Callable[[type], str | None] = functools.cache(_library_of)
_TABLES = {
    "pandas": ("DataFrame", "DataFrameGroupBy"),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch"),
    "pyspark": ("DataFrame",),
}
