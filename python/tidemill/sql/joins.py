from collections.abc import Sequence

import pyarrow as pa
import sqlalchemy as sa

from tidemill._engine import Error
from tidemill.sql.dialect import DECIMAL
from tidemill.sql.fragments import Element, Fragment, listed
from tidemill.sql.layers import Layers, kind_of, typed
from tidemill.sql.translator import Translator, over, sort_term
from tidemill.tables.frame import AsOf, Pairing
from tidemill.tables.values import Value, op

_LEFT, _RIGHT = Value({"column": "left"}), Value({"column": "right"})
_EXACT = {DECIMAL, pa.int64()}


def _condition(left: Layers, right: Layers, names: Sequence[str], test: Value) -> Element:
    tree = typed(test.tree, {"left": left.types[names[0]], "right": right.types[names[1]]})
    columns = {"left": left.value(names[0]), "right": right.value(names[1])}
    if test.tree["op"] == "equal" and {left.types[names[0]], right.types[names[1]]} <= _EXACT:
        # As floats, long ids would match their neighbours.
        return Fragment("({0} = {1})", left.columns[names[0]], right.columns[names[1]])
    return Translator(left.dialect, columns.__getitem__, [], [])(tree)


def _add_next_time(right: Layers, pairing: Pairing, time: str) -> str:
    """A right row holds from its time to the next one's. Of equal times, only the last holds."""
    right.need(right.columns)
    column = right.columns[time]
    order = [sort_term(right.dialect, column, kind_of(right.types[time])), *right.sort_terms()]
    keys = [right.columns[name] for _, name in pairing.keys]
    return right.put(None, over(Fragment("LEAD({0})", column), keys, order), right.types[time])


def _asof_conditions(left: Layers, right: Layers, how: AsOf, next_time: str) -> list[Element]:
    kind = kind_of(left.types[how.times[0]])
    if kind not in ("int", "date", "timestamp", "zoned_timestamp"):
        raise Error(f"an as-of join goes by times, dates or integers, and not by {kind}")
    reached = _RIGHT < _LEFT if how.strict else _RIGHT <= _LEFT
    conditions = [
        _condition(left, right, how.times, reached),
        _condition(left, right, (how.times[0], next_time), _RIGHT.isna() | ~reached),
    ]
    if how.tolerance is not None:
        limit = Value(
            {"value": how.tolerance, "type": "duration" if how.tolerance_is_duration else "int"}
        )
        conditions.append(_condition(left, right, how.times, limit >= _LEFT - _RIGHT))
    return conditions


def join_layers(left: Layers, right: Layers, pairing: Pairing, how: str | AsOf) -> None:
    """Makes `left` the joined table."""
    next_time = _add_next_time(right, pairing, how.times[1]) if isinstance(how, AsOf) else ""
    if left.order and how in ("right", "full"):
        # Null for the right table's own rows, which so come last.
        left.order = [(left.put(None, Fragment("1"), pa.int64()), False), *left.order]
    compared = [*pairing.keys, *([how.times] if isinstance(how, AsOf) else [])]
    fence = left.dialect.FENCES_TIMES and any(
        pa.types.is_temporal(left.types[name]) for name, _ in compared
    )
    left.seal(fence=fence)
    right.seal(fence=fence)
    conditions = [
        _condition(left, right, pair, op("equal", _LEFT, _RIGHT)) for pair in pairing.keys
    ]
    if isinstance(how, AsOf):
        conditions += _asof_conditions(left, right, how, next_time)
    on = listed(conditions, " AND ")
    if how in ("semi", "anti"):
        found = sa.exists(sa.select(Fragment("1")).select_from(right.source).where(on))
        left.seal(left.select().where(found if how == "semi" else ~found))
        return
    first, second = (right, left) if how == "right" else (left, right)
    left.source = first.source.join(second.source, on, isouter=how != "inner", full=how == "full")
    for new, name in pairing.added.items():
        left.put(new, right.columns[name], right.types[name])
    for name, descending in right.order if left.order and not next_time else ():
        left.order = [
            *left.order,
            (left.put(None, right.columns[name], right.types[name]), descending),
        ]
    left.seal()
