"""What the dialects share. A subclass replaces the translations that differ."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeAlias

import pyarrow as pa
import sqlalchemy as sa

from tidemill._engine import Error
from tidemill.sql.fragments import Element, Fragment, listed
from tidemill.tables.trees import EPOCH, MICROSECOND, Tree

# A template, a function of the dialect, the typed node and its arguments, or None for "cannot".
Translation: TypeAlias = str | Callable[..., Element] | None


def _variadic(template: str) -> Translation:
    return lambda dialect, node, *args: Fragment(template, listed(list(args)), args[0])


def _case(dialect: SQL, node: Tree, *args: Element) -> Element:
    cases = "".join(f"WHEN {{{at}}} THEN {{{at + 1}}} " for at in range(0, len(args) - 1, 2))
    return Fragment(f"CASE {cases}ELSE {{{len(args) - 1}}} END", *args) if cases else args[0]


def _is_in(dialect: SQL, node: Tree, value: Element, *values: Element) -> Element:
    return (
        Fragment("({0} IN ({1}))", value, listed(list(values)))
        if values
        else Fragment("({0} <> {0})", value)
    )


def _compared(symbol: str) -> Translation:
    return lambda dialect, node, a, b: Fragment(
        f"({{0}} {symbol} {{1}})", dialect.apply("ordered", node["args"][0]["type"], a), b
    )


def _cast(dialect: SQL, node: Tree, value: Element) -> Element:
    source, target = node["args"][0]["type"], node["type"]
    if source == target:
        return value
    return dialect.apply(f"cast to {target}", source, value)


def _round(dialect: SQL, node: Tree, value: Element) -> Element:
    digits = node["options"]["digits"]
    if node["type"] == "int":
        return value if digits >= 0 else dialect.apply("round to tens", "int")
    scale = dialect.constant(10.0 ** abs(digits), "float")
    there, back = ("*", "/") if digits >= 0 else ("/", "*")
    whole = dialect.apply(
        "round half to even", "float", Fragment(f"({{0}} {there} {{1}})", value, scale)
    )
    return Fragment(f"({{0}} {back} {{1}})", whole, scale)


def _slice(dialect: SQL, node: Tree, text: Element) -> Element:
    def place(bound: int) -> Element:
        from_end = "CASE WHEN LENGTH({0}) > {1} THEN LENGTH({0}) - {1} ELSE 0 END"
        return Fragment("{1}" if bound >= 0 else from_end, text, min(abs(bound), 2**30))

    first, end = (place(node["options"].get(name, 2**30)) for name in ("start", "stop"))
    return Fragment(
        "SUBSTR({0}, {1} + 1, CASE WHEN {2} > {1} THEN {2} - {1} ELSE 0 END)", text, first, end
    )


def _on_microseconds(template: str) -> Translation:
    def translate(dialect: SQL, node: Tree, *args: Element) -> Element:
        numbers = [
            dialect.apply("microseconds", arg["type"], sql)
            for arg, sql in zip(node["args"], args, strict=True)
        ]
        if "seconds" in node["options"]:
            step = dialect.constant(node["options"]["seconds"] * 10**6, "int")
            numbers.append(dialect.apply("modulo", "int", numbers[0], step))
        return dialect.apply("from microseconds", node["type"], Fragment(template, *numbers))

    return translate


_TIMES = ("timestamp", "zoned_timestamp")


class SQL:
    """Standard SQL. A translation is found by "function:type of its first argument", or else by the
    function, in the nearest class that has either. Options that are text follow the arguments.
    """

    #: Durations are microseconds on every backend.
    TYPES: ClassVar[dict[str, str]] = {
        "null": "BIGINT",
        "bool": "BOOLEAN",
        "int": "BIGINT",
        "float": "DOUBLE PRECISION",
        "text": "TEXT",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "zoned_timestamp": "TIMESTAMP",
        "duration": "BIGINT",
    }
    TRANSLATIONS: ClassVar[dict[str, Translation]] = {
        # A table's column, as the rest takes it; and a result's, as it is handed over.
        "stored": "{0}",
        "stored:float": "NULLIF(CAST({0} AS DOUBLE PRECISION), CAST('NaN' AS DOUBLE PRECISION))",
        "ordered": "{0}",
        "add": "({0} + {1})",
        "add:int": "(CAST({0} AS BIGINT) + {1})",
        "subtract": "({0} - {1})",
        "subtract:int": "(CAST({0} AS BIGINT) - {1})",
        "multiply": "({0} * {1})",
        "multiply:int": "(CAST({0} AS BIGINT) * {1})",
        "negate": "(- {0})",
        "abs": "ABS({0})",
        "divide": "({0} / NULLIF({1}, 0))",
        "floor_divide": lambda d, node, a, b: d.apply(
            "floor", "float", d.apply("divide", "float", a, b)
        ),
        "floor_divide:int": lambda d, node, a, b: d.apply(
            "exact quotient", "int", Fragment("({0} - {1})", a, d.apply("modulo", "int", a, b)), b
        ),
        "exact quotient": "({0} / NULLIF({1}, 0))",
        "modulo": lambda d, node, a, b: Fragment(
            "({0} - {1} * {2})", a, d.apply("floor_divide", "float", a, b), b
        ),
        "modulo:int": "((CAST({0} AS BIGINT) % NULLIF({1}, 0) + {1}) % NULLIF({1}, 0))",
        "power": "POWER(CASE WHEN {0} > 0 OR ({0} = 0 AND {1} >= 0) OR "
        "({0} < 0 AND {1} = CEIL({1})) THEN {0} END, {1})",
        "round": _round,
        "round half to even": "ROUND({0})",
        "round to tens": None,
        "floor": "FLOOR({0})",
        "ceil": "CEIL({0})",
        "log": "LN(CASE WHEN {0} > 0 THEN {0} END)",
        "log1p": "LN(CASE WHEN {0} > -1 THEN 1 + {0} END)",
        "exp": "EXP({0})",
        "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
        "equal": "({0} = {1})",
        "not_equal": "({0} <> {1})",
        "less": _compared("<"),
        "less_equal": _compared("<="),
        "greater": _compared(">"),
        "greater_equal": _compared(">="),
        "and": "({0} AND {1})",
        "or": "({0} OR {1})",
        "xor": "({0} <> {1})",
        "invert": "(NOT {0})",
        "is_null": "({0} IS NULL)",
        "presence": "NULLIF({0} IS NOT NULL, FALSE)",
        "coalesce": _variadic("COALESCE({0}, NULL)"),
        "case": _case,
        "is_in": _is_in,
        "cast": _cast,
        "cast to int": "CAST({0} AS BIGINT)",
        "cast to int:bool": "CAST(CAST({0} AS INTEGER) AS BIGINT)",
        "cast to int:float": "CAST(TRUNC({0}) AS BIGINT)",
        "cast to float": "CAST({0} AS DOUBLE PRECISION)",
        "cast to float:bool": "CAST(CAST({0} AS INTEGER) AS DOUBLE PRECISION)",
        "cast to float:text": lambda d, node, x: d.apply("stored", "float", x),
        "cast to bool": "({0} <> 0)",
        "cast to bool:other": "CAST({0} AS BOOLEAN)",
        "cast to text": "CAST({0} AS TEXT)",
        "cast to text:bool": "CASE WHEN {0} THEN 'True' WHEN NOT {0} THEN 'False' END",
        # Each database spells these in its own way.
        **{f"cast to text:{name}": None for name in ("float", *_TIMES)},
        "cast to date": "CAST({0} AS DATE)",
        "cast to timestamp": "CAST({0} AS TIMESTAMP)",
        "lower": "LOWER({0})",
        "upper": "UPPER({0})",
        "length": "LENGTH({0})",
        "trim": "TRIM({0}, {1})",
        "ltrim": "LTRIM({0}, {1})",
        "rtrim": "RTRIM({0}, {1})",
        "starts_with": "(SUBSTR({0}, 1, LENGTH({1})) = {1})",
        "ends_with": "(RIGHT({0}, LENGTH({1})) = {1})",
        "contains": "(POSITION({1} IN {0}) > 0)",
        "replace": "REPLACE({0}, {1}, {2})",
        "slice": _slice,
        "concat": "({0} || {1})",
        **{
            part: f"CAST(EXTRACT({part.upper()} FROM {{0}}) AS BIGINT)"
            for part in ("year", "quarter", "month", "day", "hour", "minute")
        },
        "second": "CAST(FLOOR(EXTRACT(SECOND FROM {0})) AS BIGINT)",
        "day_of_week": "CAST(EXTRACT(ISODOW FROM {0}) - 1 AS BIGINT)",
        "day_of_year": "CAST(EXTRACT(DOY FROM {0}) AS BIGINT)",
        **{f"add:{name}": _on_microseconds("({0} + {1})") for name in _TIMES},
        **{f"subtract:{name}": _on_microseconds("({0} - {1})") for name in _TIMES},
        "floor_time": _on_microseconds("({0} - {1})"),
        "total_seconds": lambda d, node, x: Fragment(
            "({0} / 1000000)", d.apply("cast to float", "int", x)
        ),
        "size": "COUNT(*)",
        "count": "COUNT({0})",
        "sum": "SUM({0})",
        "mean": "AVG({0})",
        "var": "VAR_SAMP({0})",
        "min": lambda d, node, x: Fragment("MIN({0})", d.apply("ordered", node["type"], x)),
        "max": lambda d, node, x: Fragment("MAX({0})", d.apply("ordered", node["type"], x)),
    }
    #: Functions that are written in terms of others here.
    REWRITTEN: ClassVar[tuple[str, ...]] = ("nth", "quantile", "count_distinct")

    #: Ends a frame whose floats must be added anew, and not by taking away those that leave it.
    SUM_AFRESH = ""
    #: Whether a join on times must have them computed first, and not once for each pair of rows.
    FENCES_TIMES = False

    @classmethod
    def translation(cls, name: str, kind: str) -> Translation:
        for base in cls.__mro__[:-1]:
            for key in (f"{name}:{kind}", name):
                if key in (own := vars(base).get("TRANSLATIONS", {})):
                    found: Translation = own[key]
                    return found
        return None

    def apply(self, name: str, kind: str, *args: Element, node: Tree | None = None) -> Element:
        if name in ("microseconds", "from microseconds") and kind in ("int", "duration"):
            return args[0]
        found = self.translation(name, kind)
        if found is None:
            raise self.cannot(f"{name} of {kind}")
        if not isinstance(found, str):
            return found(self, node or {"type": kind}, *args)
        texts = node.get("options", {}) if node else {}
        options = (texts.get(key) for key in ("characters", "pattern", "replacement"))
        return Fragment(
            found, *args, *(self.constant(text, "text") for text in options if text is not None)
        )

    def cannot(self, what: str) -> Error:
        return Error(f"{type(self).__name__} cannot do {what}; collect() the table first")

    def constant(self, value: Any, kind: str) -> Element:
        """`value` is as in the engine's JSON."""
        bound = sa.null() if value is None else sa.bindparam(None, self._plain(value, kind))
        return Fragment(f"CAST({{0}} AS {self.TYPES[kind]})", bound)

    def _plain(self, value: Any, kind: str) -> Any:
        if kind == "date":
            return str(EPOCH.date() + datetime.timedelta(value))
        if kind in _TIMES:
            return str(EPOCH + value * MICROSECOND)
        return float(value) if kind == "float" else value

    def fenced(self, query: sa.Select[Any]) -> sa.CTE:
        """One that the planner does not merge into the query that uses it."""
        return query.cte().prefix_with("MATERIALIZED")

    def prepare(self, connection: sa.Connection) -> None:
        """Before each query."""

    def columns_of(
        self, connection: sa.Connection, name: str, schema: str | None
    ) -> dict[str, pa.DataType]:
        found = sa.inspect(connection).get_columns(name, schema)
        return {column["name"]: arrow_type_of(column["type"]) for column in found}

    def tables_of(self, connection: sa.Connection, schema: str | None) -> list[str]:
        inspector = sa.inspect(connection)
        return inspector.get_table_names(schema) + inspector.get_view_names(schema)

    def batches(self, result: sa.CursorResult[Any]) -> Iterator[list[Any]]:
        """Lists of Arrow columns."""
        for rows in result.partitions(65_536):
            columns = zip(*rows, strict=True)
            yield [_array(values, number) for number, values in enumerate(columns, 1)]

    def fetch(self, result: sa.CursorResult[Any]) -> list[Any]:
        """A list of Arrow columns."""
        names = [*map(str, range(len(result.keys())))]
        tables = [pa.table(columns, names=names) for columns in self.batches(result)]
        if not tables:
            return [pa.array([]) for _ in range(len(result.keys()))]
        return list(pa.concat_tables(tables, promote_options="permissive").columns)

    def as_type(self, column: Any, kind: pa.DataType) -> Any:
        return column.cast(kind)


def _array(values: Any, number: int) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise Error(f"column number {number} has values of several types: {error}") from None


#: For columns that can only be passed along.
OTHER = pa.binary()
#: Computed with as floats, and otherwise left as they are.
DECIMAL = pa.decimal128(38, 0)


def arrow_type_of(kind: Any) -> pa.DataType:
    if isinstance(kind, sa.DateTime):
        return pa.timestamp("us", "UTC" if kind.timezone else None)
    known = {
        sa.Boolean: pa.bool_(),
        sa.Integer: pa.int64(),
        sa.Float: pa.float64(),
        sa.Numeric: DECIMAL,
        sa.String: pa.large_string(),
        sa.Uuid: pa.large_string(),
        sa.Date: pa.date32(),
        sa.types.NullType: pa.null(),
    }
    return next((arrow for ours, arrow in known.items() if isinstance(kind, ours)), OTHER)
