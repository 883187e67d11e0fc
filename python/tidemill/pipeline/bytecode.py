"""What a function's code does and which names it uses, whatever its comments and layout."""

import bisect
import dis
import functools
import importlib.util
import types
from collections.abc import Iterator
from dataclasses import dataclass

_IDLE = {"NOP", "EXTENDED_ARG", "RESUME", "NOT_TAKEN"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_LOOK_UPS = ("LOAD_ATTR", "LOAD_METHOD")
_NOTES = ("__doc__", "__firstlineno__")


@dataclass(frozen=True)
class Code:
    #: Its instructions, with those of the functions inside it.
    text: str
    global_names: tuple[str, ...]
    #: Whatever it may look up in a module or a class.
    names: frozenset[str]
    #: Those whose values it passes on whole.
    bare_names: frozenset[str]
    texts: frozenset[str]
    #: Each as its level, its name, and the names that are taken from it.
    imports: tuple[tuple[int, str, tuple[str, ...]], ...]

    def imported(self, package: str | None) -> Iterator[str]:
        for level, name, taken in self.imports:
            if package or not level:
                whole = importlib.util.resolve_name("." * level + name, package)
                yield whole
                yield from (f"{whole}.{each}" for each in taken)


def _constant(value: object) -> str:
    # A set's order differs from one process to the next.
    return repr(sorted(map(_constant, value))) if isinstance(value, frozenset) else repr(value)


@functools.lru_cache(4096)
def read_code(code: types.CodeType) -> Code:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _IDLE]
    notes = {at for at, s in enumerate(steps) if s.opname == "STORE_NAME" and s.argval in _NOTES}
    steps = [step for at, step in enumerate(steps) if not {at, at + 1} & notes]
    offsets = [step.offset for step in steps]
    names = set(code.co_names)
    bare_names: set[str] = set()
    texts: set[str] = set()
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    lines = [repr((arguments, code.co_varnames, code.co_flags & 0xFFF))]
    global_names: list[str] = []
    imports: list[tuple[int, str, tuple[str, ...]]] = []
    for at, step in enumerate(steps):
        value = step.argval
        if step.opname == "LOAD_CONST":
            texts |= {value} if isinstance(value, str) else set()
        elif step.opname.startswith("LOAD_") and steps[at + 1].opname not in _LOOK_UPS:
            bare_names |= {*value} if isinstance(value, tuple) else {value}
        if step.opcode in _JUMPS:
            value = bisect.bisect_left(offsets, value)
        elif step.opname == "KW_NAMES":
            value = code.co_consts[step.arg or 0]
        elif isinstance(value, types.CodeType):
            inner = read_code(value)
            value = inner.text
            global_names += inner.global_names
            imports += inner.imports
            names |= inner.names
            bare_names |= inner.bare_names
            texts |= inner.texts
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_names.append(value)
        elif step.opname == "IMPORT_NAME":
            imports.append((steps[at - 2].argval, value, steps[at - 1].argval or ()))
        lines.append(f"{step.opname} {_constant(value)}")
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        places = [bisect.bisect_left(offsets, at) for at in (entry.start, entry.end, entry.target)]
        lines.append(repr(places))
    sets = frozenset(names), frozenset(bare_names), frozenset(texts)
    return Code("\n".join(lines), tuple(dict.fromkeys(global_names)), *sets, tuple(imports))
