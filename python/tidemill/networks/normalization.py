from __future__ import annotations

from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from tidemill._engine import Error, native
from tidemill.networks.eager import not_compiled
from tidemill.networks.transfers import host_floats, is_engine_ready

# Past this, one batch would make them noisy.
_FASTEST_MOMENTUM = 0.3


class _Fused(torch.autograd.Function):
    """The engine's kernels, for a float32 matrix in host memory."""

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, gamma: torch.Tensor, beta: torch.Tensor, layer: Normalization
    ) -> torch.Tensor:
        ctx.mean = layer.running_mean.numpy().copy()
        ctx.per_deviation = (layer.running_var.numpy() + layer.eps) ** -0.5
        ctx.scale = host_floats(gamma) * ctx.per_deviation
        ctx.save_for_backward(x)
        out = torch.empty_like(x)
        native.normalize(host_floats(x), ctx.mean, ctx.scale, host_floats(beta), out.numpy())
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (x,) = ctx.saved_tensors
        x_gradient = torch.empty_like(x)
        sums = x.new_empty(2, x.shape[1]).numpy()
        native.normalize_backward(
            host_floats(x), ctx.mean, ctx.scale, host_floats(gradients[0]), x_gradient.numpy(), sums
        )
        gamma_gradient = torch.from_numpy(sums[1] * ctx.per_deviation)
        return x_gradient, gamma_gradient, torch.from_numpy(sums[0]), None


class Normalization(torch.nn.Module):
    """`gamma * (x - mean) / sqrt(var + eps) + beta` over the last dimension.

    Unlike batch normalisation it uses the running statistics in training too, so a row's output
    does not depend on its batch. They move in `backward()`, and no gradient flows through them.
    """

    running_mean: torch.Tensor
    running_var: torch.Tensor

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        if not (num_features > 0 and eps > 0 and 0 <= momentum <= 1):
            raise Error("Normalization needs num_features and eps above 0, and momentum in [0, 1]")
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.weight = torch.nn.Parameter(torch.ones(num_features))
        self.bias = torch.nn.Parameter(torch.zeros(num_features))
        self.register_buffer("running_mean", torch.zeros(num_features))
        self.register_buffer("running_var", torch.ones(num_features))

    @not_compiled
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[-1] != self.num_features:
            raise Error(f"Normalization({self.num_features}) was given the shape {list(x.shape)}")
        fusable = x.dim() == 2 and not torch.compiler.is_exporting()
        if fusable and len(x) and is_engine_ready(x) and is_engine_ready(self.weight):
            out: torch.Tensor = _Fused.apply(x, self.weight, self.bias, self)
        else:
            scale = self.weight * torch.rsqrt(self.running_var + self.eps)
            out = (x - self.running_mean) * scale + self.bias
        self.move_with(out, x)
        return out

    def move_with(self, out: torch.Tensor, x: torch.Tensor) -> None:
        """Has the statistics move toward those of `x` when `out` gets its gradient."""
        if not (self.training and out.requires_grad and x.numel()):
            return
        rows = x.detach().reshape(-1, self.num_features)
        if is_engine_ready(rows) and is_engine_ready(self.running_mean):
            sums = rows.new_empty(2, self.num_features)
            native.distance_sums(rows.numpy(), self.running_mean.numpy(), sums.numpy())
            mean_distance, mean_square = sums / len(rows)
        else:
            distances = rows - self.running_mean
            mean_distance, mean_square = distances.mean(0), distances.square().mean(0)
        out.register_hook(lambda _: self._move(mean_distance, mean_square))

    def _move(self, mean_distance: torch.Tensor, mean_square: torch.Tensor) -> None:
        self.running_mean.add_(mean_distance, alpha=self.momentum)
        self.running_var.lerp_(mean_square.to(self.running_var.dtype), self.momentum)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


def keep_pace(module: torch.nn.Module, workers: int) -> None:
    """A worker's running statistics must follow weights that all workers move."""
    for layer in module.modules():
        if isinstance(layer, Normalization | _BatchNorm) and layer.momentum is not None:
            pace = min(1 - (1 - layer.momentum) ** workers, _FASTEST_MOMENTUM)
            layer.momentum = max(layer.momentum, pace)
