"""A cluster of the emulator: it installs a task's libraries, and runs it on local Spark."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from typing import Any

_CALL = """
import importlib, importlib.metadata, sys
package, name = sys.argv.pop(1), sys.argv.pop(1)
listed = [*importlib.metadata.distribution(package).entry_points.select(name=name)]
(listed[0].load() if listed else getattr(importlib.import_module(package), name))()
"""


def _local(url: str) -> str:
    path = url.removeprefix("file://").removeprefix("file:")
    if not os.path.isabs(path) or not os.path.isfile(path):
        sys.exit(f"the emulator needs the full path of a file on its machine, and not {url}")
    return path


def _install(libraries: list[dict[str, Any]], conf: dict[str, str]) -> None:
    """What a wheel depends on, and what is from PyPI, must be in the emulator's own Python."""
    if wheels := [_local(each["whl"]) for each in libraries if "whl" in each]:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"]
        subprocess.run([*pip, "--target", "libraries", *wheels], check=True)
        paths = [os.path.abspath("libraries"), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    jars = [_local(each["jar"]) for each in libraries if "jar" in each]
    packages = [each["maven"]["coordinates"] for each in libraries if "maven" in each]
    for name, more in (("spark.jars", jars), ("spark.jars.packages", packages)):
        if more:
            conf[name] = ",".join(filter(None, [conf.get(name), *more]))


def _escaped(text: str) -> str:
    units = memoryview(text.encode("utf-16")[2:]).cast("H")
    return "".join(
        chr(unit) if chr(unit).isalnum() and unit < 128 else f"\\u{unit:04x}" for unit in units
    )


def _command(task: dict[str, Any]) -> list[str]:
    if wheel := task.get("python_wheel_task"):
        named = [f"--{name}={value}" for name, value in wheel.get("named_parameters", {}).items()]
        call = ["-c", _CALL, wheel["package_name"], wheel["entry_point"]]
        return [*call, *wheel.get("parameters", ()), *named]
    script = task["spark_python_task"]
    return [_local(script["python_file"]), *script.get("parameters", ())]


def main() -> None:
    task = json.loads(os.environ.pop("TIDEMILL_TASK"))
    cluster = task["new_cluster"]
    workers = cluster.get("num_workers") or cluster.get("autoscale", {}).get("max_workers") or 1
    conf = {"spark.master": f"local[{int(workers)}]", "spark.ui.enabled": "false"}
    conf |= cluster["spark_conf"]
    _install(task.get("libraries", []), conf)
    # It may have secrets, so it has no name, and ends with this process.
    with tempfile.TemporaryFile("w+") as file:
        file.writelines(f"{_escaped(name)}={_escaped(value)}\n" for name, value in conf.items())
        file.flush()
        os.set_inheritable(file.fileno(), True)
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join(["--properties-file", path, "pyspark-shell"])
        os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        os.environ |= {"PYTHONUNBUFFERED": "1"} | cluster["spark_env_vars"]
        os.execv(sys.executable, [sys.executable, *_command(task)])


if __name__ == "__main__":
    main()
