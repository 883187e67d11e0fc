"""Pieces of SQL from templates. A template is always our own text; names and values are parts."""

import string
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.visitors import InternalTraversal

Element: TypeAlias = sa.ColumnElement[Any]


class Fragment(sa.ColumnElement[Any]):
    """`Fragment("ABS({0})", x)`. An integer part is written as it is."""

    inherit_cache = True
    _traverse_internals = (  # type: ignore[assignment]
        ("template", InternalTraversal.dp_string),
        ("parts", InternalTraversal.dp_clauseelement_tuple),
    )

    def __init__(self, template: str, *parts: Element | int) -> None:
        self.template = template
        self.parts = tuple(sa.literal_column(str(p)) if isinstance(p, int) else p for p in parts)
        uses = (at for _, at, _, _ in string.Formatter().parse(template) if at)
        self.weight = 1 + sum(weight_of(self.parts[int(at)]) for at in uses)


def weight_of(element: Element) -> int:
    """How many pieces it has once a database has written out each column that it uses."""
    return int(vars(element).get("weight", 1))


@compiles(Fragment)
def _compile(fragment: Fragment, compiler: Any, **options: Any) -> str:
    options.pop("add_to_result_map", None)
    options["within_columns_clause"] = False
    # A part is compiled at each of its uses, since bound values may go by position.
    return "".join(
        compiler.post_process_text(text)
        + (compiler.process(fragment.parts[int(at)], **options) if at else "")
        for text, at, _, _ in string.Formatter().parse(fragment.template)
    )


def listed(parts: list[Element], separator: str = ", ") -> Fragment:
    return Fragment(separator.join(f"{{{at}}}" for at in range(len(parts))), *parts)
