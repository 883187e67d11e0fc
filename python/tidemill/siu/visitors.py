from collections.abc import Callable, Mapping
from typing import Any

from tidemill.siu.calls import Call
from tidemill.siu.dispatchers import Dispatcher


class CallTreeLocal:
    """Rewrites a tree for a backend: methods become the functions that `local` has for their names,
    and with a `dispatch_cls` each dispatching function becomes its implementation for that.

    A subclass may have `enter_FUNC` and `exit_FUNC` for any `Call.func`.
    """

    def __init__(
        self,
        local: Mapping[str, Callable[..., Any]],
        dispatch_cls: type | None = None,
        result_cls: type | None = None,
    ) -> None:
        self.local = local
        self.dispatch_cls = dispatch_cls
        self.result_cls = result_cls

    def enter(self, node: Any) -> Any:
        if not isinstance(node, Call):
            return node
        return getattr(self, f"enter_{node.func}", self.generic_enter)(node)

    def exit(self, node: Call) -> Any:
        return getattr(self, f"exit_{node.func}", self.generic_exit)(node)

    def generic_enter(self, node: Call) -> Any:
        return self.exit(node.map_subcalls(self.enter))

    def generic_exit(self, node: Call) -> Any:
        return node

    def enter___call__(self, node: Call) -> Any:
        callee, *args = node.args
        if not (isinstance(callee, Call) and callee.func == "__getattr__"):
            return self.generic_enter(node)
        subject, name = callee.args
        if name not in self.local:
            raise LookupError(f"there is no local function for the method {name!r}")
        return self.generic_enter(Call("__call__", self.local[name], subject, *args, **node.kwargs))

    def enter___custom_func__(self, node: Call) -> Any:
        (function,), cls = node.args, self.dispatch_cls
        if cls is None or not isinstance(function, Dispatcher):
            return self.generic_enter(node)
        if self.result_cls is None:
            return function.dispatch(cls)
        return function.implementation((cls,), self.result_cls, cls.__name__, cls.__name__)
