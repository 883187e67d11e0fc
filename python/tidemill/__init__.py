"""Tidemill keeps a click-through or ranking model fresh.

Names are imported when first used, so the command's launcher and ``import tidemill`` stay quick.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tidemill._engine import Error
    from tidemill.training import Model, load, train

_HOMES = {"Error": "_engine", "Model": "training", "load": "training", "train": "training"}

__all__ = ["Error", "Model", "load", "train"]


def __getattr__(name: str) -> object:
    import importlib

    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
