"""The three kinds of module."""

from __future__ import annotations

import datetime as dt
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from tidemill._engine import Error
from tidemill.pipeline.failures import place

if TYPE_CHECKING:
    import pyarrow as pa

    from tidemill.pipeline.checks import Fix, Rule
    from tidemill.pipeline.context import Context

_NO_DEFAULT: Any = object()
_DATE = re.compile(r"\{date(?::([^{}]*))?\}")
_BOOLEANS = {"true": True, "false": False}


class Upstream(Protocol):
    def value(self) -> Any: ...
    def stream(self) -> pa.RecordBatchReader: ...
    def query(self) -> Any: ...


class Inputs(Mapping[Any, Any]):
    """The results of the modules in `requires`, by class or name. Each is loaded when asked for."""

    def __init__(self, upstream: Mapping[type[Node], Upstream]) -> None:
        self._upstream = upstream
        self._loaded: dict[Upstream, Any] = {}

    def _find(self, key: Any) -> Upstream:
        for kind, upstream in self._upstream.items():
            if kind.__name__ == getattr(key, "__name__", key):
                return upstream
        raise Error(f"{getattr(key, '__name__', key)} is not in this module's requires")

    def __getitem__(self, key: Any) -> Any:
        if (upstream := self._find(key)) not in self._loaded:
            self._loaded[upstream] = upstream.value()
        return self._loaded[upstream]

    def stream(self, key: Any) -> pa.RecordBatchReader:
        """A table's rows in batches. Those of an input come from its source, without a copy."""
        return self._find(key).stream()

    def __contains__(self, key: object) -> bool:
        return any(key in (kind, kind.__name__) for kind in self._upstream)

    def __iter__(self) -> Iterator[type[Node]]:
        return iter(self._upstream)

    def __len__(self) -> int:
        return len(self._upstream)


