"""The backend for tables in memory. The engine computes; a Holder keeps the kind of table."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import to_table
from tidemill.tables.categories import Ordered, by_codes, in_category_order
from tidemill.tables.frame import AsOf, Frame, Pairing, Term
from tidemill.tables.holders import Holder, holder_named
from tidemill.tables.trees import Tree, nodes, rewritten


class _Evaluation:
    """One verb's. Only the columns that its terms use go to the engine."""

    def __init__(self, holder: Holder, groups: Sequence[str], terms: Iterable[Term] = ()) -> None:
        found = [node for term in terms for node in nodes(term.tree)]
        used = {*groups, *(node.get("column") for node in found)}
        columns = {name: holder.column(name) for name in holder.names if name in used}
        self.ordered = {k: codes for k, v in columns.items() if (codes := Ordered.of(k, v))}
        if self.ordered:
            columns |= {each.name: each.codes for each in self.ordered.values()}
            groups = [by_codes(self.ordered, {"column": name})["column"] for name in groups]
        self.engine = native.Evaluator([*columns], [*columns.values()], len(holder), groups)
        self._holder = holder
        self._rewrites = self.ordered or any("function" in n or "values" in n for n in found)
        self._calls = 0

    def json_of(self, tree: Tree) -> str:
        return json.dumps(rewritten(tree, self._for_engine) if self._rewrites else tree)

    def _for_engine(self, node: Tree) -> Tree:
        if "values" in node:
            values, is_summary = self._holder.aligned(node["values"]), False
        elif "function" in node:
            from tidemill.tables.series_functions import call_by_group

            columns = [self.engine.column(json.dumps(arg)) for arg in node["args"]]
            values, is_summary = call_by_group(node, columns, *self.engine.rows_by_group())
        else:
            return in_category_order(self.ordered, node)
        self._calls += 1
        self.engine.set_column(name := f"\0{self._calls}", values)
        column = {"column": name}
        return {"op": "nth", "args": [column], "options": {"index": 0}} if is_summary else column


class MemoryFrame(Frame):
    """A table with groups, as `group_by` gives it. `obj` or `ungroup()` gives the table back."""

    def __init__(self, holder: Holder, groups: Sequence[str] = ()) -> None:
        self.holder = holder
        self.groups = tuple(groups)

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        return self.holder.names

    @property
    def obj(self) -> Any:
        return self.holder.data

    def __len__(self) -> int:
        return len(self.holder)

    def __getitem__(self, key: Any) -> Any:
        return self.obj[key]

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return to_table(self.obj).__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"Grouped by {', '.join(self.groups)}\n{self.obj!r}"

    def _like(self, holder: Holder) -> Self:
        return type(self)(holder, self.groups)

    def result(self) -> Any:
        return self if self.groups else self.obj

    def collect(self, kind: str | None) -> Any:
        return self.obj if kind is None else self.holder.as_kind(holder_named(kind)).data

    def regroup(self, groups: Sequence[str]) -> Self:
        return type(self)(self.holder, groups)

    def select(self, columns: Mapping[str, str]) -> Self:
        return type(self)(self.holder.select(columns), self._renamed_groups(columns))

    def mutate(self, terms: Sequence[Term]) -> Self:
        evaluation = _Evaluation(self.holder, self.groups, terms)
        columns = {}
        for term in terms:
            with term:
                columns[term.name] = evaluation.engine.column(evaluation.json_of(term.tree))
            if term is not terms[-1]:
                evaluation.engine.set_column(term.name, columns[term.name])
                evaluation.ordered.pop(term.name, None)
        return self._like(self.holder.with_columns(columns))

    def filter(self, terms: Sequence[Term]) -> Self:
        evaluation = _Evaluation(self.holder, self.groups, terms)
        mask = None
        for term in terms:
            with term:
                mask = evaluation.engine.mask(evaluation.json_of(term.tree), mask)
        return self if mask is None else self._like(self.holder.filter(mask))

    def summarize(self, terms: Sequence[Term]) -> Self:
        evaluation = _Evaluation(self.holder, self.groups, terms)
        columns = {}
        for term in terms:
            with term:
                columns[term.name] = evaluation.engine.summary(evaluation.json_of(term.tree))
        if not self.groups:
            return type(self)(self.holder.of_columns(columns))
        return type(self)(
            self.holder.summary(self.groups, evaluation.engine.summary_rows(), columns)
        )

    def arrange(self, keys: Sequence[tuple[Term, bool]]) -> Self:
        evaluation = _Evaluation(self.holder, self.groups, (term for term, _ in keys))
        for term, descending in keys:
            with term:
                key = evaluation.json_of(by_codes(evaluation.ordered, term.tree))
                evaluation.engine.add_sort_key(key, descending)
        return self._like(self.holder.take(evaluation.engine.sorted_rows()))

    def distinct(self, names: Sequence[str]) -> Self:
        firsts = _Evaluation(self.holder, names).engine.first_rows()
        return self._like(self.holder.new_rows(firsts))

    def head(self, count: int) -> Self:
        return self._like(self.holder.head(count))

    def join(self, right: Frame, pairing: Pairing, how: str | AsOf) -> Self:
        if not isinstance(right, MemoryFrame):
            raise Error("one table is in memory and the other in a database; collect() that first")
        left = self.holder
        keys = [(left.column(a), right.holder.column(b)) for a, b in pairing.keys]
        if isinstance(how, AsOf):
            times = left.column(how.times[0]), right.holder.column(how.times[1])
            rows = native.asof_join(
                keys, times, how.strict, how.tolerance, how.tolerance_is_duration
            )
        else:
            left_rows, matches = native.join(keys, how)
            if matches is None:
                return self if left_rows is None else self._like(left.take(left_rows))
            left, rows = left.new_rows(left_rows), matches
        if not pairing.added:
            return self._like(left)
        added = right.holder.select(pairing.added).as_kind(type(left))
        return self._like(left.beside(added.new_rows(rows)))


def memory_frame(data: Any, library: str) -> MemoryFrame:
    if library == "pyarrow":
        return MemoryFrame(
            holder_named("arrow")(data if isinstance(data, pa.Table) else pa.table(data))
        )
    if type(data).__name__ == "LazyFrame":
        raise Error("a Polars LazyFrame must be collected first")
    if type(data).__name__ != "DataFrameGroupBy":
        return MemoryFrame(holder_named(library)(data))
    keys = data.keys if isinstance(data.keys, list) else [data.keys]
    holder = holder_named(library)(data.obj)
    if not all(isinstance(key, str) and key in holder.names for key in keys):
        raise Error("a pandas groupby must be by the names of columns; use group_by")
    return MemoryFrame(holder, keys)
