"""A pipeline's settings, from its conf folder and from --props."""

import os
import re
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass

from tidemill._engine import Error, native

_FILES = ("smv-app-conf.props", "connections.props", "smv-user-conf.props")
_MOST_BYTES = 16 << 20
_CONNECTION = re.compile(r"^(smv\.)?conn?\.")
_VARIABLE = re.compile(r"\$\{env:([^}]*)\}")
_SECRET_NAME = re.compile(r"(password|passwd|secret|(secret|api)[._-]?key)$", re.IGNORECASE)
_URL_SECRET = re.compile(r"^[^/]*//[^:/@]*:(.+)@|[?&;](?:\w*password|sig|client_secret)=([^&;]+)")


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secrets_in(url: str) -> list[str]:
    return [found[1] or found[2] for found in _URL_SECRET.finditer(url)]


def without_secrets(url: str) -> str:
    def hidden(found: re.Match[str]) -> str:
        start, end = found.span(1 if found[1] else 2)
        return f"{url[found.start() : start]}***{url[end : found.end()]}"

    return _URL_SECRET.sub(hidden, url)


@dataclass(frozen=True, repr=False)
class Setting:
    text: str
    #: Where a relative path in it starts.
    folder: str


class Config:
    def __init__(self, folder: str, props: Mapping[str, object]) -> None:
        self.folder = folder
        self.settings: dict[str, Setting] = {}
        self._secrets: set[str] = set()
        for path in (os.path.join(folder, "conf", name) for name in _FILES):
            if os.path.exists(path):
                for name, text in native.parse_properties(
                    native.read_file(path, _MOST_BYTES), path
                ):
                    self._set(name, text, folder)
        for name, value in props.items():
            self._set(name, str(value), os.getcwd())

    def _set(self, name: str, text: str, folder: str) -> None:
        self.settings[_CONNECTION.sub("con.", name)] = Setting(text, folder)
        known = _VARIABLE.sub(lambda found: os.environ.get(found[1], ""), text)
        for secret in [known] if is_secret(name) else secrets_in(known):
            self.hide(secret)

    def get(self, name: str, *, lenient: bool = False) -> str | None:
        """With `lenient`, a variable that is not set stays as it is written."""

        def value_of(found: re.Match[str]) -> str:
            if found[1] not in os.environ and not lenient:
                raise Error(f"{name} needs the environment variable {found[1]}, which is not set")
            return os.environ.get(found[1], found[0])

        setting = self.settings.get(name)
        return _VARIABLE.sub(value_of, setting.text) if setting else None

    def hide(self, secret: str) -> None:
        # A driver may cut a URL's password at a mark that should have been escaped.
        pieces = [piece for piece in re.split("[@/:?#]", secret) if len(piece) > 3]
        escaped = urllib.parse.quote(secret, safe=""), urllib.parse.unquote(secret)
        self._secrets = self._secrets | {secret, repr(secret)[1:-1], *escaped, *pieces} - {""}

    def scrubbed(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text
