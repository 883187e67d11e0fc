"""Typed trees to SQL. No argument of an aggregate or a window has either within it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tidemill._engine import Error
from tidemill.sql.dialect import SQL
from tidemill.sql.fragments import Element, Fragment, listed
from tidemill.tables.trees import Tree
from tidemill.tables.verbs import LEVELS

_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


def sort_term(dialect: SQL, value: Element, kind: str, descending: bool = False) -> Element:
    way = "DESC" if descending else "ASC"
    return Fragment(f"{{0}} {way} NULLS LAST", dialect.apply("ordered", kind, value))


def over(
    function: Element, partition: Sequence[Element], order: Sequence[Element] = (), frame: str = ""
) -> Element:
    clauses = ["PARTITION BY {1}" if partition else "", "ORDER BY {2}" if order else "", frame]
    window = " ".join(clause for clause in clauses if clause)
    return Fragment(f"{{0}} OVER ({window})", function, listed([*partition]), listed([*order]))


def _unless_null(value: Element, result: Element) -> Element:
    return Fragment("CASE WHEN {0} IS NOT NULL THEN {1} END", value, result)


@dataclass
class Translator:
    dialect: SQL
    column: Callable[[str], Element]
    groups: list[Element]
    order: list[Element]
    #: Aggregates give one row for each group, and not a window.
    summarizing: bool = False

    def __call__(self, node: Tree) -> Element:
        if "column" in node:
            return self.column(node["column"])
        if "value" in node:
            return self.dialect.constant(node["value"], node["type"])
        name, args = node["op"], [*map(self, node["args"])]
        if LEVELS[name] == "row":
            return self.dialect.apply(name, node["args"][0]["type"], *args, node=node)
        if LEVELS[name] == "group":
            return self._aggregate(name, node, args, None if self.summarizing else ((), ""))
        if name.startswith("cum"):
            return _unless_null(
                args[0], self._aggregate(name[3:], node, args, (self._order(name), _SO_FAR))
            )
        if name.startswith("window_"):
            return self._window(node, *args)
        translate: Callable[..., Element] = getattr(self, f"_{name}")
        return translate(node, *args)

    def _order(self, name: str) -> list[Element]:
        if not self.order:
            raise Error(
                f"{name} depends on the order of the rows, and a table in a database has none; "
                "arrange it first"
            )
        return self.order

    def _aggregate(
        self,
        name: str,
        node: Tree,
        args: list[Element],
        window: tuple[Sequence[Element], str] | None,
    ) -> Element:
        kind = node["args"][0]["type"] if args else "int"
        result = self.dialect.apply(name, kind, *args[:1], node=node)
        if window is not None:
            result = over(result, self.groups, *window)
        if name == "sum":
            return Fragment(f"CAST(COALESCE({{0}}, 0) AS {self.dialect.TYPES[kind]})", result)
        return result

    def _row_number(self, node: Tree) -> Element:
        return over(Fragment("ROW_NUMBER()"), self.groups, self._order("row_number"))

    def _shift(self, node: Tree, value: Element) -> Element:
        by = node["options"]["by"]
        function = Fragment("LAG({0}, {1})" if by >= 0 else "LEAD({0}, {1})", value, abs(by))
        return over(function, self.groups, self._order("shift"))

    def _ffill(self, node: Tree, value: Element, values_so_far: Element) -> Element:
        return over(Fragment("FIRST_VALUE({0})", value), [*self.groups, values_so_far], self.order)

    def _rank(self, node: Tree, value: Element) -> Element:
        options = node["options"]
        order = [sort_term(self.dialect, value, node["args"][0]["type"], options["descending"])]
        if options["ties"] == "first" and not options.get("any_order"):
            order += self._order("a rank that breaks ties")
        functions = {
            "min": "RANK()",
            "dense": "DENSE_RANK()",
            "first": "ROW_NUMBER()",
            "max": "COUNT(*)",
        }
        return _unless_null(value, over(Fragment(functions[options["ties"]]), self.groups, order))

    def _window(self, node: Tree, value: Element, time: Element | None = None) -> Element:
        options, name = node["options"], node["op"].removeprefix("window_")
        nearest = 0 if options["closed"] in ("right", "both") else 1
        start = "UNBOUNDED"
        if "size" in options:
            start = options["size"] - (0 if options["closed"] in ("left", "both") else 1)
            if start < nearest:
                raise self.dialect.cannot("a window that is always empty")
        frame = f"BETWEEN {start} PRECEDING AND {'1 PRECEDING' if nearest else 'CURRENT ROW'}"
        if "size" in options and node["type"] == "float" and name in ("sum", "mean"):
            frame += self.dialect.SUM_AFRESH
        if time is None:
            window = self._order("rolling"), f"ROWS {frame}"
        else:
            window = (
                [self.dialect.apply("microseconds", node["args"][1]["type"], time)],
                f"RANGE {frame}",
            )
        enough = self._aggregate("size" if name == "count" else "count", node, [value], window)
        result = self._aggregate(name, node, [value], window)
        result = Fragment(
            "CASE WHEN {0} >= {1} THEN {2} END", enough, options["min_periods"], result
        )
        return result if time is None else _unless_null(time, result)
