"""The process of a job: here under a supervisor, or as the driver on Databricks."""

import contextlib
import json
import os
import pathlib
import signal
import sys
import tempfile
import threading
from typing import Any

from tidemill._engine import Error, native
from tidemill.features import FeatureStore
from tidemill.jobs.definitions import VARIABLE


def _filled(settings: dict[str, Any]) -> dict[str, Any]:
    def value_of(given: Any) -> Any:
        found = VARIABLE.fullmatch(str(given))
        if found and found[1] not in os.environ:
            raise Error(f"the job's environment lacks {found[1]}")
        return os.environ[found[1]] if found else given

    return {name: value_of(given) for name, given in settings.items()}


def _store(task: dict[str, Any], stack: contextlib.ExitStack) -> FeatureStore:
    """A cluster cannot see the home, and gets one with the sets as they were at the start."""
    home = task.get("home") or stack.enter_context(tempfile.TemporaryDirectory(prefix="tidemill-"))
    for each in task.get("sets", ()):
        path = pathlib.Path(home, "features", "sets", task["project"], f"{each['name']}.json")
        native.write_file(str(path), json.dumps(each).encode())
    places = {name: task.get(name) for name in ("project", "offline", "online", "event_store")}
    return FeatureStore(home, **_filled(places))


def _session(settings: dict[str, Any]) -> Any:
    from pyspark.sql import SparkSession

    import tidemill.spark  # noqa: F401

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return SparkSession.builder.config(map=_filled(settings)).getOrCreate()


def _ingest(task: dict[str, Any], store: FeatureStore) -> None:
    stop = threading.Event()
    if threading.current_thread() is threading.main_thread():
        # A handler must not take the event's lock, which its own thread may hold.
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    options = task["options"] | {"kafka": _filled(task["options"]["kafka"]), "stop": stop}
    if task["spark"] is None:
        store.consume(task["feature_set"], **options)
    else:
        from tidemill.spark import consume

        consume(_session(task["spark"]), store, task["feature_set"], **options)
    # Ending well would end the retries too, and a signal may have come from a failing machine.
    raise Error("the ingestion was stopped")


def _retrieve(task: dict[str, Any], store: FeatureStore) -> None:
    rows, where = (task["entities"], task["features"]), (task["out"], task["format"])
    if task["spark"] is None:
        store.get_historical_features(*rows, **task["options"]).write(*where)
    else:
        from tidemill.spark import retrieve

        retrieve(_session(task["spark"]), store, *rows, *where, **task["options"])


def main() -> None:
    task = json.loads(native.read_file(sys.argv[1], 256 << 20))
    with contextlib.ExitStack() as stack:
        (_ingest if task["kind"] == "ingestion" else _retrieve)(task, _store(task, stack))


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"tidemill: {error}")
