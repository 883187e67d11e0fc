"""Random expressions, each beside what the contract says that it gives, in plain Python.

A formula maps the rows of one group to a list of values. Results that round are of the kind
"rounded", and nothing is compared or ordered by those.
"""

import datetime as dt
import math
import operator
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tidemill as tm
from tidemill import _

START = dt.datetime(2023, 12, 30, 22, 30, 15, 250_000)
VALUES = {
    "int": [-7, -2, -1, 0, 1, 2, 3, 15],
    "float": [-2.5, -0.5, 0.0, 0.25, 1.0, 1.5, 2.5, 8.0],
    "bool": [True, False],
    "text": [
        *("", "a", "A", "ab", " a b ", "a%", "a_b", "it's", 'x"y', "é", "Z", "\\", ":x", "?"),
        *("twelve bytes", "twelve bytes!", "twelve bytes, and many more", "'); DROP TABLE t; --"),
    ],
    "time": [
        *(START + dt.timedelta(hours=h) for h in (0, 1, 2, 24, 26, 48, 1500)),
        dt.datetime(1969, 12, 31, 23, 59, 59, 500_000),
    ],
}
EXACT = tuple(VALUES)
NUMBERS = ("int", "float")


@dataclass
class Formula:
    symbol: Any
    kind: str
    values: Callable[[list[dict]], list]


def present(values):
    return [value for value in values if value is not None]


def strict(function):
    return lambda *values: None if None in values else function(*values)


def of_some(function, least=1):
    return lambda values: function(present(values)) if len(present(values)) >= least else None


def kleene(decides):
    return lambda a, b: decides if decides in (a, b) else None if None in (a, b) else not decides


def nonzero(function):
    return strict(lambda a, b: function(a, b) if b else None)


def floor_to(time, hours):
    step = dt.timedelta(hours=hours)
    return time - (time - dt.datetime(1970, 1, 1)) % step


