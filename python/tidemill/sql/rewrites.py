"""Aggregates that SQL lacks, or lacks over a window, in terms of those that it has."""

from collections.abc import Callable

from tidemill.tables.trees import Tree
from tidemill.tables.values import Value, op


def _only(condition: Value, x: Value) -> Value:
    return op("case", condition, x, None).max()


def _nth(x: Value, index: int, any_row: bool = False) -> Value:
    if any_row:
        return x.max()
    place = index + 1 if index >= 0 else op("size") + (index + 1)
    return _only(op("equal", op("row_number"), place), x)


def _quantile(x: Value, q: float) -> Value:
    x = x.astype(float)
    position = op("rank", x, ties="first", descending=False, any_order=True) - 1
    place = (x.count() - 1) * float(q)
    low, high = (_only(op("equal", position, op(way, place)), x) for way in ("floor", "ceil"))
    return op(
        "case", op("equal", low, high), low, low + (high - low) * (place - op("floor", place))
    )


def _var(x: Value) -> Value:
    # Equal values then give exactly 0, which the rounding of their mean would spoil.
    shifted = x.astype(float) - x.min()
    distance = shifted - shifted.mean()
    return op("case", x.count() > 1, (distance * distance).sum() / (x.count() - 1), None)


_REWRITES: dict[str, Callable[..., Value]] = {
    "nth": _nth,
    "quantile": _quantile,
    "var": _var,
    "count_distinct": lambda x: op("rank", x, ties="dense", descending=False).max().fillna(0),
}


def rewrite(names: tuple[str, ...], node: Tree) -> Tree:
    if node.get("op") not in names:
        return node
    return _REWRITES[node["op"]](Value(node["args"][0]), **node.get("options", {})).tree
