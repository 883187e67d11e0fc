"""A query as it grows: columns over one source, which becomes a CTE when they must be built on."""

from __future__ import annotations

import copy
import functools
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from tidemill._engine import Error, native
from tidemill.sql.dialect import DECIMAL, OTHER, SQL, arrow_type_of
from tidemill.sql.fragments import Element, Fragment, weight_of
from tidemill.sql.rewrites import rewrite
from tidemill.sql.translator import Translator, sort_term
from tidemill.tables.trees import Tree, columns_in, nodes, rewritten
from tidemill.tables.values import Value
from tidemill.tables.verbs import LEVELS

#: The engine's names for types.
TYPES = {
    "null": pa.null(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "text": pa.large_string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "zoned_timestamp": pa.timestamp("us", "UTC"),
    "duration": pa.duration("us"),
    "other": OTHER,
}
_FOR_USERS = {
    "bool": sa.Boolean,
    "int": sa.BigInteger,
    "float": sa.Double,
    "text": sa.Text,
    "date": sa.Date,
    "timestamp": sa.DateTime,
}
# Translations repeat their arguments, and databases write a column out at each use, so without a
# fence at this weight a query's size would grow exponentially with its depth.
_HEAVY = 500
_AGGREGATES = re.compile(
    r"sum|total|avg|min|max|count|median|mode|stddev\w*|var(iance|_\w+)|\w+_agg"
)
_hidden_names = (f"\0{number}" for number in itertools.count())


def typed(tree: Tree, types: Mapping[str, pa.DataType]) -> Tree:
    """As the engine checks it, so that every backend has the same types and errors."""
    names = sorted(columns_in(tree) & types.keys())
    schema = pa.schema([(str(at), types[name]) for at, name in enumerate(names)])
    return dict(json.loads(native.typed(json.dumps(tree), names, schema)))


def kind_of(arrow_type: pa.DataType) -> str:
    return str(typed({"column": ""}, {"": arrow_type})["type"])


def labels_for(names: Iterable[str]) -> list[str]:
    """Databases fold case, cut names short, or read some characters as their own."""
    labels: dict[str, str] = {}
    for at, name in enumerate(names):
        usable = re.fullmatch(r"[a-zA-Z][\w ]{0,50}", name, re.ASCII) and name.lower() not in labels
        label = name if usable else f"_{at}"
        labels[label.lower()] = label
    return list(labels.values())


def _aggregates(element: Any) -> bool:
    if isinstance(element, sa.Over | sa.ScalarSelect | Fragment | sa.ColumnClause):
        return False
    name = element.name.lower() if isinstance(element, sa.Function) else ""
    is_one = _AGGREGATES.fullmatch(name) and len(element.clauses) <= 1
    return bool(is_one) or any(map(_aggregates, element.get_children()))


class Layers:
    def __init__(self, dialect: SQL, source: sa.FromClause) -> None:
        self.dialect = dialect
        self.source = source
        #: Those that the user sees, and hidden ones.
        self.columns: dict[str, Element] = {}
        self.types: dict[str, pa.DataType] = {}
        #: Those that need a new layer before they are used.
        self.computed: set[str] = set()
        #: Hidden columns, and whether each descends.
        self.order: list[tuple[str, bool]] = []
        self._hoisted: dict[str, Tree] = {}

    def copy(self, names: Iterable[str]) -> Self:
        """With these columns, and those of the order."""
        other = copy.copy(self)
        kept = [*names, *(name for name, _ in self.order)]
        other.columns = {name: self.columns[name] for name in kept}
        other.types = {name: self.types[name] for name in kept}
        other.computed = self.computed & other.columns.keys()
        other._hoisted = {}
        return other

    def put(
        self, name: str | None, value: Element, kind: pa.DataType, computed: bool = True
    ) -> str:
        """Without a name, the column is hidden."""
        if name in self.columns:
            self._hoisted.clear()
        name = next(_hidden_names) if name is None else name
        self.columns[name], self.types[name] = value, kind
        (self.computed.add if computed else self.computed.discard)(name)
        return name

    def select(self, columns: Mapping[str, Element] | None = None) -> sa.Select[Any]:
        columns = self.columns if columns is None else columns
        labelled = zip(columns.values(), labels_for(columns), strict=True)
        return sa.select(
            *(value.label(sa.quoted_name(label, True)) for value, label in labelled)
        ).select_from(self.source)

    def seal(self, query: sa.Select[Any] | None = None, fence: bool = False) -> None:
        """Builds on `query`, which selects the columns in their order."""
        weights = [*map(weight_of, self.columns.values())]
        query = self.select() if query is None else query
        fence = fence or max(weights) > _HEAVY
        self.source = self.dialect.fenced(query) if fence else query.cte()
        self.columns = dict(zip(self.columns, self.source.c, strict=False))
        for column, weight in zip(self.columns.values(), weights, strict=True):
            vars(column)["weight"] = 1 if fence else weight
        self.computed = set()

    def need(self, names: Iterable[str]) -> None:
        if self.computed.intersection(names):
            self.seal()

    def value(self, name: str) -> Element:
        column = self.columns[name]
        return (
            self.dialect.apply("cast to float", "other", column)
            if self.types[name] == DECIMAL
            else column
        )

    def sort_terms(self) -> list[Element]:
        return [
            sort_term(self.dialect, self.columns[name], kind_of(self.types[name]), descending)
            for name, descending in self.order
        ]

    def prepared(self, tree: Tree, groups: Sequence[str], windows: bool = True) -> Tree:
        """Typed, and with what SQL cannot nest made into hidden columns."""
        tree = rewritten(tree, functools.partial(self._called, groups))
        typed(tree, self.types)
        tree = rewritten(tree, functools.partial(rewrite, self.dialect.REWRITTEN))
        return self._flat(typed(tree, self.types), groups, windows)

    def translator(self, trees: Sequence[Tree], groups: Sequence[str]) -> Translator:
        self.need(
            [
                *groups,
                *(name for name, _ in self.order),
                *(name for tree in trees for name in columns_in(tree)),
            ]
        )
        return Translator(
            self.dialect, self.value, [self.columns[name] for name in groups], self.sort_terms()
        )

    def add(self, name: str | None, tree: Tree, groups: Sequence[str]) -> str:
        """Of a prepared tree."""
        if "column" in tree:
            old = tree["column"]
            return self.put(name, self.columns[old], self.types[old], old in self.computed)
        return self.put(name, self.translator([tree], groups)(tree), TYPES[tree["type"]])

    def _flat(self, node: Tree, groups: Sequence[str], windows: bool) -> Tree:
        if "op" not in node:
            return node
        if LEVELS[node["op"]] == "row":
            args = [self._flat(arg, groups, windows) for arg in node["args"]]
            return node | {"args": [self._lightened(arg) for arg in args]}
        key = json.dumps(node)
        if not windows and key in self._hoisted:
            return self._hoisted[key]
        args = [self._flat(arg, groups, False) for arg in node["args"]]
        if node["op"] == "ffill":
            so_far = typed(Value(args[0]).notna().cumsum().tree, self.types)
            args.append(self._flat(so_far, groups, False))
        node = node | {"args": args}
        if not windows:
            node = self._hoisted[key] = {
                "column": self.add(None, node, groups),
                "type": node["type"],
            }
        return node

    def _lightened(self, node: Tree) -> Tree:
        if (
            "op" not in node
            or not columns_in(node)
            or any(LEVELS[each["op"]] != "row" for each in nodes(node) if "op" in each)
        ):
            return node
        if weight_of(Translator(self.dialect, sa.column, [], [])(node)) <= _HEAVY:
            return node
        return {"column": self.add(None, node, ()), "type": node["type"]}

    def _called(self, groups: Sequence[str], node: Tree) -> Tree:
        if "function" not in node:
            return node
        function, dialect = node["function"], type(self.dialect)
        classes = (dialect, sa.ColumnElement)
        implementation = function.implementation(
            classes, sa.ClauseElement, dialect.__name__, f"tidemill.sql.{dialect.__name__}"
        )
        trees = [self.prepared(arg, groups, windows=False) for arg in node["args"]]
        translate = self.translator(trees, groups)
        args = (
            sa.type_coerce(translate(tree), _FOR_USERS.get(tree["type"], sa.types.NullType)())
            for tree in trees
        )
        result = node["call"](implementation, args)
        if not isinstance(result, sa.ColumnElement):
            raise Error(
                f"{function.__name__} must return a SQLAlchemy expression, and not a "
                f"{type(result).__name__}"
            )
        if _aggregates(result):
            raise Error(
                f"{function.__name__} gives an SQL aggregate, and must work row by row; build it "
                "from Tidemill's own aggregates"
            )
        kind = arrow_type_of(result.type)
        return {
            "column": self.put(
                None, Fragment("({0})", result), OTHER if kind == pa.null() else kind
            )
        }
