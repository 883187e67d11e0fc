"""In training, folds a Normalization into the linear layer after it.

`Linear(Normalization(x))` is linear in x. Where a batch has more rows than the layer has outputs,
it is cheaper to scale the layer's weights than the batch, forward and backward.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch

from tidemill.networks.eager import not_compiled
from tidemill.networks.linear import linear
from tidemill.networks.normalization import Normalization
from tidemill.networks.transfers import is_engine_ready

# Folding subtracts the mean after the product, which loses digits if the mean is far from zero.
_FARTHEST_MEAN = 100


@not_compiled
def _folded(normalization: Normalization, layer: torch.nn.Linear, x: torch.Tensor) -> Any:
    fits = x.shape[1:] == (normalization.num_features,) and len(x) >= 4 * layer.out_features
    if (
        fits
        and normalization.training
        and is_engine_ready(x)
        and is_engine_ready(normalization.weight)
    ):
        per_deviation = torch.rsqrt(normalization.running_var + normalization.eps)
        mean = normalization.running_mean * per_deviation
        if mean.abs().max() < _FARTHEST_MEAN:
            bias = layer.weight @ torch.addcmul(
                normalization.bias, mean, normalization.weight, value=-1
            )
            weight = layer.weight * (normalization.weight * per_deviation)
            out = linear(x, weight, bias if layer.bias is None else bias + layer.bias)
            if x.requires_grad or normalization.weight.requires_grad:
                normalization.move_with(out, x)
            return out
    return layer(normalization(x))


def _is_unaltered(part: torch.nn.Module, kind: type[torch.nn.Module]) -> bool:
    hooks = (value for name, value in vars(part).items() if name.endswith("_hooks"))
    return type(part) is kind and "forward" not in vars(part) and not any(hooks)


def _run(steps: list[Any], input: Any) -> Any:
    for step in steps:
        input = step(input)
    return input


@contextlib.contextmanager
def folded_normalization(module: torch.nn.Module) -> Iterator[None]:
    """Within this, each Sequential of the module folds the pairs that it has."""
    changed = []
    for container in module.modules():
        if type(container) is not torch.nn.Sequential or "forward" in vars(container):
            continue
        steps: list[Any] = list(container)
        for at, (first, second) in reversed(list(enumerate(itertools.pairwise(steps)))):
            if _is_unaltered(first, Normalization) and _is_unaltered(second, torch.nn.Linear):
                steps[at : at + 2] = [functools.partial(_folded, first, second)]
        if len(steps) < len(container):
            vars(container)["forward"] = functools.partial(_run, steps)
            changed.append(container)
    try:
        yield
    finally:
        for container in changed:
            del container.forward
