"""The backend for tables in a database. Nothing runs until `collect`."""

from __future__ import annotations

import abc
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from tidemill._engine import Error
from tidemill.sql.dialect import DECIMAL, OTHER, SQL
from tidemill.sql.fragments import Element, Fragment
from tidemill.sql.joins import join_layers
from tidemill.sql.layers import TYPES, Layers, kind_of
from tidemill.sql.translator import over
from tidemill.tables.frame import AsOf, Frame, Pairing, Term
from tidemill.tables.holders import holder_named
from tidemill.tables.trees import Tree
from tidemill.tables.verbs import LEVELS


class Database(abc.ABC):
    dialect: SQL

    @abc.abstractmethod
    def compile(self, query: sa.Select[Any]) -> Any: ...

    @abc.abstractmethod
    def fetch(self, query: sa.Select[Any]) -> list[Any]:
        """A list of Arrow columns."""

    @abc.abstractmethod
    def joined_with(self, other: Database) -> Database | None:
        """One that reaches the tables of both, if there is one."""

    def batches(self, query: sa.Select[Any]) -> Iterator[list[Any]]:
        yield self.fetch(query)

    def spark_frame(self, query: sa.Select[Any], names: Sequence[str]) -> Any:
        raise Error("only a table on Spark can be collected as a Spark DataFrame")


def _is_summary(tree: Tree) -> bool:
    level = LEVELS.get(tree.get("op", ""))
    return (
        "value" in tree
        or level == "group"
        or (level == "row" and all(map(_is_summary, tree["args"])))
    )


