"""Turns keyword arguments into the engine's options."""

import os
from collections.abc import Iterable
from typing import TypeAlias, TypeVar

from tidemill._engine import native
from tidemill.data import Path, path_text

# A list of names, or "a,b" as on the command line.
Columns: TypeAlias = str | Iterable[str | int]
# A schema file's path, or its lines.
SchemaLines: TypeAlias = Path | Iterable[str]

Options = TypeVar("Options", bound=native.DataOptions)


def _converted(name: str, value: object) -> object:
    if name in ("out", "from_") and isinstance(value, str | os.PathLike):
        return path_text(value)
    # pandas numbers the columns of a file without a header.
    numbered = name in ("label", "weight", "by", "group", "version")
    return str(value) if numbered and type(value) is int else value


def filled(options: Options, **values: object) -> Options:
    for name, value in values.items():
        if value is None:
            continue
        try:
            setattr(options, name, _converted(name, value))
        except TypeError:
            raise TypeError(f"{name} cannot be {value!r}") from None
    return options


def column_list(columns: Columns) -> list[str]:
    if isinstance(columns, str):
        return [name for name in columns.split(",") if name]
    return [str(name) for name in columns]


def schema_text(schema: SchemaLines | None) -> native.SchemaText | None:
    if schema is None:
        return None
    if isinstance(schema, str | os.PathLike):
        return native.SchemaText(path=path_text(schema))
    return native.SchemaText(lines=list(schema))
