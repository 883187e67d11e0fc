"""A module's dense layers as ONNX, with the outputs of its operators as inputs."""

import contextlib
import copy
import functools
import importlib.util
import io
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from tidemill._engine import Error
from tidemill.networks.batch import Batch, Operator, operators_of
from tidemill.networks.cast import Cast
from tidemill.networks.embeddings import (
    EmbeddingLookup,
    EmbeddingOperator,
    EmbeddingSumConcat,
    without_tables,
)
from tidemill.networks.onnx_rewrites import Rewrites

# Sizes for tracing. 0 and 1 would be taken for constants.
_ROWS = 7
_KEYS = 23
# As model::kBadIndex.
_BAD_INDEX = -1.0


class _TracedBatch(Batch):
    def __init__(self, inputs: dict[str, torch.Tensor], rows: int) -> None:
        self.inputs = inputs
        self.rows = rows

    def __len__(self) -> int:
        return int(self.rows)


def _input_of(name: str, cast: Cast) -> str:
    return f"wide_numbers:{name}" if cast.is_wide else f"numbers:{name}"


def _examples(name: str, operator: Operator) -> dict[str, torch.Tensor]:
    if isinstance(operator, Cast):
        return {_input_of(name, operator): torch.ones(_ROWS, len(operator.selected_columns))}
    assert isinstance(operator, EmbeddingOperator)
    size, features = operator.embedding_size, operator.feature_count
    if isinstance(operator, EmbeddingLookup):
        offsets = torch.zeros(_ROWS, features, dtype=torch.int64)
        return {f"vectors:{name}": torch.zeros(_KEYS, size), f"offsets:{name}": offsets}
    width = size * features if isinstance(operator, EmbeddingSumConcat) else size
    return {f"vectors:{name}": torch.zeros(_ROWS, width)}


def _output_of(name: str, operator: Any, x: object) -> Any:
    if not isinstance(x, _TracedBatch):
        raise Error(f"the operator {name!r} is given something other than the module's batch")
    if isinstance(operator, Cast):
        return x.inputs[_input_of(name, operator)].to(operator.output_dtype, copy=True)
    vectors = x.inputs[f"vectors:{name}"].to(operator.anchor.dtype, copy=True)
    if isinstance(operator, EmbeddingLookup):
        return vectors, x.inputs[f"offsets:{name}"].flatten()
    return vectors


class _DenseLayers(torch.nn.Module):
    """Takes over `module`, whose operators then only hand on their inputs."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module
        self.examples: dict[str, torch.Tensor] = {}
        for name, operator in operators_of(module).items():
            self.examples |= _examples(name, operator)
            # Below `forward`, which a subclass may have changed.
            vars(operator)["_output"] = functools.partial(_output_of, name, operator)
        self.by_row = [len(tensor) for tensor in self.examples.values()].index(_ROWS)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs[self.by_row].shape[0]
        with Rewrites() as rewrites:
            output = self.module(_TracedBatch(dict(zip(self.examples, inputs, strict=True)), rows))
        scores: torch.Tensor = output.reshape(-1).float()
        for bad in rewrites.bad_indexes:
            scores = torch.where(bad, _BAD_INDEX, scores)
        return scores


def require_exporter() -> None:
    if importlib.util.find_spec("onnxscript") is None:
        raise Error("exporting a network needs onnxscript: pip install onnxscript")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks at length, also of what is none of the user's concern."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _length(value: Any) -> Any:
    if isinstance(value, _TracedBatch):
        return value.rows
    return value.shape[0] if isinstance(value, torch.Tensor) else len(value)


@contextlib.contextmanager
def _symbolic_len(module: torch.nn.Module) -> Iterator[None]:
    """Python's `len` gives a plain number, which would fix the count of rows in the graph."""
    homes = {kind.__module__ for part in module.modules() for kind in type(part).__mro__}
    spaces = [vars(sys.modules[home]) for home in homes if home in sys.modules]
    shadowed = [space for space in spaces if "len" not in space]
    for space in shadowed:
        space["len"] = _length
    try:
        yield
    finally:
        for space in shadowed:
            del space["len"]


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    line = str(error).strip().partition("\n")[0]
    if "data-dependent" in line:
        return "forward() decides something in Python by a tensor's values; use torch.where"
    if "Constraints violated" in line or "specialized" in str(error):
        return "forward() takes the number of rows for a constant; use tensor.shape[0], or -1"
    if missing := re.search(r"No ONNX function found for <OpOverload\(op='([\w.]+)", line):
        return f"ONNX has nothing for {missing[1]}; use other operators"
    return f"{type(error).__name__}: {line}"


def to_onnx(module: torch.nn.Module) -> bytes:
    require_exporter()
    with without_tables(), _quietly(), torch.no_grad(), torch.random.fork_rng([]):
        try:
            layers = _DenseLayers(copy.deepcopy(module).cpu()).eval()
            examples = layers.examples
            shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in examples)
            with _symbolic_len(layers.module):
                traced = torch.export.export(
                    layers, tuple(examples.values()), dynamic_shapes=(shapes,), strict=False
                )
            program = torch.onnx.export(
                traced, input_names=list(examples), output_names=["scores"], verbose=False
            )
        except Exception as error:
            raise Error(f"the module cannot be turned into ONNX: {_cause(error)}") from error
        assert program is not None
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass

        # They quote the user's source files.
        ClearMetadataAndDocStringPass()(program.model)
        return bytes(program.model_proto.SerializeToString())