class LazyTable(Frame):
    """From `tbl`."""

    def __init__(
        self,
        database: Database,
        source: sa.FromClause,
        columns: Mapping[str, tuple[Element, pa.DataType]],
    ) -> None:
        self.database = database
        self.names = list(columns)
        self.groups = ()
        self._layers = Layers(database.dialect, source)
        for name, (column, arrow_type) in columns.items():
            kind = (
                "other"
                if arrow_type == pa.null() or pa.types.is_decimal(arrow_type)
                else kind_of(arrow_type)
            )
            working = DECIMAL if pa.types.is_decimal(arrow_type) else TYPES[kind]
            self._layers.put(
                name, database.dialect.apply("stored", kind, column), working, computed=False
            )

    def __repr__(self) -> str:
        grouped = f", grouped by {', '.join(self.groups)}" if self.groups else ""
        backend = type(self.database.dialect).__name__
        return f"<lazy table on {backend}{grouped}: {', '.join(self.names)}>"

    def _next(self) -> tuple[Self, Layers]:
        other = copy.copy(self)
        other._layers = self._layers.copy(self.names)
        return other, other._layers

    def _query(self) -> sa.Select[Any]:
        layers = self._layers.copy(self.names)
        layers.need(name for name, _ in layers.order)
        columns = {name: layers.columns[name] for name in self.names}
        if layers.dialect.translation("handed over", ""):
            for name, column in columns.items():
                columns[name] = layers.dialect.apply(
                    "handed over", kind_of(layers.types[name]), column
                )
        return layers.select(columns).order_by(*layers.sort_terms())

    def query_text(self) -> str:
        compiled = self.database.compile(self._query())
        return f"{compiled}\n-- {compiled.params!r}" if compiled.params else str(compiled)

    def result(self) -> Any:
        return self

    def collect(self, kind: str | None) -> Any:
        if kind == "spark":
            return self.database.spark_frame(self._query(), self.names)
        holder = holder_named(kind or "pandas")
        try:
            columns = self.database.fetch(self._query())
        except RecursionError:
            raise Error(
                "the pipeline is too long for one query; collect or store a part of it"
            ) from None
        for at, name in enumerate(self.names):
            if (wanted := self._layers.types[name]) not in (OTHER, DECIMAL, pa.null()):
                columns[at] = self.database.dialect.as_type(columns[at], wanted)
        return holder.of_arrow(pa.table(columns, names=self.names)).data

    def stream(self) -> pa.RecordBatchReader:
        types = [self._layers.types[name] for name in self.names]
        # Their types are known only from all of their values.
        if any(kind in (OTHER, DECIMAL, pa.null()) for kind in types):
            return self.collect("arrow").to_reader()
        schema = pa.schema(zip(self.names, types, strict=True))
        tables = (
            pa.table([*map(self.database.dialect.as_type, columns, types)], schema=schema)
            for columns in self.database.batches(self._query())
        )
        batches = (batch for table in tables for batch in table.to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)

    def checksum(self) -> object:
        """Of its rows in any order. Only PostgreSQL can."""
        row = "HASHTEXTEXTENDED(CAST(ROW(tidemill_rows.*) AS TEXT), 0)"
        total = sa.literal_column(f"CAST(SUM(CAST({row} AS NUMERIC)) AS TEXT)", sa.Text)
        query = sa.select(total).select_from(self._query().subquery("tidemill_rows"))
        return self.database.fetch(query)[0].to_pylist(), [*map(self._layers.types.get, self.names)]

    def regroup(self, groups: Sequence[str]) -> Self:
        other = copy.copy(self)
        other.groups = tuple(groups)
        return other

    def select(self, columns: Mapping[str, str]) -> Self:
        other, layers = self._next()
        old = self._layers
        for new, name in columns.items():
            layers.put(new, old.columns[name], old.types[name], name in old.computed)
        other.names, other.groups = list(columns), self._renamed_groups(columns)
        return other

    def mutate(self, terms: Sequence[Term]) -> Self:
        other, layers = self._next()
        for term in terms:
            with term:
                layers.add(term.name, layers.prepared(term.tree, self.groups), self.groups)
        other.names = list(dict.fromkeys([*self.names, *(term.name for term in terms)]))
        return other

    def filter(self, terms: Sequence[Term]) -> Self:
        other, layers = self._next()
        trees = []
        for term in terms:
            with term:
                trees.append(layers.prepared(term.tree, self.groups, windows=False))
                if trees[-1]["type"] != "bool":
                    raise Error(f"a condition must be true or false, and not {trees[-1]['type']}")
        # Windows that are not yet in a layer must see the rows that are dropped here.
        layers.need(layers.columns)
        translate = layers.translator(trees, self.groups)
        conditions = []
        for term, tree in zip(terms, trees, strict=True):
            with term:
                conditions.append(translate(tree))
        layers.seal(layers.select().where(*conditions))
        return other

    def summarize(self, terms: Sequence[Term]) -> Self:
        other, layers = self._next()
        trees = []
        for term in terms:
            with term:
                trees.append(layers.prepared(term.tree, self.groups))
                if not _is_summary(trees[-1]):
                    raise Error(
                        "it has a value for each row; a summary needs one for each group, as "
                        "sum() gives"
                    )
        # What is grouped by must be a plain column.
        layers.seal()
        translate = layers.translator(trees, self.groups)
        translate.summarizing = True
        layers = other._layers = layers.copy(self.groups)
        for name, _ in layers.order:
            del layers.columns[name]
        for term, tree in zip(terms, trees, strict=True):
            with term:
                layers.put(term.name, translate(tree), TYPES[tree["type"]])
        # This makes it one row even if every term is a constant.
        layers.put(None, Fragment("COUNT(*)"), pa.int64())
        layers.seal(layers.select().group_by(*translate.groups))
        layers.order = [(layers.add(None, {"column": name}, ()), False) for name in self.groups]
        if not self.groups:
            layers.order = [
                (layers.put(None, layers.dialect.constant(0, "int"), pa.int64()), False)
            ]
        other.names, other.groups = [*self.groups, *(term.name for term in terms)], ()
        return other

    def arrange(self, keys: Sequence[tuple[Term, bool]]) -> Self:
        other, layers = self._next()
        order = []
        for term, descending in keys:
            with term:
                order.append(
                    (
                        layers.add(None, layers.prepared(term.tree, self.groups), self.groups),
                        descending,
                    )
                )
        layers.order = [*order, *layers.order]
        return other

    def distinct(self, names: Sequence[str]) -> Self:
        other, layers = self._next()
        layers.need(layers.columns)
        if not layers.order:
            if set(names) != set(self.names):
                raise Error(
                    "distinct keeps each first row, and a table in a database has no order; "
                    "arrange it first"
                )
            layers.seal(layers.select().distinct())
            return other
        place = over(
            Fragment("ROW_NUMBER()"), [layers.columns[name] for name in names], layers.sort_terms()
        )
        hidden = layers.put(None, place, pa.int64())
        layers.seal()
        layers.seal(layers.select().where(Fragment("{0} = 1", layers.columns[hidden])))
        return other

    def head(self, count: int) -> Self:
        other, layers = self._next()
        layers.need(name for name, _ in layers.order)
        layers.seal(
            layers.select().order_by(*layers.sort_terms()).limit(sa.literal_column(str(count)))
        )
        return other

    def join(self, right: Frame, pairing: Pairing, how: str | AsOf) -> Self:
        if not isinstance(right, LazyTable) or not (
            database := self.database.joined_with(right.database)
        ):
            raise Error("the two tables are not on one engine; collect() first")
        other, layers = self._next()
        other.database = database
        join_layers(layers, right._layers.copy(right.names), pairing, how)
        other.names = [*self.names, *pairing.added]
        return other
