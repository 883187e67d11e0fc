"""What the commands that the executable hands over to Python have in common."""

import argparse
import contextlib
import json
import os
import runpy
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from tidemill._engine import Error

#: What --json prints, and what is printed otherwise.
Result = tuple[dict[str, Any], str]
Arguments = argparse.Namespace


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tidemill: {message} (see --help)\n")


def defined_in(file: str, kind: Any) -> list[Any]:
    """Runs a Python file, and gives its variables of this kind."""
    try:
        defined = runpy.run_path(file).values()
    except (Error, OSError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join(f", line {f.lineno}" for f in frames if f.filename == file)
        raise Error(f"{file}{lines}: {type(error).__name__}: {error}") from error
    return list({id(each): each for each in defined if isinstance(each, kind)}.values())


@contextlib.contextmanager
def _output_kept_clear() -> Iterator[None]:
    """Whatever users' code or its programs print goes to standard error."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(output, 1)


def answer(work: Callable[[], Result], as_json: bool) -> int:
    """Prints the result or the error, and returns the exit status."""
    # Being killed is safe, and a native call might not return for long.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with _output_kept_clear() if as_json else contextlib.nullcontext():
            report, text = work()
    except (Error, OSError) as error:
        print(f"tidemill: {error}", file=sys.stderr)
        return 1
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    print(json.dumps(report, default=str) if as_json else text)
    return 0
