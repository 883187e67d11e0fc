"""The engine's expressions, in the form of its JSON."""

import datetime
import decimal
import math
import numbers
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from tidemill._engine import Error

Tree: TypeAlias = dict[str, Any]

MICROSECOND = datetime.timedelta(microseconds=1)
EPOCH = datetime.datetime(1970, 1, 1)


def constant(value: Any) -> Tree:
    if value is None or type(value) in (bool, str):
        return {"value": value}
    if type(value) is int:
        if not -(2**63) <= value < 2**63:
            raise Error(f"{value} is past 64 bits")
        return {"value": value}
    if type(value) is float:
        return {"value": value} if math.isfinite(value) else {"value": str(value), "type": "float"}
    if "pandas" in sys.modules and sys.modules["pandas"].isna(value) is True:
        return {"value": None}
    if isinstance(value, datetime.datetime):
        if value.tzinfo is None:
            return {"value": (value - EPOCH) // MICROSECOND, "type": "timestamp"}
        since = value - EPOCH.replace(tzinfo=datetime.UTC)
        return {"value": since // MICROSECOND, "type": "zoned_timestamp"}
    if isinstance(value, datetime.date):
        return {"value": (value - EPOCH.date()).days, "type": "date"}
    if isinstance(value, datetime.timedelta):
        return {"value": value // MICROSECOND, "type": "duration"}
    if type(value).__module__ == "numpy" and value.ndim == 0:
        timed = value.dtype.kind in "mM"
        return constant((value.astype(f"{value.dtype.kind}8[us]") if timed else value).item())
    if isinstance(value, numbers.Real | decimal.Decimal):
        return constant(int(value) if isinstance(value, numbers.Integral) else float(value))
    if isinstance(value, str):
        return {"value": str.__str__(value)}
    raise Error(f"a {type(value).__name__} cannot be a value in an expression")


def nodes(tree: Tree) -> Iterator[Tree]:
    """Each different one once. A function built from others repeats its arguments."""
    waiting, seen = [tree], set()
    while waiting:
        yield (node := waiting.pop())
        for arg in node.get("args", ()):
            if id(arg) not in seen:
                seen.add(id(arg))
                waiting.append(arg)


def columns_in(tree: Tree) -> set[str]:
    return {node["column"] for node in nodes(tree) if "column" in node}


def rewritten(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """From the leaves up."""
    if "args" in tree:
        tree = tree | {"args": [rewritten(arg, change) for arg in tree["args"]]}
    return change(tree)
