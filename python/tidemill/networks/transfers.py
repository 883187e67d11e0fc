"""The engine works on float32 in host memory; a module may be on a GPU, or of another type.

Copies to a GPU go from pinned memory and do not wait, so the host meanwhile does its next job.
"""

from typing import Any

import torch


def host_buffer(shape: tuple[int, ...], bound_for: torch.Tensor) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", pin_memory=bound_for.is_cuda)


def sent_to(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return values.to(like.device, like.dtype, non_blocking=True)


def is_engine_ready(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and tensor.is_contiguous()


def host_floats(tensor: torch.Tensor) -> Any:
    """A NumPy array, which is a view where that is possible."""
    tensor = tensor.detach()
    if not is_engine_ready(tensor):
        tensor = tensor.to("cpu", torch.float32).contiguous()
    return tensor.numpy()
