"""Line charts as SVG."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tidemill.report.markup import Markup, tag

_WIDTH, _HEIGHT = 340, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 14, 10, 40
_MOST_DOTS = 60


class Point(NamedTuple):
    x: float
    y: float
    #: Shown on hover.
    note: str


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]

    @classmethod
    def of_numbers(cls, title: str, values: Sequence[float]) -> "Axis":
        low, high = min(values), max(values)
        span = max(high - low, abs(high) / 100) or 1
        power = 10 ** math.floor(math.log10(span / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 5)
        first = math.floor(low / step + 1e-9)
        steps = range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)
        return cls(
            title, first * step, steps[-1] * step, {n * step: _short(n * step) for n in steps}
        )

    @classmethod
    def of_names(cls, title: str, names: Sequence[str]) -> "Axis":
        room = max(2, 36 // (max(map(len, names)) + 3))
        stride = max(1, math.ceil((len(names) - 1) / max(room - 1, 1)))
        margin = max(len(names) * 0.1, 0.5)
        ticks = {float(at): names[at] for at in range(len(names) - 1, -1, -stride)}
        return cls(title, -margin, len(names) - 1 + margin, ticks)

    def scale(self, start: float, end: float) -> Callable[[float], float]:
        return lambda value: round(
            start + (value - self.low) / (self.high - self.low) * (end - start), 1
        )


def _short(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:.4g}{unit}"
    return f"{number:.4g}"


def chart(
    title: str,
    across: Axis,
    up: Axis,
    lines: Mapping[str, Sequence[Point]],
    guide: tuple[float, float, float, float] | None = None,
) -> Markup:
    """`guide` is the x and y of both ends of a dashed line."""
    x, y = across.scale(_LEFT, _WIDTH - _RIGHT), up.scale(_HEIGHT - _BOTTOM, _TOP)
    parts = []
    for value, text in up.ticks.items():
        parts.append(tag("path", d=f"M{_LEFT},{y(value)}H{_WIDTH - _RIGHT}", class_="grid"))
        parts.append(tag("text", text, x=_LEFT - 6, y=y(value) + 4, text_anchor="end"))
    for value, text in across.ticks.items():
        parts.append(tag("text", text, x=x(value), y=_HEIGHT - _BOTTOM + 16, text_anchor="middle"))
    middle = (_LEFT + _WIDTH - _RIGHT) / 2
    parts.append(tag("text", across.title, x=middle, y=_HEIGHT - 4, text_anchor="middle"))
    turned = f"translate(10,{(_HEIGHT - _BOTTOM + _TOP) / 2})rotate(-90)"
    parts.append(tag("text", up.title, transform=turned, text_anchor="middle"))
    if guide:
        path = f"M{x(guide[0])},{y(guide[1])}L{x(guide[2])},{y(guide[3])}"
        parts.append(tag("path", d=path, class_="guide"))
    legend = []
    for color, (name, points) in zip(itertools.cycle(("first", "second")), lines.items()):
        corners = " ".join(f"{x(point.x)},{y(point.y)}" for point in points)
        dots = [
            tag("circle", tag("title", point.note), cx=x(point.x), cy=y(point.y), r=3)
            for point in (points if len(points) <= _MOST_DOTS else ())
        ]
        parts.append(tag("g", tag("polyline", points=corners), *dots, class_=color))
        legend.append(tag("span", name, class_=f"key {color}") if name else None)
    picture = tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    return tag("figure", tag("figcaption", title, *legend), picture)
