"""A module's dense tensors as a checkpoint holds them: names, types, shapes and bytes."""

import math
from typing import Any

import torch

from tidemill._engine import Error, native
from tidemill.networks.batch import Operator
from tidemill.networks.dense_updates import UpdaterState
from tidemill.networks.embeddings import without_tables


def _state_dict(module: torch.nn.Module) -> dict[str, Any]:
    """With None in the place of each table."""
    with without_tables():
        return module.state_dict(keep_vars=True)


def dense_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    anchors = {id(part.anchor) for part in module.modules() if isinstance(part, Operator)}
    tensors = {}
    for name, value in _state_dict(module).items():
        if value is None or id(value) in anchors:
            continue
        if not isinstance(value, torch.Tensor):
            raise Error(f"the module's state has {name!r}, which is no tensor and cannot be saved")
        tensors[name] = value
    return tensors


def _stored(name: str, tensor: torch.Tensor, rule: str = "") -> native.DenseTensor:
    flat = tensor.detach().cpu().contiguous().view(-1)
    kind = str(tensor.dtype).removeprefix("torch.")
    return native.DenseTensor(name, kind, list(tensor.shape), rule, flat.view(torch.uint8).numpy())


def _restored(stored: native.DenseTensor) -> torch.Tensor:
    dtype = vars(torch).get(stored.type)
    data = stored.bytes()
    if not isinstance(dtype, torch.dtype) or len(data) != math.prod(stored.shape) * dtype.itemsize:
        raise Error(f"{stored.name!r} is not a tensor of {stored.type} {stored.shape}")
    if not len(data):
        return torch.empty(stored.shape, dtype=dtype, device="cpu")
    return torch.from_numpy(data).view(dtype).view(stored.shape)


def store(module: torch.nn.Module, states: dict[str, UpdaterState]) -> list[native.DenseTensor]:
    return [
        *(_stored(name, tensor) for name, tensor in dense_tensors(module).items()),
        *(_stored(name, state.planes, state.rule) for name, state in states.items()),
    ]


def require_fit(module: torch.nn.Module, stored: list[native.DenseTensor]) -> None:
    here = dense_tensors(module)
    there = {tensor.name: tensor.shape for tensor in stored if not tensor.updater}
    for name in sorted(here.keys() ^ there.keys()):
        raise Error(f"{name!r} is only in the {'module' if name in here else 'model'}")
    for name, tensor in here.items():
        if not torch.nn.parameter.is_lazy(tensor) and list(tensor.shape) != there[name]:
            raise Error(f"{name!r} has the shape {list(tensor.shape)} here and {there[name]} there")


def restore(module: torch.nn.Module, stored: list[native.DenseTensor]) -> dict[str, UpdaterState]:
    """Returns the updaters' state."""
    tensors = {tensor.name: _restored(tensor) for tensor in stored if not tensor.updater}
    module.load_state_dict(_state_dict(module) | tensors)
    return {t.name: UpdaterState(t.updater, _restored(t)) for t in stored if t.updater}
