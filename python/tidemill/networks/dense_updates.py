"""Steps dense parameters with the engine's updaters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tidemill._engine import Error, native
from tidemill.networks.batch import Operator
from tidemill.networks.initializers import TensorInitializer
from tidemill.networks.transfers import host_buffer, host_floats, is_engine_ready
from tidemill.networks.updaters import TensorUpdater

Setting = TypeVar("Setting")


@dataclass
class UpdaterState:
    rule: str
    # [floats for each weight, weights]
    planes: torch.Tensor


def _with_setting(
    module: torch.nn.Module, attribute: str, kind: type[Setting]
) -> Iterator[tuple[str, torch.nn.Parameter, Setting | None]]:
    """Each dense parameter, and its own setting or that of the nearest module around it."""
    for name, parameter in module.named_parameters():
        path = name.split(".")[:-1]
        around = [module.get_submodule(".".join(path[:depth])) for depth in range(len(path) + 1)]
        if isinstance(around[-1], Operator) and name.rpartition(".")[2] == "anchor":
            continue
        owners = [parameter, *(part for part in around[::-1] if not isinstance(part, Operator))]
        settings = (getattr(owner, attribute, None) for owner in owners)
        yield name, parameter, next((s for s in settings if isinstance(s, kind)), None)


def initialize_dense(module: torch.nn.Module) -> None:
    """Parameters with no initializer keep the values that PyTorch gave them."""
    for _, parameter, initializer in _with_setting(module, "initializer", TensorInitializer):
        if initializer is not None:
            torch.nn.init.normal_(parameter, *initializer.distribution(parameter.shape))


class _Mirror:
    """A float32 copy in host memory of a parameter that the engine cannot reach."""

    def __init__(self, parameter: torch.Tensor) -> None:
        self.parameter = parameter
        self.weights = host_buffer(parameter.shape, parameter).copy_(parameter)
        self.gradient = host_buffer(parameter.shape, parameter)


class DenseUpdates:
    def __init__(
        self, module: torch.nn.Module, default: TensorUpdater, states: dict[str, UpdaterState]
    ) -> None:
        """Adds to `states` as parameters get their first gradient."""
        self._states = states
        self._mirrors: dict[str, _Mirror] = {}
        self._parameters = [
            (name, parameter, (updater or default).engine)
            for name, parameter, updater in _with_setting(module, "updater", TensorUpdater)
            if parameter.requires_grad
        ]
        for name, parameter, updater in self._parameters:
            parameter.grad = None
            if name in states and states[name].rule != updater.rule:
                raise Error(
                    f"{name!r} was trained by {states[name].rule} and holds that updater's state, "
                    f"so it cannot go on with {updater.rule}"
                )

    def _mirror(self, name: str, parameter: torch.Tensor) -> _Mirror | None:
        if name not in self._mirrors and not is_engine_ready(parameter):
            self._mirrors[name] = _Mirror(parameter.detach())
        return self._mirrors.get(name)

    def weights(self) -> list[Any]:
        """NumPy views, which may be changed if weights_changed() follows."""
        return [
            (mirror.weights if (mirror := self._mirror(name, tensor)) else tensor.detach()).numpy()
            for name, tensor, _ in self._parameters
        ]

    def weights_changed(self) -> None:
        for mirror in self._mirrors.values():
            mirror.parameter.copy_(mirror.weights, non_blocking=True)

    def step(self) -> None:
        """Applies and clears the gradients."""
        updates: list[tuple[native.Updater, Any, Any, Any]] = []
        for name, parameter, updater in self._parameters:
            if (gradient := parameter.grad) is None:
                continue
            parameter.grad = None
            weights = parameter.detach()
            if gradient.is_sparse:
                gradient = gradient.to_dense()
            if mirror := self._mirror(name, weights):
                weights = mirror.weights
                gradient = mirror.gradient.copy_(gradient, non_blocking=True)
            if name not in self._states:
                shape = (updater.state_size, weights.numel())
                self._states[name] = UpdaterState(updater.rule, weights.new_zeros(shape))
            planes = self._states[name].planes
            updates.append((updater, weights.numpy(), host_floats(gradient), planes.numpy()))
        for device in {m.parameter.device for m in self._mirrors.values() if m.parameter.is_cuda}:
            torch.cuda.synchronize(device)
        native.update_dense(updates)
        self.weights_changed()
