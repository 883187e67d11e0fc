"""Named connections: their types, their attributes, and those that a run has opened."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

from tidemill._engine import Error
from tidemill.pipeline.config import Config, is_secret, without_secrets
from tidemill.pipeline.failures import explained
from tidemill.tables.values import missing

TYPES: dict[str, type[Connection]] = {}


class Connection:
    """Subclass it to add a `type`. Each attribute becomes one of the object's: text, or None."""

    type: ClassVar[str]
    attributes: ClassVar[Sequence[str]] = ()
    optional: ClassVar[Sequence[str]] = ()
    #: Those that are never shown, and change no result. A password or a token always is one.
    secrets: ClassVar[Sequence[str]] = ()
    #: Those that may name another connection, and then have its URL.
    references: ClassVar[Sequence[str]] = ()

    name: str
    _values: Mapping[str, str]
    _folders: Mapping[str, str]
    _home: str

    def __init_subclass__(cls) -> None:
        if "type" in vars(cls):
            TYPES[cls.type] = cls

    def open(self) -> Any:
        """What a module gets from `connect()`."""
        return self

    def close(self, opened: Any) -> None:
        """At the end of a run, also of one that failed."""

    def test(self, opened: Any) -> None:
        """Raises if the other end cannot be used."""

    def located(self, attribute: str) -> str | None:
        """An attribute that is a URL or a path, so that it holds from any folder."""
        value = self._values.get(attribute)
        if value is None or "://" in value.removeprefix("file://"):
            return value
        if not value.isprintable():
            raise Error(f"con.{self.name}.{attribute} is {value!r}; write / in the place of \\")
        path = os.path.expanduser(value.removeprefix("file://"))
        return os.path.normpath(os.path.join(self._folders[attribute], path))

    @classmethod
    def _takes(cls, attribute: str) -> bool:
        return attribute in (*cls.attributes, *cls.optional, *cls.secrets)

    @classmethod
    def _hides(cls, attribute: str) -> bool:
        return attribute in cls.secrets or is_secret(attribute) or attribute.endswith("token")

    def shown(self) -> dict[str, str]:
        values = self._values.items()
        return {k: "***" if self._hides(k) else without_secrets(v) for k, v in values}

    def identity(self) -> str:
        """It changes with all but the secrets."""
        shown = sorted(self.shown().items())
        return repr([self.type, *((k, v.replace(":***@", "@")) for k, v in shown if v != "***")])

    def __repr__(self) -> str:
        return f"<{self.type} connection {self.name}: {self.shown()}>"

    def __reduce__(self) -> NoReturn:
        raise Error("a connection cannot be stored, since it may hold a password")


class Connections:
    """Thread-safe."""

    def __init__(self, config: Config, home: str) -> None:
        self._config = config
        self._home = home
        self._given: dict[str, list[str]] = {}
        for key, setting in config.settings.items():
            # An empty value takes back that of an earlier file.
            if key.startswith("con.") and setting.text:
                name, _, attribute = key.removeprefix("con.").partition(".")
                self._given.setdefault(name, []).append(attribute)
        self._opened: dict[str, Any] = {}
        self._opening = {name: threading.Lock() for name in self._given}
        self._closing = contextlib.ExitStack()

    @property
    def names(self) -> list[str]:
        return list(self._given)

    def get(self, name: str, *, lenient: bool = False) -> Connection:
        if name not in self._given:
            where = os.path.join(self._config.folder, "conf", "connections.props")
            problem = missing("connection", name, self._given)
            raise Error(f"{problem}; set con.{name}.type in {where}, or with --props")
        values = {
            attribute: self._config.get(f"con.{name}.{attribute}", lenient=lenient) or ""
            for attribute in self._given[name]
        }
        kind = self._type_of(name, values.pop("type", None), values)
        folders = {each: self._config.settings[f"con.{name}.{each}"].folder for each in values}
        for attribute, value in values.items():
            if kind._hides(attribute):
                self._config.hide(value)
            if attribute in kind.references and value in self._given and value != name:
                other: Any = self.get(value, lenient=lenient)
                if not hasattr(other, "address"):
                    raise Error(f"con.{name}.{attribute} cannot be a {other.type} connection")
                values[attribute] = other.address()
        connection = kind()
        vars(connection).update(dict.fromkeys((*kind.optional, *kind.secrets)), **values)
        connection.name, connection._values = name, values
        connection._folders, connection._home = folders, self._home
        return connection

    @staticmethod
    def _type_of(name: str, given: str | None, values: Mapping[str, str]) -> type[Connection]:
        if given is None:
            raise Error(f"the connection {name!r} has no type; set con.{name}.type")
        if (kind := TYPES.get(given) or TYPES.get(given.lower())) is None:
            raise Error(f"con.{name}.type: {missing('type', given, TYPES)}")
        for attribute in values:
            if not kind._takes(attribute):
                known = (*kind.attributes, *kind.optional, *kind.secrets)
                raise Error(f"the connection {name!r}: {missing('attribute', attribute, known)}")
        for attribute in kind.attributes:
            if attribute not in values:
                raise Error(f"the {given} connection {name!r} needs con.{name}.{attribute}")
        return kind

    def open(self, name: str) -> Any:
        connection = self.get(name)
        with self._opening[name]:
            if name not in self._opened:
                self._opened[name] = connection.open()
                self._closing.callback(connection.close, self._opened[name])
            return self._opened[name]

    def describe(self, name: str, test: bool) -> dict[str, Any]:
        facts: dict[str, Any] = {"name": name, "type": None, "attributes": {}, "problem": None}
        try:
            connection = self.get(name, lenient=not test)
            facts |= {
                "type": self._config.get(f"con.{name}.type"),
                "attributes": connection.shown(),
            }
            if test:
                connection = self.get(name)
                opened = connection.open()
                try:
                    connection.test(opened)
                finally:
                    connection.close(opened)
        except Exception as error:
            facts["problem"] = self._config.scrubbed(str(explained(error)))
        return facts

    def close(self) -> None:
        self._opened.clear()
        self._closing.close()
