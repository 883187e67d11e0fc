"""`embedding_bag` for export. PyTorch makes it an ONNX loop, which OpenVINO does not take."""

from collections.abc import Callable, Iterable
from typing import Any

import torch


def _embedding_bag(
    input: torch.Tensor,
    weight: torch.Tensor,
    offsets: torch.Tensor | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: torch.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    **_: Any,
) -> torch.Tensor | None:
    """None for the uses that are left to PyTorch."""
    if offsets is None or padding_idx is not None or max_norm is not None:
        return None
    starts = offsets[:-1] if include_last_offset else offsets
    vectors = weight[input]
    if per_sample_weights is not None:
        vectors = vectors * per_sample_weights[:, None]
    # A vector's bag is the last that starts at or before it.
    opened = starts.new_zeros(input.shape[0] + 1).scatter_add(0, starts, torch.ones_like(starts))
    bags = (opened.cumsum(0)[:-1] - 1)[:, None]
    zeros = vectors.new_zeros(starts.shape[0], weight.shape[1])
    sizes = zeros[:, :1].scatter_add(0, bags, torch.ones_like(vectors[:, :1]))
    places = bags.expand_as(vectors)
    if mode == "max":
        lowest = torch.full_like(zeros, torch.finfo(zeros.dtype).min)
        return torch.where(sizes > 0, lowest.scatter_reduce(0, places, vectors, "amax"), zeros)
    sums = zeros.scatter_add(0, places, vectors)
    return sums / sizes.clamp(min=1) if mode == "mean" else sums


class PortableBags(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        is_bag = func is torch.nn.functional.embedding_bag
        pooled = _embedding_bag(*args, **kwargs or {}) if is_bag else None
        return func(*args, **kwargs or {}) if pooled is None else pooled
