"""HTML in which all that is not Markup is text."""

import html
from collections.abc import Iterable, Sequence


class Markup(str):
    pass


def _escaped(content: object) -> str:
    return content if isinstance(content, Markup) else html.escape(str(content))


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(_escaped(part) for part in parts if part is not None))


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An attribute's _ is a -, and one at its end is dropped."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>{joined(children)}</{name}>")


def table(
    head: Sequence[str], rows: Iterable[Sequence[object]], texts: Sequence[int] = (0,)
) -> Markup:
    """Columns other than `texts` are of numbers."""

    def row(cell: str, values: Sequence[object]) -> Markup:
        kinds = ("text" if at in texts else "number" for at in range(len(values)))
        return tag("tr", *(tag(cell, v, class_=k) for v, k in zip(values, kinds, strict=True)))

    body = tag("tbody", *(row("td", values) for values in rows))
    return tag("div", tag("table", tag("thead", row("th", head)), body), class_="scroll")