class Node:
    """What inputs, process modules and outputs have in common."""

    #: Classes, or their names.
    requires: ClassVar[Sequence[type[Node] | str]] = ()
    connection: ClassVar[str | None] = None
    #: The types that its connection may have, or none for any.
    connection_types: ClassVar[Sequence[str]] = ()
    #: Attributes that a subclass must give.
    needs: ClassVar[Sequence[str]] = ()

    _defined_at: ClassVar[tuple[str, int]]
    _context: Context

    def __init_subclass__(cls) -> None:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "new_class"):
            frame = frame.f_back
        cls._defined_at = frame.f_code.co_filename, frame.f_lineno
        if "run" in vars(cls) and cls.__module__ != __name__ and not issubclass(cls, Module):
            raise Error(
                f"{cls.__name__} is an input or an output, and cannot have a run; put that in a "
                "Module, or for a new kind of input or output implement doit"
            )

    @classmethod
    def defined_at(cls) -> str:
        return place(*cls._defined_at)

    @property
    def date(self) -> dt.date:
        """The run's date: a datetime in UTC if it was given with a time."""
        return self._context.date()

    def dated(self, text: str) -> str:
        """Fills in `{date}`, or with strftime's codes `{date:%Y/%m}`."""

        def filled(found: re.Match[str]) -> str:
            usual = "%Y-%m-%dT%H%M%S" if isinstance(self.date, dt.datetime) else "%Y-%m-%d"
            return self.date.strftime(found[1] or usual)

        if other := re.search(r"\{\w+(:[^{}]*)?\}", _DATE.sub("", text)):
            raise Error(f"{text!r} has {other[0]}, and only {{date}} is filled in")
        return _DATE.sub(filled, text)

    def setting(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        """As text, or in the type of a `default` that is a number or a bool."""
        text = self._context.setting(name)
        if text is None:
            if default is _NO_DEFAULT:
                raise Error(f"the setting {name!r} is not in the conf folder, or in --props")
            return default
        try:
            if isinstance(default, bool):
                return _BOOLEANS[text.lower()]
            return type(default)(text) if isinstance(default, int | float) else text
        except (KeyError, ValueError):
            kind = type(default).__name__
            raise Error(
                f"the setting {name} is {text!r}, and its default is of type {kind}"
            ) from None

    def secret(self, name: str) -> str:
        """A setting that is kept out of messages, and whose change makes nothing run."""
        self._context.hide(name)
        return str(self.setting(name))

    def connection_of(self, name: str | None = None) -> Any:
        """The Connection with this name, or the module's own, for its attributes."""
        return self._context.connection(self._connection_name(name))

    def connect(self, name: str | None = None) -> Any:
        """What that connection opens. The run closes it."""
        return self._context.connect(self._connection_name(name))

    def _connection_name(self, given: str | None) -> str:
        if (name := given or self.connection) is None:
            raise Error("it has no connection; name one")
        return name

    def check(self) -> None:
        """Raises for a problem that can be seen before any module runs."""


class Producer(Node):
    """A module that has a result."""

    checks: ClassVar[Sequence[Rule | Fix]] = ()

    def metadata(self, result: Any) -> Mapping[str, Any]:
        """Figures for the run's history, as JSON can hold them."""
        return {}

    def validate(self, metadata: dict[str, Any], history: list[dict[str, Any]]) -> object:
        """Fails the module by raising, or by returning False or a message.

        `history` has the metadata of its earlier runs that passed, the latest first.
        """
        return None


class Module(Producer):
    #: It is not stored, and runs at most once in a run.
    ephemeral: ClassVar[bool] = False

    def run(self, inputs: Inputs) -> Any:
        """Returns a table, a model or another object, or yields a table in parts."""
        raise NotImplementedError

    def previous(self) -> Any:
        """Its own result for the latest earlier date on which it had one, or None."""
        result = self._context.previous()
        return result and result.value(self)

    def previous_path(self) -> str | None:
        """Where that is stored. As `from_`, it spares holding two models in memory."""
        result = self._context.previous()
        return result.path if result else None

    def load_model(self, folder: str) -> Any:
        """Override it for a PyTorch module of your own, which `tm.load` must be given."""
        from tidemill.training import load

        return load(folder)


class Input(Producer):
    #: If true, `version` alone tells whether the rows have changed, and they are read on demand.
    lazy: ClassVar[bool] = False
    _may_read_own_output: ClassVar[bool] = True

    def doit(self) -> Any:
        """Returns the data, as a Module's `run` does."""
        raise NotImplementedError

    def version(self) -> object:
        """Anything whose repr changes whenever the data does. With None, each run reads it."""
        return None

    def refresh(self) -> None:
        """Brings the source up to date before its version is taken. A dry run leaves it out."""

    def reads(self, destination: str) -> bool:
        """Whether it reads what an output writes there, and so must come after it."""
        return False


class Output(Node):
    def doit(self, data: Any) -> Mapping[str, Any] | None:
        """Writes the result of the module that it requires, and may return metadata."""
        raise NotImplementedError

    def destination(self) -> str | None:
        """Where it writes."""
        return None

    def state(self) -> object:
        """Of its destination. If that is no longer as the output left it, it runs again."""
        return None

    def adds(self) -> bool:
        """Whether others may write to its destination too."""
        return False

    def _period(self) -> str:
        """For an output that adds to its destination: of which date the rows are."""
        return ""

    def _write(self, upstream: Upstream) -> Mapping[str, Any] | None:
        return self.doit(upstream.value())


class TableOutput(Output):
    MODES: ClassVar = ("error", "append", "overwrite", "ignore")
    HAS_THEM: ClassVar = "the table has these rows already"
    LEFT_ALONE: ClassVar = "the table exists, and was left alone"
    mode: ClassVar[str] = "error"

    def check(self) -> None:
        if self.mode not in (*self.MODES, "error-if-exists"):
            raise Error(f"mode must be one of {', '.join(self.MODES)}, and not {self.mode!r}")

    def adds(self) -> bool:
        return self.mode == "append"

    def _period(self) -> str:
        return self._context.given_date() if self.adds() else ""

    def _mark(self) -> str:
        """A table that has it has these rows."""
        return self._context.mark(self._period())

    def _leaves_alone(self, exists: bool) -> bool:
        if exists and self.mode.startswith("error"):
            raise Error(
                f"{self.destination()} exists; set the output's mode to overwrite, append or ignore"
            )
        return exists and self.mode == "ignore"
