"""Tells the user's own code from libraries, and loads a pipeline's file afresh."""

import functools
import importlib.abc
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
import types
from collections.abc import Sequence

import tidemill

_LIBRARIES = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(tidemill.__file__),
    )
)


@functools.cache
def is_library_file(file: str) -> bool:
    path = os.path.realpath(file)
    installed = "/site-packages/" in path or "/dist-packages/" in path
    is_built_in = file.startswith("<frozen") or file.endswith((".pyx", ".pxi", ".c", ".cc"))
    return is_built_in or installed or path.startswith(_LIBRARIES)


def is_library(module_name: str) -> bool:
    if module_name in _finder.loaded or (module := sys.modules.get(module_name)) is None:
        return False
    places = [vars(module).get("__file__"), *vars(module).get("__path__", ())]
    place = next(filter(None, places), None)
    return module_name != "__main__" and (place is None or is_library_file(place))


class _FromSource(importlib.machinery.SourceFileLoader):
    """A .pyc would hide an edit that keeps the file's size and second."""

    def get_code(self, fullname: str) -> types.CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.folder: str | None = None
        self.loaded: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        top = name.partition(".")[0]
        if self.folder is None or top in sys.builtin_module_names or top == "tidemill":
            return None
        if path is not None and is_library(top):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or not (spec.origin or "").endswith(".py"):
            return None
        if spec.origin is None or is_library_file(spec.origin):
            return None
        spec.loader = _FromSource(name, spec.origin)
        self.loaded.add(name)
        return spec

    def start(self, folder: str) -> None:
        """Forgets the modules of the pipeline before, which may have changed or share names."""
        for name in self.loaded:
            sys.modules.pop(name, None)
        self.loaded.clear()
        if self.folder in sys.path:
            sys.path.remove(self.folder)
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        self.folder = folder
        sys.path.insert(0, folder)
        importlib.invalidate_caches()


_finder = _Finder()


def load_file(path: str) -> types.ModuleType:
    """Runs it, as `python` would but under its own name, so that helpers may import it."""
    _finder.start(os.path.dirname(path))
    name = os.path.splitext(os.path.basename(path))[0]
    if name in sys.modules or name in sys.stdlib_module_names or "." in name:
        name = "pipeline_" + name.replace(".", "_")
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    _finder.loaded.add(name)
    exec(_FromSource(name, path).get_code(name), vars(module))
    return module
