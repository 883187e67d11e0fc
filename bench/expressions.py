"""The verbs against pandas, Polars, DuckDB and siuba."""

import functools
import timeit

import numpy as np
import pandas as pd
import polars as pl
import tidemill as tm
from tidemill import _

from bench.harness import PROGRAMS, Settings, run
from bench.races import Tables, race, report

ROWS = 10_000_000
KEYS = 1_000_000
YEAR = 365 * 86_400 * 10**6


def make_rows(rows: int, keys: int, seed: int = 0, text: bool = False, giant: bool = False):
    random = np.random.default_rng(seed)
    ids = random.integers(0, keys, rows)
    if giant:
        ids[random.random(rows) < 0.5] = 0
    times = pl.Series(random.integers(0, YEAR, rows)).cast(pl.Datetime("us"))
    frame = pl.DataFrame({"k": ids, "t": times, "x": random.normal(size=rows)})
    return frame.with_columns(k=pl.format("user{}", "k")) if text else frame


def _pandas_mutate(frame):
    x = frame.groupby("k", sort=False).x
    z = (frame.x - x.transform("mean")) / x.transform("std")
    return frame.assign(z=z, total=x.cumsum(), before=x.shift())


def _polars_mutate(frame):
    x = pl.col.x
    z = (x - x.mean().over("k")) / x.std().over("k")
    columns = {"z": z, "total": x.cum_sum().over("k"), "before": x.shift().over("k")}
    return frame.lazy().with_columns(**columns).collect()


GROUPED_MUTATE = tm.group_by(_.k) >> tm.mutate(
    z=(_.x - _.x.mean()) / _.x.std(), total=_.x.cumsum(), before=tm.lag(_.x)
)


def grouped_mutate(settings: Settings) -> bool:
    print(f"\nGrouped z-score, cumsum and lag over {ROWS:,} rows, seconds")
    query = """SELECT k, x, (x - avg(x) OVER g) / stddev(x) OVER g AS z,
        sum(x) OVER (o ROWS UNBOUNDED PRECEDING) AS total, lag(x) OVER o AS before
        FROM a WINDOW g AS (PARTITION BY k), o AS (PARTITION BY k ORDER BY rowid)"""
    right = True
    for keys, target in ((100, 2), (KEYS, 3)):
        for text in (False, True):
            tables = Tables(a=make_rows(ROWS, keys, text=text).drop("t"))
            peers = {
                "pandas": functools.partial(_pandas_mutate, *tables.pandas),
                "Polars": functools.partial(_polars_mutate, *tables.polars),
                "DuckDB": tables.query(query),
            }
            names = ["z", "total", "before"]
            ours, theirs, sums = race(tables.ours(GROUPED_MUTATE), peers, names, settings.rounds)
            tables.polars[0].write_parquet(file := settings.folder / "groups.parquet")
            python = settings.folder.parent / "siuba/bin/python"
            printed = run([python, PROGRAMS / "siuba_mutate.py", file, 3])
            theirs["siuba"], total = map(float, printed.split())
            title = f"{keys:,} {'string' if text else 'integer'} keys"
            right &= report(title, target, ours, theirs, sums | {"siuba": ROWS + total})
    return right


def time_window(settings: Settings) -> bool:
    print(f"\nA sum over 30 days, {ROWS:,} unsorted rows, seconds")
    tables = Tables(a=make_rows(ROWS, KEYS))
    (frame,) = tables.polars
    verb = tm.group_by(_.k) >> tm.mutate(s=_.x.rolling("30 days", on=_.t).sum())
    # pandas calls a function for each group, which is no contest with a million of them.
    peers = {
        "Polars over": lambda: frame.with_columns(s=pl.col.x.rolling_sum_by("t", "30d").over("k")),
        "Polars rolling": lambda: (
            frame.sort("k", "t").rolling("t", period="30d", group_by="k").agg(s=pl.col.x.sum())
        ),
        "DuckDB": tables.query("""SELECT *, sum(x) OVER (PARTITION BY k ORDER BY t
            RANGE INTERVAL 2591999999999 MICROSECONDS PRECEDING) AS s FROM a"""),
    }
    return report(f"{KEYS:,} keys", 2, *race(tables.ours(verb), peers, ["s"], settings.rounds))


def _polars_asof(left, right):
    sides = [side.lazy().sort("t") for side in (left, right)]
    return sides[0].join_asof(sides[1], on="t", by="k", check_sortedness=False).collect()


def _pandas_asof(left, right):
    return pd.merge_asof(left.sort_values("t"), right.sort_values("t"), on="t", by="k")


