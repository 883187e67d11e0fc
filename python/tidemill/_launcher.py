"""Finds the native executable and its libraries, wherever pip has put them."""

import importlib.util
import os
import sys


def folder_of(module: str) -> str:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ImportError(f"{module} is not installed; reinstall Tidemill")
    return os.path.dirname(spec.origin)


def openvino_folder() -> str:
    """Empty if it is missing, which matters only for a network's export."""
    return folder_of("openvino") if importlib.util.find_spec("openvino") else ""


def main() -> None:
    executable = os.path.join(folder_of("tidemill._native"), "bin", "tidemill")
    search_path = [folder_of("pyarrow"), os.environ.get("LD_LIBRARY_PATH")]
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path)),
        "TIDEMILL_OPENVINO": openvino_folder(),
        "TIDEMILL_PYTHON": sys.executable,
    }
    os.execve(executable, ["tidemill", *sys.argv[1:]], environment)
