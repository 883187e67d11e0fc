"""The verbs on two tables. When piped, the left one is left out or given as `_`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from tidemill._engine import Error
from tidemill.siu.dispatchers import Pipe
from tidemill.tables.accessors import microseconds
from tidemill.tables.frame import AsOf, Frame, Pairing, Table
from tidemill.tables.selection import column_name
from tidemill.tables.values import Value
from tidemill.tables.verbs import frame_of, mutated, verb, with_names

Pairs = list[tuple[str, str]]


def _two_table_verb(function: Callable[..., Any]) -> Any:
    dispatching = verb(function)

    @functools.wraps(dispatching)
    def join(*args: Any, **kwargs: Any) -> Any:
        has_both = "right" in kwargs or (len(args) > 1 and isinstance(args[1], Table))
        if args and isinstance(args[0], Table) and not has_both:
            return Pipe(lambda left: dispatching(left, *args, **kwargs))
        return dispatching(*args, **kwargs)

    return join


def _pairs(on: Any, left: Frame, right: Frame) -> Pairs:
    given = (
        on.items()
        if isinstance(on, Mapping)
        else ((n, n) for n in (on if isinstance(on, list | tuple) else [on]))
    )
    return [(column_name(a, left.names), column_name(b, right.names)) for a, b in given]


def _joined(left: Frame, right: Frame, keys: Pairs, how: str | AsOf) -> Any:
    if how in ("semi", "anti"):
        return left.join(right, Pairing(keys, {}), how).result()
    shared = [a for a, b in keys if a == b]
    others = [name for name in right.names if name not in shared]
    if isinstance(how, AsOf):
        # The left rows are the subject, and keep their names.
        renamed = {name: name for name in left.names}
    else:
        renamed = {name: f"{name}_x" if name in others else name for name in left.names}
    added = {f"{name}_y" if name in left.names else name: name for name in others}
    for name in added.keys() & renamed.values() if len(added) == len(others) else others:
        raise Error(f"the join would have two columns named {name!r}; rename one first")
    if any(old != new for old, new in renamed.items()):
        left = with_names(left, renamed)
    keys = [(renamed[a], b) for a, b in keys]
    if how not in ("right", "full"):
        return left.join(right, Pairing(keys, added), how).result()
    # A row from the right table alone has its keys there.
    spare = {f"\x1f{name}": name for name in shared}
    joined = left.join(right, Pairing(keys, added | spare), how).regroup(())
    both = {
        name: Value({"column": name}).fillna(Value({"column": own})) for own, name in spare.items()
    }
    kept = {name: name for name in [*left.names, *added]}
    return with_names(mutated(joined, f"{how}_join", both), kept).regroup(left.groups).result()


def _join(how: str) -> Any:
    def join(left: Any, /, right: Any, on: Any = None, *, by: Any = None) -> Any:
        """`on` is a name, a list, or {left name: right name}; by default the shared names."""
        left, right = frame_of(left), frame_of(right)
        if on is None:
            on = [name for name in left.names if name in right.names] if by is None else by
        if not (keys := _pairs(on, left, right)):
            raise Error(f"{how}_join finds no column in both tables; name the keys with on")
        return _joined(left, right, keys, how)

    join.__name__ = join.__qualname__ = f"{how}_join"
    return _two_table_verb(join)


inner_join, left_join, right_join = map(_join, ("inner", "left", "right"))
full_join, semi_join, anti_join = map(_join, ("full", "semi", "anti"))


@_two_table_verb
def asof_join(
    left: Any,
    /,
    right: Any,
    on: Any,
    by: Any = None,
    *,
    tolerance: Any = None,
    strict: bool = False,
) -> Any:
    """Adds to each left row the latest right row with its `by` whose `on` is no later.

    With `strict` that row must be earlier, and with a `tolerance` no more than that much.
    """
    left, right = frame_of(left), frame_of(right)
    times = _pairs(on, left, right)
    if len(times) != 1:
        raise Error("asof_join takes one column of times as on; the other keys go in by")
    if left.groups and by is None:
        raise Error("asof_join does not go by the table's groups; name them in by, or ungroup it")
    is_duration = not isinstance(tolerance, int | None)
    limit = microseconds(tolerance) if is_duration else tolerance
    return _joined(
        left,
        right,
        _pairs(() if by is None else by, left, right),
        AsOf(times[0], strict, limit, is_duration),
    )
