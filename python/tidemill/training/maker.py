"""Gives the engine the networks that a job turns out to need. PyTorch is loaded only then."""

from __future__ import annotations

import contextlib
import importlib
import json
from typing import TYPE_CHECKING

from tidemill._engine import Error, native

if TYPE_CHECKING:
    import torch

    from tidemill.networks.runner import LossFunction, Training
    from tidemill.networks.updaters import TensorUpdater


class Maker(contextlib.ExitStack):
    """The engine's NetworkMaker. Leaving it ends any training."""

    def __init__(self, module: torch.nn.Module | None = None) -> None:
        super().__init__()
        self._given = module
        self.training: Training | None = None
        #: All that the job has used. Their networks work only while they live.
        self.modules = [] if module is None else [module]

    def given(self) -> native.Network | None:
        return None if self._given is None else self._network(self._given)

    def start(self) -> None:
        try:
            importlib.import_module("tidemill.networks")
        except ImportError as error:
            raise Error(str(error)) from error

    def create(
        self,
        name: str,
        features: list[list[tuple[str, str]]],
        numeric: list[str],
        options: native.TrainOptions,
    ) -> native.Network:
        from tidemill.networks import ready_options

        self.modules.append(ready_options.create(name, features, numeric, options))
        return self._network(self.modules[-1])

    def rebuild(self, name: str, recipe: str) -> native.Network:
        from tidemill.networks import ready

        self.modules.append(ready.from_recipe(name, json.loads(recipe)))
        return self._network(self.modules[-1])

    def change(self, options: native.TrainOptions) -> None:
        from tidemill.networks import ready, ready_options

        module = self.modules[-1]
        assert isinstance(module, ready.ReadyModule)
        ready_options.apply(module, options, self._network(module).batch_size)
        self.expect_training(module.dense_updater, None, options.device)

    def vacate(self) -> native.Network:
        from tidemill.networks import ownership

        ownership.release(self.modules[-1])
        return self._network(self.modules[-1])

    def expect_training(
        self,
        updater: TensorUpdater,
        loss_function: LossFunction | None,
        device: str | torch.device | None,
    ) -> None:
        import torch

        from tidemill.networks.runner import Training, move_to

        loss = torch.nn.functional.binary_cross_entropy if loss_function is None else loss_function
        move_to(self.modules[-1], device)
        self.training = Training(updater, loss, self)
        self._network(self.modules[-1])

    def _network(self, module: torch.nn.Module) -> native.Network:
        from tidemill.networks import ownership

        if self.training is not None:
            runner = ownership.runner_of(module)
            runner.training = self.training
            self.callback(runner.finish)
        return ownership.network_of(module)
