"""What a period runs, as it is stored: a function with all that it uses, or a pipeline's file."""

import base64
import datetime as dt
import inspect
import io
import marshal
import os
import pickle
import sys
import types
from typing import Any

import cloudpickle

from tidemill._engine import Error
from tidemill.experiment.ledger import Record
from tidemill.experiment.periods import Period
from tidemill.pipeline import Pipeline
from tidemill.pipeline.config import is_secret, secrets_in
from tidemill.pipeline.project import is_library
from tidemill.training import schedule

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        # cloudpickle would drop the file's name, which tracebacks need.
        if isinstance(thing, types.CodeType):
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)


def _packed_function(func: Any) -> Record:
    try:
        inspect.signature(func).bind(None, None)
    except TypeError:
        raise Error(
            "func must be a pipeline, or take execution_date and is_catchup by position"
        ) from None
    # The user's own modules go along, since the scheduler may not find them.
    own = [module for name, module in list(sys.modules.items()) if not is_library(name)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(stored := io.BytesIO()).dump(func)
        return {"function": base64.b64encode(stored.getvalue()).decode(), "python": _PYTHON}
    except Exception as error:
        raise Error(
            f"func uses something that cannot be stored; make that within it: {error}"
        ) from error
    finally:
        for module in set(own):
            cloudpickle.unregister_pickle_by_value(module)


def packed(func: Any, home: str) -> Record:
    if isinstance(func, str | os.PathLike):
        func = Pipeline(func, home=home)
    if not isinstance(func, Pipeline):
        return _packed_function(func)
    if func.file is None:
        raise Error("a scheduled pipeline must be in a file")
    props = {name: str(value) for name, value in func.props.items()}
    for name, value in props.items():
        if (is_secret(name) or secrets_in(value)) and "${env:" not in value:
            raise Error(f"an experiment is stored, so give {name} as ${{env:NAME}}")
    func.graph()
    modules = [kind.__name__ for kind in func.classes]
    options = {"props": props, "home": func.home, "folder": func.folder}
    return {"pipeline": func.file, "modules": modules, "options": options}


def pipeline_of(work: Record) -> Pipeline | None:
    return Pipeline(work["pipeline"], **work["options"]) if "pipeline" in work else None


def perform(work: Record, period: Period, is_catchup: bool, force: bool) -> None:
    """`force` is for a pipeline."""
    if pipeline := pipeline_of(work):
        whole_days = period.start.time() == period.end.time() == dt.time()
        date = period.start.date() if whole_days else period.start
        run = pipeline.run(*work["modules"], date=date, force=force)
        assert schedule.current is not None
        # A cached module trains nothing, and the cache sees to its own models.
        reports = pipeline.trainings(run.date)
        schedule.current.made["trained"] = [{"report": report} for report in reports]
        return
    if work["python"] != _PYTHON:
        raise Error(f"func was stored by Python {work['python']}; submit it again with {_PYTHON}")
    func = pickle.loads(base64.b64decode(work["function"]))
    taken = inspect.signature(func).parameters.values()
    takes_end = any(p.kind == p.VAR_KEYWORD or p.name == "data_interval_end" for p in taken)
    func(period.start, is_catchup, **({"data_interval_end": period.end} if takes_end else {}))
