"""Prints docs/backends.md, by trying each registered function with each type on each dialect."""

import contextlib
import inspect
import operator
import types

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
import tidemill as tm
from tidemill import _, sql
from tidemill.sql.layers import TYPES
from tidemill.tables import functions
from tidemill.tables.accessors import Rolling, Text, Time
from tidemill.tables.values import Value

DIALECTS = (sql.SQLite, sql.PostgreSQL, sql.DuckDB, sql.Spark)
KINDS = ("bool", "int", "float", "text", "date", "timestamp", "duration")
ARGUMENTS = {"pat": "a", "repl": "b", "n": 2, "freq": "1h", "values": [], "condition": _.flag}
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"}
OPERATORS |= {"**": "pow", "==": "eq", "<": "lt", "&": "and_", "\\|": "or_", "^": "xor"}
# What a signature does not tell, and options that take another translation.
BY_HAND = {
    "case_when": tm.case_when({_.flag: _.x}),
    "coalesce": tm.coalesce(_.x, _.x),
    "~x": ~_.x,
    "-x": -_.x,
    "x.round(-1)": _.x.round(-1),
    "x.str[1:3]": _.x.str[1:3],
    'x.str.contains("a.")': _.x.str.contains("a."),
    'x.str.replace("a.", "b", regex=True)': _.x.str.replace("a.", "b", regex=True),
    **{f'x.astype("{kind}")': _.x.astype(kind) for kind in KINDS[:-1]},
    **{f"np.{f}": getattr(np, f)(_.x) for f in ("log", "log1p", "exp", "sqrt", "floor", "ceil")},
}
HEAD = """# Which function runs where

`scripts/support_page.py` writes this page, by translating each function for each dialect.
Every function runs on tables in memory, for the types in the second column. On a database,
anything marked here is refused when the verb is called, before a query runs.
[Expressions](expressions.md) says what the functions do.
"""


def called(symbol, function, skipped):
    required = [
        p for p in inspect.signature(function).parameters.values() if p.default is inspect._empty
    ]
    return symbol(*(ARGUMENTS.get(p.name, _.x) for p in required[skipped:]))


def members(label, subject, cls):
    for name, member in vars(cls).items():
        if name[0] == "_" or name in ("of", "str", "dt", "rolling", "expanding", "astype"):
            continue
        symbol = getattr(subject, name)
        yield (
            f"{label}.{name}",
            symbol if isinstance(member, property) else called(symbol, member, 1),
        )


def examples():
    for symbol, name in OPERATORS.items():
        yield f"x {symbol} y", getattr(operator, name)(_.x, _.x)
    for name, function in vars(functions).items():
        if isinstance(function, functions.Builtin) and name not in BY_HAND:
            yield name, called(function, function.definition, 0)
    yield from members("x", _.x, Value)
    yield from members("x.str", _.x.str, Text)
    yield from members("x.dt", _.x.dt, Time)
    yield from members("x.rolling(3)", _.x.rolling(3), Rolling)
    yield from members('x.rolling("1h", on=t)', _.x.rolling("1h", on=_.t), Rolling)
    yield from members("x.expanding()", _.x.expanding(), Rolling)
    yield from BY_HAND.items()


def table_on(dialect, kind):
    schema = {"x": TYPES[kind], "t": TYPES["timestamp"], "flag": pa.bool_()}
    if dialect is None:
        return pa.schema(schema).empty_table()
    source = sa.table("t", *map(sa.column, schema))
    columns = {name: (source.c[name], arrow) for name, arrow in schema.items()}
    return sql.LazyTable(types.SimpleNamespace(dialect=dialect()), source, columns) >> tm.arrange(
        "t"
    )


def kinds_taken(dialect, example):
    taken = []
    for kind in KINDS:
        with contextlib.suppress(tm.Error):
            tm.mutate(table_on(dialect, kind), y=example)
            taken.append(kind)
    return taken


def row(label, example):
    kinds = kinds_taken(None, example)
    assert kinds, label
    cells = [f"`{label}`", "any" if len(kinds) == len(KINDS) else ", ".join(kinds)]
    for dialect in DIALECTS:
        taken = kinds_taken(dialect, example)
        refused = ", ".join(kind for kind in kinds if kind not in taken)
        cells.append("**no**" if not taken else f"**not {refused}**" if refused else "yes")
    return cells


def page():
    names = ["Function", "Types of x", *(dialect.__name__ for dialect in DIALECTS)]
    rows = [names, ["---"] * len(names), *(row(*example) for example in examples())]
    return "\n".join([HEAD, *(f"| {' | '.join(cells)} |" for cells in rows)])


if __name__ == "__main__":
    print(page())