def row_functions(random, kind):
    """Each: the kinds of its arguments, how it is written, and what it does to one row."""
    any_kind, number = random.choice(EXACT), random.choice(NUMBERS)
    a, b = (random.choice(VALUES[any_kind]) for _ in range(2))
    text, own = random.choice(VALUES["text"]), random.choice(VALUES.get(kind, [0]))
    first, end = random.choice([None, -20, -2, 0, 1]), random.choice([None, -1, 0, 2, 20])
    hours = random.choice([1, 7, 24])

    def same(op, *kinds):
        return kinds, op, strict(op)

    found = {
        "bool": [
            same(
                random.choice(
                    [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
                ),
                any_kind,
                any_kind,
            ),
            same(operator.lt, "int", "float"),
            same(lambda x: x >= a, any_kind),
            same(operator.xor, "bool", "bool"),
            (("bool", "bool"), operator.and_, kleene(False)),
            (("bool", "bool"), operator.or_, kleene(True)),
            (("bool",), operator.invert, strict(operator.not_)),
            ((any_kind,), lambda x: x.isna(), lambda x: x is None),
            ((any_kind,), lambda x: x.notna(), lambda x: x is not None),
            ((any_kind,), lambda x: x.isin([a, b, None]), strict(lambda x: x in (a, b))),
            ((any_kind,), lambda x: tm.between(x, a, b), strict(lambda x: a <= x <= b)),
            ((number,), lambda x: x.astype(bool), strict(bool)),
            (("text",), lambda x: x.str.contains(text, regex=False), strict(lambda x: text in x)),
            (
                ("text",),
                lambda x: x.str.contains("^[aA].+|!$"),
                strict(lambda x: bool(re.search("^[aA].+|!$", x))),
            ),
            (("text",), lambda x: x.str.startswith(text), strict(lambda x: x.startswith(text))),
            (("text",), lambda x: x.str.endswith(text), strict(lambda x: x.endswith(text))),
        ],
        "int": [
            (("text",), lambda x: x.str.len(), strict(len)),
            ((random.choice(["float", "bool"]),), lambda x: x.astype(int), strict(int)),
            same(lambda x: x * 2, "int"),
            (("bool", "int"), operator.add, strict(operator.add)),
            *(
                (("time",), lambda x, p=p: getattr(x.dt, p), strict(operator.attrgetter(p)))
                for p in random.sample(["year", "month", "day", "hour", "minute", "second"], 2)
            ),
            (("time",), lambda x: x.dt.dayofweek, strict(dt.datetime.weekday)),
            (
                ("time",),
                lambda x: x.dt.dayofyear + x.dt.quarter,
                strict(lambda x: x.timetuple().tm_yday + (x.month + 2) // 3),
            ),
            (("time", "time"), lambda x, y: (x - y).dt.days, strict(lambda x, y: (x - y).days)),
        ],
        "float": [
            (("int",), lambda x: x.astype(float), strict(float)),
            same(lambda x: 1.5 - x / 4, number),
            (("float",), lambda x: x.round(), strict(lambda x: float(round(x)))),
            (("float",), np.floor, strict(lambda x: float(math.floor(x)))),
            (
                ("time",),
                lambda x: (x - START).dt.total_seconds(),
                strict(lambda x: (x - START).total_seconds()),
            ),
        ],
        "text": [
            same(operator.add, "text", "text"),
            (("text",), lambda x: x.str.lower(), strict(str.lower)),
            (("text",), lambda x: x.str.upper(), strict(str.upper)),
            (("text",), lambda x: x.str.strip(), strict(str.strip)),
            (("text",), lambda x: x.str.lstrip("a t"), strict(lambda x: x.lstrip("a t"))),
            (("text",), lambda x: x.str.rstrip("b%!"), strict(lambda x: x.rstrip("b%!"))),
            (("text",), lambda x: x.str.replace("a", text), strict(lambda x: x.replace("a", text))),
            (("text",), lambda x: x.str[first:end], strict(lambda x: x[first:end])),
            ((random.choice(["int", "bool"]),), lambda x: x.astype(str), strict(str)),
        ],
        "time": [
            same(lambda x: x + dt.timedelta(hours=hours), "time"),
            same(lambda x: x - dt.timedelta(hours=hours), "time"),
            (("time",), lambda x: x.dt.floor(f"{hours}h"), strict(lambda x: floor_to(x, hours))),
            (
                ("time",),
                lambda x: x.dt.date.astype("datetime64[us]"),
                strict(lambda x: floor_to(x, 24)),
            ),
        ],
        "rounded": [
            ((number, "int"), operator.truediv, nonzero(operator.truediv)),
            ((number,), np.log, strict(lambda x: math.log(x) if x > 0 else None)),
            ((number,), np.log1p, strict(lambda x: math.log1p(x) if x > -1 else None)),
            ((number,), np.sqrt, strict(lambda x: math.sqrt(x) if x >= 0 else None)),
            (
                (number,),
                lambda x: np.exp(x.clip(-9, 9)),
                strict(lambda x: math.exp(min(max(x, -9), 9))),
            ),
            ((number,), lambda x: x**-0.5, strict(lambda x: x**-0.5 if x > 0 else None)),
            (("float",), lambda x: (x / 8).round(2), strict(lambda x: round(x / 8 * 100) / 100)),
            same(lambda x: x**2, number),
            same(lambda x, y: x * 3 + abs(y), "rounded", number),
        ],
    }[kind]
    if kind in NUMBERS:
        found += [same(op, kind, kind) for op in (operator.add, operator.sub)]
        found += [same(op, kind) for op in (operator.neg, abs)]
        found += [((kind, kind), op, nonzero(op)) for op in (operator.floordiv, operator.mod)]
        found += [((kind,), lambda x: x.clip(upper=own), strict(lambda x: min(x, own)))]
    if kind in EXACT:
        found += [
            (("bool", kind, kind), tm.if_else, lambda c, x, y: x if c else y),
            (
                ("bool", kind, "bool"),
                lambda c, x, d: tm.case_when(_, {c: x, ~d: own}),
                lambda c, x, d: x if c else own if d is False else None,
            ),
            ((kind, kind), tm.coalesce, lambda x, y: y if x is None else x),
            ((kind,), lambda x: x.fillna(own), lambda x: own if x is None else x),
            ((kind,), lambda x: tm.na_if(x, own), lambda x: None if x == own else x),
        ]
    return found


def aggregates(random, kind):
    """Each: the kind of its argument, how it is written, and what it makes of a list."""
    any_kind, number = random.choice(EXACT), random.choice(NUMBERS)
    q, k = random.choice([0, 0.25, 0.9, 1]), random.choice([-3, -2, 1, 2])
    found = {
        "int": [
            (any_kind, lambda x: x.count(), lambda xs: len(present(xs))),
            (any_kind, tm.n_distinct, lambda xs: len(set(present(xs)))),
            (any_kind, lambda x: tm.n(_), len),
            ("bool", lambda x: x.sum(), lambda xs: sum(present(xs))),
        ],
        "bool": [
            ("bool", lambda x: x.any(), of_some(any)),
            ("bool", lambda x: x.all(), of_some(all)),
        ],
        "float": [(number, lambda x: x.median(), of_some(lambda xs: float(statistics.median(xs))))],
        "rounded": [
            (random.choice([number, "bool"]), lambda x: x.mean(), of_some(statistics.fmean)),
            (number, lambda x: x.var(), of_some(statistics.variance, 2)),
            (number, lambda x: x.std(), of_some(statistics.stdev, 2)),
            (number, lambda x: x.quantile(q), of_some(lambda xs: np.quantile(xs, q))),
        ],
    }.get(kind, [])
    if kind in NUMBERS:
        found += [(kind, lambda x: x.sum(), lambda xs: sum(present(xs)))]
    if kind in EXACT:
        found += [
            (kind, lambda x: x.min(), of_some(min)),
            (kind, lambda x: x.max(), of_some(max)),
            (kind, tm.first, lambda xs: xs[0] if xs else None),
            (kind, tm.last, lambda xs: xs[-1] if xs else None),
            (kind, lambda x: tm.nth(x, k), lambda xs: xs[k] if -len(xs) <= k < len(xs) else None),
        ]
    return found


def running(function):
    return lambda xs, i: None if xs[i] is None else function(present(xs[: i + 1]))


def ranked(function):
    """Of how many values are below, how many are at most as high, and how many there are."""

    def rank(xs, i):
        if xs[i] is None:
            return None
        values = present(xs)
        return function(
            sum(x < xs[i] for x in values), sum(x <= xs[i] for x in values), len(values)
        )

    return rank


def place_of(xs, i):
    return ranked(lambda below, *_: below + xs[: i + 1].count(xs[i]))(xs, i)


def ntile(xs, i, buckets):
    count = len(present(xs))
    tiles = [b + 1 for b in range(buckets) for _ in range(count // buckets + (b < count % buckets))]
    return None if xs[i] is None else tiles[place_of(xs, i) - 1]


def order_functions(random, kind):
    """Each: the kind of its argument, how it is written, and its value for place i of a list."""
    any_kind, number = random.choice(EXACT), random.choice(NUMBERS)
    k, size, least = random.choice([1, 1, 2]), random.choice([2, 3]), random.choice([0, 1, 2])
    own = random.choice(VALUES.get(kind, [0]))

    def rolling(function):
        def value(xs, i):
            window = xs[max(i + 1 - size, 0) : i + 1]
            return function(window) if len(present(window)) >= least else None

        return value

    found = {
        "int": [
            (any_kind, lambda x: tm.row_number(_), lambda xs, i: i + 1),
            (any_kind, tm.row_number, place_of),
            (any_kind, tm.min_rank, ranked(lambda below, *_: below + 1)),
            (
                any_kind,
                lambda x: tm.min_rank(tm.desc(x)),
                ranked(lambda _, upto, count: count - upto + 1),
            ),
            (
                any_kind,
                tm.dense_rank,
                lambda xs, i: (
                    None if xs[i] is None else len({x for x in present(xs) if x <= xs[i]})
                ),
            ),
            (any_kind, lambda x: tm.ntile(x, size), lambda xs, i: ntile(xs, i, size)),
            (
                any_kind,
                lambda x: x.rolling(size, 0).count(),
                lambda xs, i: len(present(xs[max(i + 1 - size, 0) : i + 1])),
            ),
        ],
        "bool": [("bool", tm.cumany, running(any)), ("bool", tm.cumall, running(all))],
        "float": [
            (any_kind, lambda x: x.rank(), ranked(lambda below, upto, _: (below + 1 + upto) / 2))
        ],
        "rounded": [
            (number, tm.cummean, running(statistics.fmean)),
            (
                any_kind,
                tm.percent_rank,
                ranked(lambda below, _, count: below / (count - 1) if count > 1 else None),
            ),
            (any_kind, tm.cume_dist, ranked(lambda _, upto, count: upto / count)),
            (number, lambda x: x.rolling(size, least).mean(), rolling(of_some(statistics.fmean))),
            (
                number,
                lambda x: x.expanding().mean(),
                lambda xs, i: of_some(statistics.fmean)(xs[: i + 1]),
            ),
        ],
    }.get(kind, [])
    if kind in NUMBERS:
        found += [
            (kind, lambda x: x.cumsum(), running(sum)),
            (
                kind,
                lambda x: x.diff(),
                lambda xs, i: strict(operator.sub)(xs[i], xs[i - 1]) if i else None,
            ),
            (kind, lambda x: x.rolling(size, least).sum(), rolling(lambda xs: sum(present(xs)))),
        ]
    if kind in (*NUMBERS, "time"):
        found += [
            (kind, lambda x: x.cummin(), running(min)),
            (kind, lambda x: x.cummax(), running(max)),
            (kind, lambda x: x.rolling(size, least).max(), rolling(of_some(max))),
        ]
    if kind in EXACT:
        found += [
            (kind, lambda x: tm.lag(x, k), lambda xs, i: xs[i - k] if i >= k else None),
            (
                kind,
                lambda x: tm.lead(x, k, own),
                lambda xs, i: xs[i + k] if i + k < len(xs) else own,
            ),
            (kind, lambda x: x.ffill(), lambda xs, i: [None, *present(xs[: i + 1])][-1]),
        ]
    return found


class Formulas:
    """Draws formulas over columns, which are names with their kinds."""

    def __init__(self, random, columns):
        self.random = random
        self.columns = columns

    def column(self, kind):
        if names := [name for name, own in self.columns.items() if own == kind]:
            name = self.random.choice(names)
            return Formula(_[name], kind, lambda rows: [row[name] for row in rows])
        value = self.random.choice(VALUES.get(kind, [0.1]))
        return Formula(
            tm.if_else(tm.n(_) >= 0, value, None), kind, lambda rows: [value] * len(rows)
        )

    def by_row(self, kind, draw_argument):
        kinds, write, compute = self.random.choice(row_functions(self.random, kind))
        args = [draw_argument(each) for each in kinds]
        return Formula(
            write(*(arg.symbol for arg in args)),
            kind,
            lambda rows: [*map(compute, *(arg.values(rows) for arg in args))],
        )

    def summary(self, kind, depth):
        """It has one value for a group."""
        if depth > 0 and self.random.random() < 0.3:
            return self.by_row(kind, lambda each: self.summary(each, depth - 1))
        own, write, compute = self.random.choice(aggregates(self.random, kind))
        arg = self.any(own, depth - 1)
        return Formula(write(arg.symbol), kind, lambda rows: [compute(arg.values(rows))])

    def along_rows(self, kind, depth):
        own, write, compute = self.random.choice(order_functions(self.random, kind))
        arg = self.any(own, depth - 1)

        def values(rows):
            xs = arg.values(rows)
            return [compute(xs, i) for i in range(len(xs))]

        return Formula(write(arg.symbol), kind, values)

    def time_window(self, kind, depth):
        arg, time = self.any(kind, depth - 1), self.any("time", depth - 1)
        hours, closed = (
            self.random.choice([1, 2, 24]),
            self.random.choice(["right", "left", "both", "neither"]),
        )
        name, compute = self.random.choice([("sum", sum), ("min", min)])
        near = operator.le if closed in ("right", "both") else operator.lt
        far = operator.le if closed in ("left", "both") else operator.lt

        def within(then, now):
            return (
                None not in (then, now)
                and near(then, now)
                and far(now - then, dt.timedelta(hours=hours))
            )

        def values(rows):
            pairs = list(zip(time.values(rows), arg.values(rows), strict=True))
            return [
                of_some(compute)([x for then, x in pairs if within(then, now)]) for now, _ in pairs
            ]

        window = arg.symbol.rolling(f"{hours}h", on=time.symbol, closed=closed)
        return Formula(getattr(window, name)(), kind, values)

    def any(self, kind, depth):
        draw = self.random.random()
        if depth <= 0 or draw < 0.1:
            return self.column(kind)
        if draw < 0.6:
            return self.by_row(kind, lambda each: self.any(each, depth - 1))
        if draw < 0.75:
            one = self.summary(kind, depth - 1)
            return Formula(one.symbol, kind, lambda rows: one.values(rows) * len(rows))
        return (self.time_window if draw < 0.82 and kind in NUMBERS else self.along_rows)(
            kind, depth
        )
