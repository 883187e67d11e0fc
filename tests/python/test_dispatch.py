"""Symbols, users' own functions, and rewriting a tree for a backend."""

import inspect
from typing import Union

import pandas as pd
import pytest
import sqlalchemy as sa
import tidemill as tm
from backends import DATABASES, IN_MEMORY, SPARK, columns_of, everywhere, on
from tidemill import _, group_by, mutate, sql, summarize
from tidemill.siu import (
    Call,
    CallTreeLocal,
    FuncArg,
    strip_symbolic,
    symbolic_dispatch,
    verb_dispatch,
)


@symbolic_dispatch(cls=pd.Series)
def doubled(x):
    return x * 2


@symbolic_dispatch
def f_bad(x):
    return x + 1


@symbolic_dispatch
def f_good(x: sa.ClauseElement) -> sa.ClauseElement:
    return x.contains("woah")


def test_a_symbol_records_and_prints_a_tree():
    assert repr(_.a + 1) == "█─+\n├─█─.\n│ ├─_\n│ └─'a'\n└─1"
    assert strip_symbolic(2 - _["a"].sum())(pd.DataFrame({"a": [1, 2]})) == -1
    with pytest.raises(TypeError, match="no truth value"):
        bool(_.a > 1)


def test_a_function_computes_on_data_and_waits_on_a_symbol():
    assert doubled(pd.Series([1, 2])).tolist() == [2, 4]
    symbol = doubled(_.astype(int))
    assert symbol(pd.Series(["1", "2"])).tolist() == [2, 4]
    function = strip_symbolic(symbol).args[0]
    assert (type(function), function.func, function.args) == (
        FuncArg,
        "__custom_func__",
        (doubled,),
    )
    assert "__custom_func__" in repr(symbol)
    with pytest.raises(TypeError, match="doubled has no implementation for int"):
        doubled(1)


def test_built_in_functions_compute_on_series():
    x = pd.Series([3, 1, 2], index=[7, 8, 9])
    pd.testing.assert_series_equal(tm.if_else(x > 1, x, 0), x.where(x > 1, 0))
    assert tm.min_rank(x).tolist() == [3, 1, 2]


def test_the_local_table_turns_methods_into_functions():
    call = CallTreeLocal(local={"size_of": len}).enter(strip_symbolic(_.size_of()))
    assert list(vars(call)) == ["func", "args", "kwargs"]
    assert (call.func, call.args[0], call("abc")) == ("__call__", len, 3)


def test_hooks_choose_an_implementation():
    class Special:
        pass

    @symbolic_dispatch
    def named(x):
        return "default"

    named.register(Special, lambda x: "special")

    class Choosing(CallTreeLocal):
        def enter___custom_func__(self, node):
            return node.args[0].dispatch(self.dispatch_cls)

        def exit___call__(self, node):
            return Call("__add__", node, "!")

    tree = strip_symbolic(named(_))
    assert Choosing({}, dispatch_cls=Special).enter(tree)(1) == "special!"
    assert Choosing({}, dispatch_cls=int).enter(tree)(1) == "default!"


def test_a_default_must_say_that_it_returns_what_the_backend_needs():
    @symbolic_dispatch
    def either(x) -> Union[pd.Series, sa.ColumnElement]:  # noqa: UP007
        return x

    columns = type(sa.select(sa.column("x")).subquery().columns)
    visitor = CallTreeLocal({}, dispatch_cls=columns, result_cls=sa.ClauseElement)
    with pytest.raises(TypeError, match="f_bad has no implementation"):
        visitor.enter(strip_symbolic(f_bad(_)))
    assert "LIKE" in str(visitor.enter(strip_symbolic(f_good(_)))(sa.column("x")))
    assert visitor.enter(strip_symbolic(either(_)))(5) == 5
    assert inspect.signature(f_good.dispatch(columns)).return_annotation is sa.ClauseElement


@on(*DATABASES, SPARK)
def test_sql_refuses_a_default_that_was_not_meant_for_it(backend):
    table = backend.ordered({"s": ["oh woah", "no"]})
    dialect = type(table.database.dialect).__name__
    for function in (f_bad, doubled):
        line = f"@{function.__name__}.register\\(tidemill.sql.{dialect}\\)"
        with pytest.raises(TypeError, match=f"no implementation for {dialect}.*{line}"):
            table >> mutate(y=function(_.s))
    assert columns_of(table >> tm.filter(f_good(_.s))) == {"s": ["oh woah"]}


@on(*DATABASES, SPARK)
def test_the_nearest_registration_wins(backend):
    @symbolic_dispatch(cls=sql.SQL)
    def scaled(x, by):
        return x * by

    scaled.register(sql.SQLite, lambda x, by: x * -by)
    table = backend.ordered({"x": [1, 2]}) >> mutate(y=scaled(_.x.cumsum(), by=10).max())
    assert columns_of(table)["y"] == [-10 if backend.name == "sqlite" else 30] * 2


@everywhere
def test_a_function_of_expressions_needs_no_registration(backend):
    def centred(x):
        return x - x.mean()

    table = backend.ordered({"g": [1, 2, 1], "x": [1, 5, 3]}) >> group_by(_.g)
    found = columns_of(table >> mutate(a=centred(_.x), b=lambda d: centred(d.x)))
    assert found["a"] == found["b"] == [-1, 0, 1]


@on(*IN_MEMORY)
def test_a_function_for_series_is_called_once_for_each_group(backend):
    seen = []

    @symbolic_dispatch(cls=pd.Series)
    def smoothed(x, alpha):
        seen.append(x.tolist())
        return x.ewm(alpha=alpha, adjust=False).mean()

    @symbolic_dispatch(cls=pd.Series)
    def spread(x):
        return x.max() - x.min()

    table = backend({"g": ["b", None, "b"], "x": [1, 5, 3]}) >> group_by(_.g)
    found = columns_of(table >> mutate(y=smoothed(_.x * 2, 0.5).cumsum(), z=spread(_.x)))
    assert (found["y"], found["z"], seen) == ([2, 10, 6], [2, 0, 2], [[2, 6], [10]])
    assert columns_of(table >> summarize(y=spread(_.x) + 1)) == {"g": ["b", None], "y": [3, 1]}
    with pytest.raises(TypeError, match=r"@f_good.register\(pd.Series\)"):
        table >> mutate(y=f_good(_.g))


def test_users_add_verbs():
    @verb_dispatch(pd.DataFrame)
    def top(data, count):
        return data.nlargest(count, "x")

    top.register(list, lambda data, count: sorted(data)[-count:])
    pipe = mutate(x=-_.x) >> top(1)
    assert (pd.DataFrame({"x": [1, 2]}) >> pipe).x.tolist() == [-1]
    assert [3, 1] >> top(_, 1) == top([3, 1], 1) == [3]
