"""Tables in memory: their kinds and types, and sizes that take several threads."""

import datetime as dt
import decimal
import functools
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tidemill as tm
from backends import IN_MEMORY, columns_of, on
from polars.testing import assert_frame_equal
from tidemill import _, arrange, filter, group_by, mutate, summarize

ROWS = 600_000
equal = functools.partial(assert_frame_equal, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-8)


@on(*IN_MEMORY)
def test_a_table_comes_back_as_its_kind_and_is_not_changed(backend):
    table = backend({"g": [1, 1, 2], "x": [3.0, 2.0, 1.0]})
    before = columns_of(table)
    other = pa.table({"g": [1], "y": ["a"]})
    grouped = [group_by(_.g) >> summarize(y=_.x.sum()), group_by(_.g) >> tm.ungroup()]
    for verb in [mutate(x=_.x + 1), filter(_.x > 1), arrange(_.x), tm.left_join(other), *grouped]:
        assert type(table >> verb) is type(table)
    assert columns_of(table) == before


def test_pandas_keeps_its_index_and_the_columns_that_are_not_read():
    frame = pd.DataFrame(
        {"x": [3, 1, 2], "c": pd.Categorical(["b", "a", "b"]), "o": [{1}, None, 5]},
        index=["p", "q", "p"],
    )
    found = frame >> mutate(y=_.x * 2) >> filter(_.c == "b") >> arrange(_.y)
    pd.testing.assert_frame_equal(found, frame.assign(y=frame.x * 2).iloc[[2, 0]])
    found.iloc[0, 3] = 0
    assert (frame.groupby("c") >> summarize(s=_.x.sum())).s.tolist() == [1, 5]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([2**63 + 1, 1, 2**63 + 1, None], pa.uint64()),
        pa.array([5, -128, 5, None], pa.int8()),
        pa.array([0.0, -1.0, -0.0, np.nan], pa.float32()),
        pa.array(["b", "a", "b", None]).dictionary_encode(),
        pa.array(["a" * 30 + "b", "a" * 31, "a" * 30 + "b", None], pa.string_view()),
        pa.array(["a\0", "a", "a\0", None]),
        pa.array([True, False, True, None]),
        pa.array([2, 1, 2, None], pa.timestamp("s", "Asia/Tokyo")),
        pa.array([decimal.Decimal(n) for n in (2, 1, 2)] + [None]),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_of_each_type(keys):
    table = pa.table({"k": keys, "x": [1, 2, 4, 8]})
    found = table >> group_by(_.k) >> summarize(s=_.x.sum())
    assert (found["s"].to_pylist(), found["k"].type) == ([2, 5, 8], keys.type)
    assert (table >> summarize(n=_.k.nunique()))["n"].to_pylist() == [2]
    assert (table >> arrange(_.k))["x"].to_pylist() == [2, 1, 4, 8]
    assert (table >> tm.semi_join(table[2:], "k"))["x"].to_pylist() == [1, 4]


def test_overflow_is_an_error():
    table = pa.table({"x": [2**62, 2**62]})
    for expression in (_.x + _.x, _.x * 2, _.x.sum(), _.x.cumsum()):
        with pytest.raises(tm.Error, match="overflows 64 bits"):
            table >> mutate(y=expression)


def test_variance_and_windows_keep_their_digits():
    table = pa.table({"x": [1e9 + 1, 1e9 + 2, 1e9 + 3], "spike": [1e20, 1, 1]})
    found = table >> mutate(v=_.x.var(), s=_.spike.rolling(2).sum())
    assert (found["v"][0].as_py(), found["s"][2].as_py()) == (1, 2)


@pytest.mark.slow
def test_expressions_past_the_limits_are_refused():
    table = pa.table({"x": [1]})
    for depth in (300, 5000):
        with pytest.raises(tm.Error, match="nests"):
            table >> mutate(y=functools.reduce(lambda x, _step: x + 1, range(depth), _.x))
    with pytest.raises(tm.Error, match="too large"):
        table >> mutate(y=functools.reduce(lambda x, _step: x + x, range(60), _.x))
    ones = pa.table({"k": np.ones(50_000)})
    with pytest.raises(tm.Error, match="2500000000 rows"):
        tm.inner_join(ones, ones)