def asof_join(settings: Settings) -> bool:
    print(f"\nAn as-of join of {ROWS // 2:,} unsorted rows against {ROWS:,}, seconds")
    right = True
    for giant in (False, True):
        facts = make_rows(ROWS, KEYS, 1, giant=giant).unique(["k", "t"], maintain_order=True)
        tables = Tables(a=make_rows(ROWS // 2, KEYS, giant=giant).drop("x"), b=facts)
        peers = {
            "pandas": functools.partial(_pandas_asof, *tables.pandas),
            "Polars": functools.partial(_polars_asof, *tables.polars),
            "DuckDB": tables.query(
                "SELECT a.*, x FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.t >= b.t"
            ),
        }
        ours = tables.ours(lambda a, b: tm.asof_join(a, b, on="t", by="k"))
        title = "one key has half the rows" if giant else f"{KEYS:,} keys"
        right &= report(title, 2, *race(ours, peers, ["x"], settings.rounds))
    return right


def _verbs(other, pandas_other):
    """Each: ours, with the other table; Polars, giving the same order; and pandas."""
    x = pl.col.x

    def join(how):
        return (
            lambda a, b: getattr(tm, f"{how}_join")(a, b, "k"),
            lambda a: a.join(other, "k", how, coalesce=True, maintain_order="left"),
        )

    def merge(how):
        return *join(how), lambda a: a.merge(pandas_other, {"full": "outer"}.get(how, how), "k")

    def one(pipe):
        return lambda a, b: a >> pipe

    by_key = tm.group_by(_.k)
    return {
        "mutate": (
            one(tm.mutate(y=_.x * 2 + 1)),
            lambda a: a.with_columns(y=x * 2 + 1),
            lambda a: a.assign(y=a.x * 2 + 1),
        ),
        "mutate, if_else": (
            one(tm.mutate(x=tm.if_else(_.x > 0, _.x, 0))),
            lambda a: a.with_columns(x=pl.when(x > 0).then(x).otherwise(0)),
            lambda a: a.assign(x=a.x.where(a.x > 0, 0)),
        ),
        "mutate, grouped": (one(GROUPED_MUTATE), _polars_mutate, _pandas_mutate),
        "mutate, grouped rank": (
            one(by_key >> tm.mutate(x=tm.min_rank(_.x))),
            lambda a: a.with_columns(x=x.rank("min").over("k")),
            lambda a: a.assign(x=a.groupby("k").x.rank("min")),
        ),
        "filter": (one(tm.filter(_.x > 0)), lambda a: a.filter(x > 0), lambda a: a[a.x > 0]),
        "summarize": (
            one(by_key >> tm.summarize(x=_.x.mean(), most=_.x.max())),
            lambda a: a.group_by("k").agg(x=x.mean(), most=x.max()).sort("k"),
            lambda a: a.groupby("k", as_index=False).agg(x=("x", "mean"), most=("x", "max")),
        ),
        "summarize, no groups": (
            one(tm.summarize(x=_.x.sum(), most=_.x.max())),
            lambda a: a.select(x=x.sum(), most=x.max()),
            lambda a: pd.DataFrame({"x": [a.x.sum()], "most": [a.x.max()]}),
        ),
        "summarize, median": (
            one(by_key >> tm.summarize(x=_.x.median())),
            lambda a: a.group_by("k").agg(x.median()).sort("k"),
            lambda a: a.groupby("k", as_index=False).x.median(),
        ),
        "count": (
            one(tm.count(_.k, name="x")),
            lambda a: a.group_by("k").len("x").sort("k"),
            lambda a: a.groupby("k", as_index=False).size(),
        ),
        "arrange": (
            one(tm.arrange(_.k, _.x)),
            lambda a: a.sort("k", "x", maintain_order=True),
            lambda a: a.sort_values(["k", "x"]),
        ),
        "distinct": (
            one(tm.distinct(_.k, _keep_all=True)),
            lambda a: a.unique("k", keep="first", maintain_order=True),
            lambda a: a.drop_duplicates("k"),
        ),
        "inner_join": merge("inner"),
        "left_join": merge("left"),
        "full_join": merge("full"),
        "semi_join": (*join("semi"), lambda a: a[a.k.isin(pandas_other.k)]),
    }


def _with_lookup(rows, keys, text):
    lookup = make_rows(keys, keys, 1, text).unique("k", maintain_order=True).select("k", y="x")
    return Tables(a=make_rows(rows, keys, text=text), b=lookup)


def verbs(settings: Settings) -> bool:
    right = True
    for keys, text in ((100, False), (KEYS, False), (KEYS, True)):
        kind = "string" if text else "integer"
        print(f"\nVerbs on {ROWS:,} rows with {keys:,} {kind} keys, seconds")
        tables = _with_lookup(ROWS, keys, text)
        for name, (verb, polars, _pandas) in _verbs(tables.polars[1], None).items():
            peers = {"Polars": functools.partial(polars, tables.polars[0])}
            right &= report(name, 1 / 1.5, *race(tables.ours(verb), peers, ["x"], settings.rounds))
    return right


def small_verbs(settings: Settings) -> bool:
    print("\nVerbs on 100 rows, microseconds")
    print(f"  {'':24}{'pandas':>8}{'ours on Arrow':>15}{'on pandas':>11}")
    tables = _with_lookup(100, 10, False)
    frame, other = tables.pandas
    cases = {name: (verb, pandas) for name, (verb, _polars, pandas) in _verbs(None, other).items()}
    cases["select"] = (lambda a, b: tm.select(a, _.x, _.k), lambda a: a[["x", "k"]])
    cases["rename"] = (lambda a, b: tm.rename(a, y=_.x), lambda a: a.rename(columns={"x": "y"}))
    cases["head"] = (lambda a, b: tm.head(a), lambda a: a.head())
    for name, (verb, pandas) in cases.items():
        calls = (pandas, frame), (verb, *tables.arrow), (verb, frame, other)
        theirs, on_arrow, on_pandas = (
            min(timeit.repeat(functools.partial(*call), number=200, repeat=settings.rounds)) * 5000
            for call in calls
        )
        verdict = "met" if max(on_arrow, on_pandas) < theirs else "MISSED"
        print(f"  {name:24}{theirs:>8.0f}{on_arrow:>15.0f}{on_pandas:>11.0f}  {verdict}")
    return True
