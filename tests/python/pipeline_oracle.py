"""Random tables and pipelines, with the rows that the contract asks for."""

import datetime as dt
import math
import random as randomness

import pyarrow as pa
import tidemill as tm
from expression_oracle import EXACT, VALUES, Formulas
from tidemill import _

TYPES = {
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "text": pa.string(),
    "time": pa.timestamp("us"),
}
LEFT = {
    "id": "int",
    "k": "int",
    "Odd name": "int",
    "x": "float",
    "b": "bool",
    "s": "text",
    "t": "time",
}
RIGHT = {"rid": "int", "rk": "int", "ry": "float", "rs": "text", "rt": "time"}
NEW_NAMES = ["v", "V", "select", 'a "b"', "100%", "x:y", "é", "w"]


def make_rows(random, columns):
    def draw(kind):
        return None if random.random() < 0.2 else random.choice(chosen[kind])

    chosen = {
        kind: random.sample(values, random.randint(2, min(len(values), 6)))
        for kind, values in VALUES.items()
    }
    first, *rest = columns
    count = random.choice([0, 1, 5, 12, 12, 25])
    return [{first: at} | {name: draw(columns[name]) for name in rest} for at in range(count)]


def to_arrow(rows, columns):
    return pa.Table.from_pylist(
        rows, pa.schema({name: TYPES[kind] for name, kind in columns.items()})
    )


def sorted_by(items, keys):
    """`keys` has each key's values, and whether it descends."""
    places = list(range(len(items)))
    for values, descending in reversed(keys):
        known = [at for at in places if values[at] is not None]
        places = sorted(known, key=values.__getitem__, reverse=descending) + [
            at for at in places if values[at] is None
        ]
    return [items[at] for at in places]


