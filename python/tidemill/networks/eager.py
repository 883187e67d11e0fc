import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def not_compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """As `torch.compiler.disable`, which takes a second to import, but only once it is needed."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
        eager = torch.compiler.disable(function) if compiling else function
        return eager(*args, **kwargs)

    return call
