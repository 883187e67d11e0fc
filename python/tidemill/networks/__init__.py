"""PyTorch models over the sparse engine."""

import ctypes

from tidemill._engine import native

try:
    import torch
except ModuleNotFoundError as error:
    raise ImportError("networks need PyTorch: pip install 'tidemill[torch]'") from error

# The engine's kernels run on PyTorch's own threads, though it is not linked against PyTorch.
_parallel_for = ctypes.CDLL(torch._C.__file__).torch_parallel_for
native.borrow_threads(ctypes.cast(_parallel_for, ctypes.c_void_p).value or 0)

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each step
# returns its tensors to the kernel and faults them in again, which takes a third of a small step.
torch.empty(31 << 20, dtype=torch.uint8, device="cpu")