def test_arrow_tables_need_no_other_library():
    code = (
        "import sys, pyarrow.csv; from tidemill import _, mutate;"
        "table = pyarrow.csv.read_csv(pyarrow.BufferReader(b'x\\n1'));"
        "assert (table >> mutate(y=_.x + 1))['y'].to_pylist() == [2];"
        "assert not {'pandas', 'polars', 'sqlalchemy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def make_rows(seed, keys):
    random = np.random.default_rng(seed)
    ids = random.integers(0, 7 if keys == "few" else ROWS // 5, ROWS)
    if keys == "one giant":
        ids[random.random(ROWS) < 0.5] = 3
    seconds = random.integers(0, 10**6, ROWS)
    frame = pl.DataFrame({"k": ids, "x": random.normal(size=ROWS).round(3), "t": seconds})
    key = {"spread": pl.col.k * (10**13 + 7), "text": pl.format("user-{}", pl.col.k**2)}
    gaps = {name: pl.Series(random.random(ROWS) > 0.02) for name in frame.columns}
    frame = frame.with_columns(k=key.get(keys, pl.col.k), t=pl.from_epoch("t"))
    return frame.with_columns(pl.when(kept).then(name).alias(name) for name, kept in gaps.items())


@pytest.fixture(scope="module", params=["few", "many", "spread", "text", "one giant"])
def large(request):
    return make_rows(0, request.param), make_rows(1, request.param).rename({"x": "y"})


def in_chunks(frame):
    table = frame.to_arrow()
    return pa.concat_tables([table[:100_001], table[100_001:]])


@pytest.mark.slow
def test_grouped_functions_agree_with_polars(large):
    frame, x = large[0], pl.col.x
    pairs = {
        "z": ((_.x - _.x.mean()) / _.x.std(), ((x - x.mean()) / x.std())),
        "sum": (_.x.cumsum(), x.cum_sum()),
        "most": (_.x.cummax(), x.cum_max()),
        "lag": (tm.lag(_.x), x.shift()),
        "lead": (tm.lead(_.t, 2), pl.col.t.shift(-2)),
        "filled": (_.x.ffill(), x.forward_fill()),
        "rank": (_.x.rank(), x.rank()),
        "dense": (tm.dense_rank(tm.desc(_.x)), x.rank("dense", descending=True)),
        "rolled": (_.x.rolling(3, 1).min(), x.rolling_min(3, min_samples=1)),
        "median": (_.x.median(), x.median()),
        "kinds": (_.x.nunique(), x.drop_nulls().n_unique()),
        "last": (tm.last(_.x), x.last()),
    }
    wanted = frame.with_columns(**{name: theirs.over("k") for name, (_, theirs) in pairs.items()})
    # Polars divides by a deviation of 0, or by what rounding has left of it.
    pairs["z"] = (tm.if_else(_.x.nunique() > 1, pairs["z"][0], None), None)
    wanted = wanted.with_columns(z=pl.when(pl.col.kinds > 1).then("z"))
    verb = group_by(_.k) >> mutate(**{name: ours for name, (ours, _) in pairs.items()})
    equal(frame >> verb >> tm.ungroup(), wanted)
    equal(pl.from_arrow(in_chunks(frame) >> verb >> tm.ungroup()), wanted)


@pytest.mark.slow
def test_verbs_agree_with_polars(large):
    frame = large[0]
    for table in (frame, in_chunks(frame), frame.to_pandas()):
        for verb, wanted in [
            (
                group_by(_.k) >> summarize(s=_.x.sum(), n=tm.n(_)),
                frame.group_by("k").agg(s=pl.col.x.sum(), n=pl.len()).sort("k", nulls_last=True),
            ),
            (
                arrange(-_.k, _.x),
                frame.sort(
                    "k", "x", descending=[True, False], nulls_last=True, maintain_order=True
                ),
            ),
            (tm.distinct(_.k, _.x), frame.select("k", "x").unique(maintain_order=True)),
            (filter(_.x > 0), frame.filter(pl.col.x > 0)),
        ]:
            equal(table >> verb >> tm.collect("polars"), wanted)


@pytest.mark.slow
def test_joins_agree_with_polars(large):
    left, right = large
    some = right.group_by("k", maintain_order=True).head(2).filter(pl.col.y > -1).drop("t")
    for how in ("inner", "left", "full", "semi", "anti"):
        wanted = left.join(some, "k", how, coalesce=True, maintain_order="left_right")
        equal(getattr(tm, f"{how}_join")(left, some, "k"), wanted, check_row_order=how != "full")
    timed = [each.drop_nulls("t").sort("t", maintain_order=True) for each in large]
    options = {"on": "t", "by": "k", "tolerance": dt.timedelta(days=2)}
    wanted = timed[0].join_asof(timed[1], **options, check_sortedness=False)
    found = tm.asof_join(left, right, **options) >> filter(_.t.notna()) >> arrange(_.t)
    equal(found.drop("t_y"), wanted)


@pytest.mark.slow
def test_time_windows_agree_with_polars(large):
    frame = large[0].drop_nulls()
    wanted = frame.with_columns(s=pl.col.x.rolling_sum_by("t", "1d").over("k"))
    found = frame >> group_by(_.k) >> mutate(s=_.x.rolling("1 day", on=_.t).sum())
    equal(tm.ungroup(found), wanted)


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_ordered_categories_keep_their_order(kind):
    values, sizes = ["hi", "lo", None, "mid", "lo"], ["lo", "mid", "hi"]
    frame = pd.DataFrame({"c": pd.Categorical(values, sizes, ordered=True)})
    enum = pl.DataFrame({"c": values}, schema={"c": pl.Enum(sizes)})
    table = {"pandas": frame, "arrow": pa.table(frame), "polars": enum}[kind]
    assert columns_of(table >> filter(_.c > "lo")) == {"c": ["hi", "mid"]}
    assert columns_of(table >> arrange(-_.c))["c"] == ["hi", "mid", "lo", "lo", None]
    assert columns_of(table >> tm.count(_.c)) == {"c": [*sizes, None], "n": [2, 1, 1, 1]}
    assert columns_of(table >> summarize(a=_.c.min(), b=_.c.max())) == {"a": ["lo"], "b": ["hi"]}
    assert columns_of(table >> mutate(r=tm.dense_rank(_.c)))["r"] == [3, 1, None, 2, 1]
    with pytest.raises(tm.Error, match="no category 'low'; did you mean 'lo'"):
        table >> filter(_.c < "low")


def test_bins_are_keys():
    frame = pd.DataFrame({"bin": pd.cut([9, 1, 8], 2)})
    assert (frame >> tm.count(_.bin)).n.tolist() == [1, 2]


@on(*IN_MEMORY)
def test_mutate_takes_a_value_for_each_row(backend):
    table = backend({"g": [2, 1, 2]}) >> group_by(_.g)
    for values in ([1, 2, 3], np.arange(1, 4), pd.Series([1, 2, 3]), pl.Series([1, 2, 3])):
        assert columns_of(table >> mutate(x=values, y=_.x.sum()))["y"] == [4, 2, 4]
    with pytest.raises(tm.Error, match="2 values, and 3 rows"):
        table >> mutate(x=[1, 2])
    with pytest.raises(tm.Error, match="another index"):
        pd.DataFrame({"a": [1, 2]}) >> mutate(x=pd.Series([1, 2], [1, 0]))


def test_long_decimal_ids_are_told_apart():
    ids = pa.table({"id": pa.array([2**60, 2**60 + 1], pa.decimal128(20, 0))})
    assert len(ids >> tm.distinct()) == 2
    assert len(ids >> tm.semi_join(pa.table({"id": [2**60 + 1]}))) == 1


def test_mistakes_that_would_give_a_wrong_answer():
    frame = pd.DataFrame({"g": [1], "t": pd.to_datetime(["2026-01-01"])})
    with pytest.raises(tm.Error, match="does not go by the table's groups"):
        frame >> group_by(_.g) >> tm.asof_join(frame, on="t")
    for step, cause in [("W", "a day at most"), ("M", "not a duration")]:
        with pytest.raises(tm.Error, match=cause):
            frame >> mutate(t=_.t.dt.floor(step))
    with pytest.raises(TypeError, match="join text with"):
        mutate(label=f"{_.g}_a")


def test_a_function_is_not_failed_by_a_table_without_groups():
    mode = tm.siu.symbolic_dispatch(lambda x: x.mode().iloc[0], cls=pd.Series)
    empty = pd.DataFrame({"g": [1], "x": [1]})[:0]
    assert len(empty >> group_by(_.g) >> summarize(m=mode(_.x))) == 0
