"""Ordered categoricals and Polars' enums. Where order matters, their codes stand in for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from tidemill._engine import Error
from tidemill.tables.trees import Tree, constant
from tidemill.tables.values import Value, missing, op

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal")


@dataclass(frozen=True)
class Ordered:
    #: Of the hidden column that has the codes.
    name: str
    codes: Any
    categories: Any

    @classmethod
    def of(cls, name: str, column: Any) -> Self | None:
        if type(getattr(column, "dtype", None)).__name__ == "Enum":
            return cls(f"\0{name}\0", column.to_physical(), column.dtype.categories.to_arrow())
        if not getattr(getattr(column, "type", None), "ordered", False):
            return None
        whole = pa.chunked_array(column).unify_dictionaries().combine_chunks()
        return cls(f"\0{name}\0", whole.indices, whole.dictionary)


def by_codes(ordered: Mapping[str, Ordered], tree: Tree) -> Tree:
    """For a key to sort by."""
    found = ordered.get(tree.get("column", ""))
    return {"column": found.name} if found else tree


def in_category_order(ordered: Mapping[str, Ordered], node: Tree) -> Tree:
    """Rewrites one node."""
    name, args = node.get("op"), node.get("args", ())
    found = next((ordered[arg["column"]] for arg in args if arg.get("column") in ordered), None)
    if found is None:
        return node
    if name in _COMPARISONS:
        return node | {"args": [_code_of(ordered, found, arg) for arg in args]}
    coded = node | {"args": [by_codes(ordered, arg) for arg in args]}
    if name not in ("min", "max"):
        return coded if name == "rank" else node
    cases = [
        (op("equal", Value(coded), code), category)
        for code, category in enumerate(found.categories.to_pylist())
    ]
    return op("case", *(part for case in cases for part in case), None).tree


def _code_of(ordered: Mapping[str, Ordered], found: Ordered, arg: Tree) -> Tree:
    other = ordered.get(arg.get("column", ""))
    categories = found.categories.to_pylist()
    if other and other.categories.to_pylist() == categories:
        return {"column": other.name}
    if "value" not in arg:
        raise Error(
            "an ordered category compares with one of its values, or with a column of the same "
            "categories; astype() gives the plain values"
        )
    if arg["value"] not in categories:
        raise missing("category", arg["value"], map(str, categories))
    return constant(categories.index(arg["value"]))
