from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tidemill.siu.calls import BINARY, COMPARISONS, UNARY, Call, FuncArg, MetaArg, map_leaves


class Symbolic:
    """Records what is done to it. It has no attributes of its own, since any may be a column."""

    __slots__ = ("__call",)
    __hash__ = object.__hash__

    def __init__(self, call: Call) -> None:
        self.__call = call

    def __getattr__(self, name: str) -> Any:
        # Libraries look for these to learn what an object can do.
        if name.startswith(("__", "_repr_", "_ipython_", "_Symbolic__")):
            raise AttributeError(name)
        return record("__getattr__", self, name)

    def __getitem__(self, key: Any) -> Any:
        return record("__getitem__", self, key)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.__call.func in ("__getattr__", "_"):
            return record("__call__", self, *args, **kwargs)
        return self.__call(*args, **kwargs)

    def __rrshift__(self, data: Any) -> Any:
        return self.__call(data)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return (
            record("__call__", FuncArg(ufunc), *args, **kwargs)
            if method == "__call__"
            else NotImplemented
        )

    def __round__(self, digits: int = 0) -> Any:
        return self.round(digits)

    def __bool__(self) -> bool:
        raise TypeError(
            f"{self.__call!r} has no truth value; use & | ~ in place of and, or and not, with "
            "brackets around each comparison, and isin() in place of in"
        )

    def __iter__(self) -> Any:
        raise TypeError(f"{self.__call!r} cannot be iterated over; use isin() or str.contains()")

    def __format__(self, spec: str) -> str:
        raise TypeError(f"{self.__call!r} has no text until a verb runs it; join text with +")

    def __array_function__(self, function: Any, *rest: Any) -> Any:
        raise TypeError(
            f"np.{function.__name__} takes no expressions; use a method, or for np.where if_else"
        )

    def __repr__(self) -> str:
        return "\n".join(self.__call.tree_lines())


def strip_symbolic(value: Any) -> Any:
    """The Call that a Symbolic has recorded. Anything else is returned as it is."""
    return value._Symbolic__call if isinstance(value, Symbolic) else value


def record(func: str, /, *args: Any, **kwargs: Any) -> Symbolic:
    call = Call(func)
    call.args, call.kwargs = map_leaves((args, kwargs), strip_symbolic)
    return Symbolic(call)


def _operator(func: str, reflected: bool = False) -> Callable[..., Symbolic]:
    return lambda *args: record(func, *(args[::-1] if reflected else args))


for _func in BINARY | COMPARISONS | UNARY:
    setattr(Symbolic, _func, _operator(_func))
for _func in BINARY:
    setattr(Symbolic, f"__r{_func[2:]}", _operator(_func, reflected=True))

if TYPE_CHECKING:
    _: Any
_ = Symbolic(MetaArg())