class Pipeline:
    """`steps` take a table and the right one. `rows` and `columns` are what they must end in."""

    def __init__(self, seed):
        self.random = randomness.Random(seed)
        self.rows, self.right_rows = (make_rows(self.random, each) for each in (LEFT, RIGHT))
        self.left, self.right = to_arrow(self.rows, LEFT), to_arrow(self.right_rows, RIGHT)
        self.columns, self.groups, self.steps, self.text = dict(LEFT), [], [], []
        verbs = (
            [self.mutate] * 5 + [self.group_by] * 3 + [self.filter, self.summarize, self.arrange]
        )
        verbs += [
            self.distinct,
            self.count,
            self.head,
            self.select,
            self.join,
            self.join,
            self.asof_join,
        ]
        for _step in range(self.random.randint(1, 5)):
            self.random.choice(verbs)()

    def run(self, left, right):
        for step in self.steps:
            left = step(left, right)
        return left

    def check(self, table):
        story = "\n>> ".join(self.text)
        assert table.column_names == list(self.columns), story
        assert len(table) == len(self.rows), story
        for name, kind in self.columns.items():
            for got, row in zip(table[name].to_pylist(), self.rows, strict=True):
                got = None if got != got else got
                close = (
                    kind == "rounded"
                    and None not in (got, row[name])
                    and math.isclose(got, row[name], rel_tol=1e-9, abs_tol=1e-7)
                )
                assert close or got == row[name], f"{story}\n{name}: {table[name].to_pylist()}"

    def _step(self, verb, *args, **kwargs):
        shown = tm.siu.calls.map_leaves((args, kwargs), tm.siu.strip_symbolic)
        self.text.append(f"{verb.__name__}{shown}")
        joins = verb.__name__.endswith("join")
        self.steps.append(lambda left, right: left >> verb(*[right] * joins, *args, **kwargs))

    def _grouped(self, keys=None):
        keys = self.groups if keys is None else keys
        groups = {} if keys else {(): []}
        for row in self.rows:
            groups.setdefault(tuple(row[key] for key in keys), []).append(row)
        return groups

    def _values(self, formula):
        by_row = {}
        for rows in self._grouped().values():
            by_row.update(zip(map(id, rows), formula.values(rows), strict=True))
        return [by_row[id(row)] for row in self.rows]

    def _formula(self, kinds, depth=3):
        return Formulas(self.random, self.columns).any(self.random.choice(kinds), depth)

    def _keys(self):
        usable = [name for name, kind in self.columns.items() if kind in EXACT and name != "id"]
        return self.random.sample(usable, min(self.random.randint(1, 2), len(usable)))

    def _names(self, taken=()):
        return self.random.sample(
            [n for n in NEW_NAMES if n not in [*self.groups, *taken]], self.random.randint(1, 2)
        )

    def mutate(self):
        made = {}
        for name in self._names():
            formula = made[name] = self._formula([*EXACT, "int", "rounded"])
            self.rows = [
                row | {name: v} for row, v in zip(self.rows, self._values(formula), strict=True)
            ]
            self.columns[name] = formula.kind
        self._step(tm.mutate, **{name: formula.symbol for name, formula in made.items()})

    def filter(self):
        formulas = [self._formula(["bool"], 2) for _ in range(self.random.randint(1, 2))]
        flags = zip(*map(self._values, formulas), strict=True)
        self.rows = [row for row, kept in zip(self.rows, flags, strict=True) if all(kept)]
        self._step(tm.filter, *(formula.symbol for formula in formulas))

    def group_by(self):
        self.groups = self._keys()
        self._step(tm.group_by, *self.groups)

    def _summarize(self, keys, made, kinds):
        groups = self._grouped(keys)
        rows = [
            dict(zip(keys, key, strict=True)) | {name: make(rows) for name, make in made.items()}
            for key, rows in groups.items()
        ]
        self.rows = sorted_by(rows, [([row[key] for row in rows], False) for key in keys])
        self.columns, self.groups = {key: self.columns[key] for key in keys} | kinds, []

    def summarize(self):
        draw = Formulas(self.random, self.columns).summary
        made = (
            {
                name: draw(self.random.choice([*EXACT, "rounded"]), 2)
                for name in self._names(self.columns)
            }
            if len(set(NEW_NAMES) - set(self.columns)) > 1
            else {}
        )
        if made:
            self._step(tm.summarize, **{name: formula.symbol for name, formula in made.items()})
            values = {name: lambda rows, f=f: f.values(rows)[0] for name, f in made.items()}
            self._summarize(self.groups, values, {name: f.kind for name, f in made.items()})

    def count(self):
        keys = self._keys()
        name = f"n{len(self.steps)}"
        if self.random.random() < 0.5:
            self._step(tm.count, *keys, name=name)
            self._summarize([*dict.fromkeys(self.groups + keys)], {name: len}, {name: "int"})
            return
        self._step(tm.add_count, *keys, name=name)
        sizes = {
            id(row): len(rows)
            for rows in self._grouped(self.groups + keys).values()
            for row in rows
        }
        self.rows = [row | {name: sizes[id(row)]} for row in self.rows]
        self.columns[name] = "int"

    def arrange(self):
        keys = [
            (self._formula(EXACT, 1), self.random.random() < 0.5)
            for _ in range(self.random.randint(1, 2))
        ]
        self.rows = sorted_by(self.rows, [(self._values(key), down) for key, down in keys])
        self._step(tm.arrange, *(tm.desc(key.symbol) if down else key.symbol for key, down in keys))

    def distinct(self):
        if keys := self._keys():
            keep_all = self.random.random() < 0.5
            self._step(tm.distinct, *keys, _keep_all=keep_all)
            keys = [*dict.fromkeys(self.groups + keys)]
            self.rows = [rows[0] for rows in self._grouped(keys).values()]
            self.columns = self.columns if keep_all else {key: self.columns[key] for key in keys}

    def head(self):
        count = self.random.choice([0, 1, 3, 8])
        kept = {id(row) for rows in self._grouped().values() for row in rows[:count]}
        self.rows = [row for row in self.rows if id(row) in kept]
        self._step(tm.head, count)

    def select(self):
        name = self.random.choice(list(self.columns))
        if name not in self.groups and len(self.columns) > 1:
            del self.columns[name]
            self._step(tm.select, -_[name])

    def _join_keys(self):
        pairs = {a: b for a, b in {"k": "rk", "s": "rs", "x": "rk"}.items() if a in self.columns}
        usable = not any(name in self.columns for name in RIGHT)
        return (
            dict(
                self.random.sample(list(pairs.items()), min(self.random.randint(1, 2), len(pairs)))
            )
            if usable
            else {}
        )

    def _matches(self, row, on):
        return [
            other
            for other in self.right_rows
            if all(row[a] is not None and row[a] == other[b] for a, b in on.items())
        ]

    def join(self):
        if not (on := self._join_keys()):
            return
        how = self.random.choice(["inner", "left", "right", "full", "semi", "anti"])
        self._step(getattr(tm, f"{how}_join"), on=on)
        if how in ("semi", "anti"):
            self.rows = [
                row for row in self.rows if bool(self._matches(row, on)) == (how == "semi")
            ]
            return
        nothing = [dict.fromkeys(RIGHT)] if how in ("left", "full") else []
        rows = [row | other for row in self.rows for other in self._matches(row, on) or nothing]
        if how in ("right", "full"):
            met = {row["rid"] for row in rows}
            rows += [
                dict.fromkeys(self.columns) | other
                for other in self.right_rows
                if other["rid"] not in met
            ]
        self.rows, self.columns = rows, self.columns | RIGHT

    def asof_join(self):
        if not (by := self._join_keys()) or "t" not in self.columns:
            return
        by = by if self.random.random() < 0.6 else {}
        strict, tolerance = (
            self.random.random() < 0.5,
            self.random.choice([None, dt.timedelta(hours=2)]),
        )

        def latest(row):
            found = [
                other for other in self._matches(row, by) if None not in (row["t"], other["rt"])
            ]
            found = [o for o in found if o["rt"] < row["t"] or (o["rt"] == row["t"] and not strict)]
            found = [o for o in found if tolerance is None or row["t"] - o["rt"] <= tolerance]
            return max(found, key=lambda o: (o["rt"], o["rid"]), default=dict.fromkeys(RIGHT))

        self._step(tm.asof_join, on={"t": "rt"}, by=by, strict=strict, tolerance=tolerance)
        self.rows, self.columns = [row | latest(row) for row in self.rows], self.columns | RIGHT
