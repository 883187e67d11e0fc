"""Other ways to the same result, for calls whose usual ONNX fails in OpenVINO or acts otherwise."""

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
    """PyTorch would make it a loop. None for the uses that are left to PyTorch."""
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


class Rewrites(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        #: Whether each look-up had an index for which PyTorch would raise. OpenVINO gives zeros.
        self.bad_indexes: list[torch.Tensor] = []

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.nn.functional.embedding:
            outside = (args[0] < 0) | (args[0] >= args[1].shape[0])
            self.bad_indexes.append(outside.float().sum() > 0)
        elif func is torch.nn.functional.embedding_bag:
            if (pooled := _embedding_bag(*args, **kwargs)) is not None:
                return pooled
        elif func in (torch.squeeze, torch.Tensor.squeeze) and len(args) == 1 and not kwargs:
            # The rank must not depend on the number of rows.
            sizes = enumerate(args[0].shape)
            ones = [dim for dim, size in sizes if isinstance(size, int) and size == 1]
            return args[0].squeeze(ones) if ones else args[0]
        elif func in (torch.repeat_interleave, torch.Tensor.repeat_interleave):
            kwargs.pop("output_size", None)
        return func(*args, **kwargs)
