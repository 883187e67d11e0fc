"""Messages for what goes wrong, which start at the user's own line."""

import linecache
import os
import traceback
from collections.abc import Callable

from tidemill._engine import Error
from tidemill.pipeline.project import is_library_file

_MOST_CALLERS = 5


class Failure(Error):
    """Its message already says where it happened."""


def place(file: str, line: int | None) -> str:
    nearby = os.path.relpath(file)
    return f"{file if nearby.startswith('..') else nearby}, line {line}"


def explained(error: BaseException, name: str = "", defined_at: str = "") -> Failure:
    """For an error in the module `name`, or in loading a pipeline."""
    if isinstance(error, Failure):
        return error
    linecache.checkcache()
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in reversed(frames) if not is_library_file(frame.filename)]
    # Such a name is of generated code, unless a notebook or -c is all there is.
    own = [frame for frame in own if not frame.filename.startswith("<")] or own
    cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename:
        cause = f"{type(error).__name__}: {error.msg}"
        own.insert(0, traceback.FrameSummary(error.filename, error.lineno, ""))
    where = place(own[0].filename, own[0].lineno) if own else defined_at
    heading = ", ".join(filter(None, [where, name and f"in {name}"]))
    lines = [": ".join(filter(None, [heading, cause.rstrip(": ")]))]
    if own and own[0].line:
        lines.append(f"    {own[0].line}")
    lines += [f"  called from {place(f.filename, f.lineno)}" for f in own[1 : 1 + _MOST_CALLERS]]
    failure = Failure("\n".join(lines))
    failure.__cause__ = error
    return failure


def for_the_caller(failure: Failure, scrubbed: Callable[[str], str]) -> Error:
    """It keeps its cause, for a debugger, unless that would show a secret."""
    error = Error(scrubbed(str(failure)))
    if cause := failure.__cause__:
        text = "".join(traceback.format_exception(cause))
        error.__cause__ = cause if scrubbed(text) == text else None
    error.__suppress_context__ = True
    return error
