"""Cases worked out by hand, on every backend."""

import datetime as dt
import math

import numpy as np
import pyarrow as pa
import pytest
import tidemill as tm
from backends import DATABASES, IN_MEMORY, SPARK, columns_of, everywhere, on
from tidemill import _, arrange, desc, filter, group_by, head, if_else, mutate, summarize

DAY = dt.datetime(2024, 3, 9)


def at(*hours):
    return [None if hour is None else DAY + dt.timedelta(hours=hour) for hour in hours]


def values(table, **expressions):
    return columns_of(table >> tm.transmute(**expressions))


@everywhere
def test_cases_that_siuba_gets_wrong(backend):
    table = backend.ordered({"x": [1, 2, 3]})
    assert values(table >> filter(_.x > 1), y=if_else(_.x == 2, 1, 0)) == {"y": [1, 0]}
    assert columns_of(backend({"x": [1, 3, 2]}) >> arrange(desc(_.x))) == {"x": [3, 2, 1]}
    assert columns_of(backend({"x": [1, None, 3]}) >> summarize(n=_.x.count())) == {"n": [2]}
    assert columns_of(table >> arrange(_.x) >> head(2) >> summarize(s=_.x.sum())) == {"s": [3]}
    assert columns_of(table >> summarize(y=1)) == {"y": [1]}
    grouped = backend.ordered({"g": ["a", None, None], "x": [1, 2, 3]}) >> group_by(_.g)
    assert values(grouped, m=_.x.mean())["m"] == [1, 2.5, 2.5]


@everywhere
def test_nan_is_null(backend):
    table = backend.ordered({"x": [1.0, math.nan, 3.0]})
    found = values(table, a=_.x.isna(), b=if_else(_.x > 0, 1, 0), c=_.x.cumsum(), d=_.x.count())
    assert found == {"a": [False, True, False], "b": [1, 0, 1], "c": [1, None, 4], "d": [2] * 3}
    assert columns_of(table >> filter(_.x != 1)) == {"x": [3]}
    assert columns_of(table >> tm.semi_join(table)) == {"x": [1, 3]}


@everywhere
def test_aggregates_of_no_values(backend):
    names = ["sum", "count", "nunique", "mean", "min", "max", "median", "std", "any", "all"]
    nothing = backend({"x": [1]}) >> filter(_.x < 0)
    found = columns_of(nothing >> summarize(**{name: getattr(_.x, name)() for name in names}))
    assert [value for (value,) in found.values()] == [0, 0, 0, *[None] * 7]


@everywhere
def test_arithmetic_is_pythons(backend):
    table = backend.ordered({"a": [7, -7, 7, 7], "b": [2, 2, -2, 0]})
    assert values(table, q=_.a / _.b, f=_.a // _.b, m=_.a % _.b, r=(_.a - 4.5).round()) == {
        "q": [3.5, -3.5, -3.5, None],
        "f": [3, -4, -4, None],
        "m": [1, 1, -1, None],
        "r": [2, -12, 2, 2],
    }


@everywhere
def test_integers_keep_all_64_bits(backend):
    big = 2**62 + 1
    table = backend.ordered({"x": [big, None, 1], "small": pa.array([2**30] * 3, pa.int32())})
    assert values(table, a=_.x + 1, b=tm.lag(_.x), c=_.x.sum(), d=_.small * _.small) == {
        "a": [big + 1, None, 2],
        "b": [None, big, None],
        "c": [big + 1] * 3,
        "d": [2**60] * 3,
    }


@everywhere
def test_a_later_expression_uses_an_earlier_one(backend):
    table = backend.ordered({"g": [2, 1, 2], "x": [1, 2, 3]}) >> group_by(_.g)
    assert values(table, x=_.x * 2, y=_.x - _.x.min())["y"] == [0, 0, 4]
    found = columns_of(table >> summarize(total=_.x.sum(), twice=_.total * 2, key=_.g + 1))
    assert found == {"g": [1, 2], "total": [2, 4], "twice": [4, 8], "key": [2, 3]}


@everywhere
def test_choosing_columns(backend):
    table = backend({name: [1] for name in ("a", "ab", "b", "c")})
    for verb, names in [
        (tm.select(_.c, "a"), ["c", "a"]),
        (tm.select(-_.a), ["ab", "b", "c"]),
        (tm.select(_["ab":"b"]), ["ab", "b"]),
        (tm.select(_.startswith("a")), ["a", "ab"]),
        (tm.select(_.z == _.a, y=_.b), ["z", "y"]),
        (tm.rename(z="b"), ["a", "ab", "z", "c"]),
        (group_by(_.c) >> tm.select(_.a), ["c", "a"]),
        (tm.transmute(_.b, d=_.a), ["b", "d"]),
    ]:
        assert list(columns_of(table >> verb)) == names


@everywhere
def test_counting(backend):
    table = backend.ordered({"g": ["b", "a", "b"], "w": [1, 5, 2]})
    assert columns_of(table >> tm.count(_.g, sort=True)) == {"g": ["b", "a"], "n": [2, 1]}
    assert columns_of(table >> tm.count(_.g, wt=_.w)) == {"g": ["a", "b"], "n": [5, 3]}
    assert columns_of(table >> tm.count()) == {"n": [3]}
    assert columns_of(table >> tm.count(big=_.w > 1)) == {"big": [False, True], "n": [1, 2]}
    assert columns_of(table >> tm.add_count(_.g))["n"] == [2, 1, 2]


