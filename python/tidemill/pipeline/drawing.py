"""A pipeline's graph as text, DOT or SVG."""

import html
import json
from collections.abc import Mapping
from typing import Any

from tidemill.pipeline.graph import Kind
from tidemill.pipeline.modules import Input, Output

_FILLS = {"input": "#dcebf7", "module": "#ffffff", "ephemeral": "#ffffff", "output": "#dff0dc"}
_HEIGHT, _ROW, _GAP, _LETTER, _MARGIN = 30, 46, 60, 8, 10


def _role(kind: Kind) -> str:
    if issubclass(kind, Input | Output):
        return "input" if issubclass(kind, Input) else "output"
    return "ephemeral" if getattr(kind, "ephemeral", False) else "module"


class Drawing:
    def __init__(self, edges: Mapping[Kind, list[Kind]]) -> None:
        #: Each after those that it requires.
        self.modules: list[dict[str, Any]] = [
            {
                "name": kind.__name__,
                "kind": _role(kind),
                "connection": kind.connection,
                "requires": [each.__name__ for each in required],
            }
            for kind, required in edges.items()
        ]

    def __repr__(self) -> str:
        width = max(len(module["name"]) for module in self.modules)
        lines = []
        for module in self.modules:
            source = f"<- {', '.join(module['requires'])}" if module["requires"] else ""
            through = f"[{module['connection']}]" if module["connection"] else ""
            rest = " ".join(filter(None, [source, through]))
            lines.append(f"{module['kind']:9}  {module['name']:{width}}  {rest}".rstrip())
        return "\n".join(lines)

    def dot(self) -> str:
        lines = ["digraph {", "  rankdir=LR", '  node [shape=box, style="rounded,filled"]']
        for module in self.modules:
            name = json.dumps(module["name"], ensure_ascii=False)
            lines.append(f'  {name} [fillcolor="{_FILLS[module["kind"]]}"]')
            lines += [
                f"  {json.dumps(k, ensure_ascii=False)} -> {name}" for k in module["requires"]
            ]
        return "\n".join([*lines, "}\n"])

    def _lay_out(self) -> tuple[dict[Any, tuple[int, int]], list[list[Any]]]:
        """Each box's column and row, and each edge's boxes. A long edge passes empty ones."""
        depths: dict[str, int] = {}
        for module in self.modules:
            depths[module["name"]] = max((depths[k] + 1 for k in module["requires"]), default=0)
        columns: list[dict[Any, list[Any]]] = [{} for _ in range(max(depths.values()) + 1)]
        edges = []
        for module in self.modules:
            name = module["name"]
            columns[depths[name]][name] = []
            for source in module["requires"]:
                between = [(source, at) for at in range(depths[source] + 1, depths[name])]
                edges.append(path := [source, *between, name])
                for step, box in enumerate(path[1:]):
                    columns[depths[source] + step + 1].setdefault(box, []).append(path[step])
        places: dict[Any, tuple[int, int]] = {}
        for number, column in enumerate(columns):
            pull = {k: sum(places[s][1] for s in v) / max(len(v), 1) for k, v in column.items()}
            places |= {k: (number, row) for row, k in enumerate(sorted(pull, key=pull.__getitem__))}
        return places, edges

    def svg(self) -> str:
        places, edges = self._lay_out()
        width = _LETTER * max(len(module["name"]) for module in self.modules) + 24
        at = {k: (_MARGIN + c * (width + _GAP), _MARGIN + r * _ROW) for k, (c, r) in places.items()}
        parts = []
        for edge in edges:
            points = [(at[box][0], at[box][1] + _HEIGHT // 2) for box in edge]
            path, y = f"M{points[0][0]},{points[0][1]}", points[0][1]
            for x, next_y in points[1:]:
                path += f"H{x - _GAP}C{x - _GAP // 2},{y} {x - _GAP // 2},{next_y} {x - 6},{next_y}"
                y = next_y
            parts.append(f'<path d="{path}" fill="none" stroke="#667"/>')
            parts.append(f'<path d="M{points[-1][0]},{y}l-8,-4v8z" fill="#667"/>')
        for module in self.modules:
            x, y = at[module["name"]]
            dashes = "4 3" if module["kind"] == "ephemeral" else "none"
            parts.append(
                f'<rect x="{x}" y="{y}" width="{width}" height="{_HEIGHT}" rx="6" stroke="#445" '
                f'fill="{_FILLS[module["kind"]]}" stroke-dasharray="{dashes}"/>'
                f'<text x="{x + width // 2}" y="{y + 20}">{html.escape(module["name"])}</text>'
            )
        right = max(x for x, _ in at.values()) + width + _MARGIN
        bottom = max(y for _, y in at.values()) + _HEIGHT + _MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom}" '
            f'viewBox="0 0 {right} {bottom}" font-family="monospace" font-size="13" '
            f'text-anchor="middle">\n' + "\n".join(parts) + "\n</svg>\n"
        )

    _repr_svg_ = svg
