"""Runs `torch.nn.Linear` through oneDNN where that is faster than PyTorch's choice.

PyTorch multiplies float32 matrices with MKL, which leaves out AVX-512 on AMD's processors. oneDNN,
which is in PyTorch too, uses it, and is twice as fast there.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

_LEAST_MULTIPLICATIONS = 3 << 20


def _product(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    if torch.is_grad_enabled():
        return torch.nn.functional.linear(x, weight, bias)
    out: torch.Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        gradient = gradients[0]
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.t(), None) if for_x else None,
            _product(gradient.t(), x.t(), None) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _is_plain(tensor: torch.Tensor) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and tensor.is_contiguous()
    )


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    if torch.compiler.is_compiling() or not (
        x.numel() * len(weight) >= _LEAST_MULTIPLICATIONS
        and _is_faster_here()
        and torch.backends.mkldnn.enabled
        and _is_plain(x)
        and _is_plain(weight)
        and x.dim() >= 2
        and x.shape[-1] == weight.shape[1]
        and not torch.is_autocast_enabled("cpu")
    ):
        return torch.nn.functional.linear(x, weight, bias)
    out: torch.Tensor = _Linear.apply(x if x.dim() == 2 else x.flatten(0, -2), weight, bias)
    return out if x.dim() == 2 else out.unflatten(0, x.shape[:-1])


def _forward(layer: torch.nn.Linear, input: torch.Tensor) -> torch.Tensor:
    return linear(input, layer.weight, layer.bias)


@functools.cache
def _is_faster_here() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    )


@contextlib.contextmanager
def fast_linear(module: torch.nn.Module) -> Iterator[None]:
    """Within this, the module's linear layers take the faster way."""
    layers = [
        part
        for part in module.modules()
        if _is_faster_here() and type(part) is torch.nn.Linear and "forward" not in vars(part)
    ]
    for layer in layers:
        vars(layer)["forward"] = functools.partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