@everywhere
def test_a_join_shares_its_keys_and_marks_other_names(backend):
    left = backend.ordered({"k": [1, None, 2], "v": [10, 20, 30]})
    right = backend.ordered({"k": [2, None, 3], "v": [1, 2, 3]})
    assert columns_of(left >> tm.full_join(_, right, on="k")) == {
        "k": [1, None, 2, None, 3],
        "v_x": [10, 20, 30, None, None],
        "v_y": [None, None, 1, 2, 3],
    }
    assert columns_of(tm.inner_join(left, left)) == {"k": [1, 2], "v": [10, 30]}


@everywhere
def test_as_of_join(backend):
    left = backend.ordered({"k": [1, 1, 1, 2, None], "t": at(5, 1, 0, 5, 5)})
    right = backend.ordered({"k": [1, 1, 1, None], "t": at(1, 1, 6, 0), "v": [1, 2, 3, 4]})

    def joined(**options):
        return columns_of(left >> tm.asof_join(right, "t", "k", **options))

    assert joined() == columns_of(left) | {"t_y": at(1, 1, *[None] * 3), "v": [2, 2, *[None] * 3]}
    assert joined(strict=True)["v"] == [2, *[None] * 4]
    assert joined(tolerance="3 hours")["v"] == [None, 2, *[None] * 3]


@everywhere
def test_a_time_window_needs_no_order(backend):
    table = backend({"id": range(5), "t": at(2, 0, 1, 2, None), "x": [1, 2, 4, 8, 16]})
    sums = {way: _.x.rolling("2h", on=_.t, closed=way).sum() for way in ("right", "left")}
    found = columns_of(table >> mutate(**sums) >> arrange(_.id))
    assert (found["right"], found["left"]) == ([13, 2, 6, 13, None], [6, None, 2, 6, None])


@everywhere
def test_dates(backend):
    table = backend.ordered({"d": [dt.date(2024, 2, 29), dt.date(1969, 12, 31), None]})
    found = values(
        table,
        later=_.d > "2024-02-28",
        text=_.d.astype(str),
        week=_.d.dt.dayofweek,
        days=(dt.date(2024, 3, 1) - _.d).dt.days,
        most=_.d.max(),
    )
    assert found == {
        "later": [True, False, None],
        "text": ["2024-02-29", "1969-12-31", None],
        "week": [3, 2, None],
        "days": [1, 19784, None],
        "most": [dt.date(2024, 2, 29)] * 3,
    }


@on(*IN_MEMORY, *DATABASES[1:], SPARK)
def test_instants_do_not_depend_on_the_databases_zone(backend):
    # New York's clocks change between these two.
    times = [time.replace(tzinfo=dt.UTC) for time in at(26, 34)]
    table = backend.ordered({"t": pa.array(times, pa.timestamp("us", "UTC"))})
    assert values(
        table, hour=_.t.dt.hour, next=_.t + dt.timedelta(hours=8), late=_.t > times[0]
    ) == {
        "hour": [2, 10],
        "next": [times[1], times[1] + dt.timedelta(hours=8)],
        "late": [False, True],
    }


@everywhere
def test_text_becomes_numbers_and_times(backend):
    table = backend.ordered({"n": ["12", None], "t": ["2024-03-09 01:00:00", None]})
    found = values(table, i=_.n.astype(int), f=_.n.astype(float), t=_.t.astype("datetime64[ns]"))
    assert found == {"i": [12, None], "f": [12.0, None], "t": at(1, None)}


@everywhere
def test_names_and_values_stay_text(backend):
    name, text = 'a"; DROP TABLE `t` -- %s ?', "'); DROP TABLE t; -- %s :x ${y} {0} \\"
    table = backend({name: [text, "other"]}) >> filter(_[name] == text)
    table = table >> mutate(**{text: _[name] + text})
    assert columns_of(table) == {name: [text], text: [text * 2]}


@on(*DATABASES, SPARK)
@pytest.mark.parametrize(
    "expression", [_.x.cumsum(), tm.lag(_.x), tm.row_number(_), tm.first(_.x), _.x.rolling(2).sum()]
)
def test_a_database_has_no_order_until_arranged(backend, expression):
    with pytest.raises(tm.Error, match=r"mutate\(y=.*arrange it first"):
        backend({"x": [1]}) >> mutate(y=expression)


@everywhere
@pytest.mark.parametrize(
    ("verb", "message"),
    [
        (mutate(y=_.pirce * 2), r"mutate\(y=_.pirce \* 2\).*'pirce'; did you mean 'price'"),
        (filter(_.Name == "a"), r"filter\(_.Name == 'a'\).*did you mean 'name'"),
        (group_by("nme"), "did you mean 'name'"),
        (tm.select(_.prize), "did you mean 'price'"),
        (summarize(y=_.price.maen()), r"_.price.maen\(\).*did you mean 'mean'"),
        (mutate(y=_.price + _.name), r"_.price \+ _.name.*float \(column 'price'\).*text.*'name'"),
        (summarize(y=_.name.mean()), r"mean takes int or float, and not text \(column 'name'\)"),
        (filter(_.price), "must be true or false, and not float"),
        (summarize(y=_.price + 1), "a value for each row"),
        (mutate(y=_.price.mean), r"mean is a method; call it with \(\)"),
        (mutate(y=np.tan(_.price)), "no NumPy function 'tan'"),
        (mutate(y=_.name.str.contains("(")), "regular expression"),
    ],
)
def test_a_mistake_is_named_at_once(backend, verb, message):
    with pytest.raises(tm.Error, match=message):
        backend({"price": [1.5], "name": ["a"]}) >> verb
