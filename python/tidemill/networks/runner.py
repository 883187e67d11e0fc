"""Runs a module's dense layers for the engine, which drives training and scoring."""

from __future__ import annotations

import contextlib
import json
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from tidemill._engine import Error, native
from tidemill.networks import onnx_export, ready, stored_tensors
from tidemill.networks.batch import Batch
from tidemill.networks.dense_updates import DenseUpdates, UpdaterState, initialize_dense
from tidemill.networks.embeddings import embeddings_of
from tidemill.networks.folding import folded_normalization
from tidemill.networks.linear import fast_linear
from tidemill.networks.transfers import host_floats, sent_to
from tidemill.networks.updaters import TensorUpdater

# Of predictions and labels, and of weights if there is a weight column.
LossFunction: TypeAlias = Callable[..., torch.Tensor]


@dataclass
class Training:
    """What one run needs besides the module."""

    updater: TensorUpdater
    loss_function: LossFunction
    # Undoes what the run has changed in the process.
    cleanup: contextlib.ExitStack


@contextlib.contextmanager
def _mode(module: torch.nn.Module, training: bool, most_threads: int) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    threads = torch.get_num_threads()
    module.train(training)
    if most_threads < threads:
        torch.set_num_threads(most_threads)
    try:
        folding = folded_normalization(module) if training else contextlib.nullcontext()
        with folding, fast_linear(module):
            yield
    finally:
        if most_threads < threads:
            torch.set_num_threads(threads)
        for part, was_training in modes:
            part.training = was_training


def _probabilities(module: torch.nn.Module, batch: Batch) -> torch.Tensor:
    output = module(batch)
    if not isinstance(output, torch.Tensor):
        raise Error(f"the module returned a {type(output).__name__}, not a tensor of probabilities")
    return output.reshape(-1, 1)


class Runner:
    """The engine's DenseLayers. It refers to the module weakly, since the module keeps it."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = weakref.ref(module)
        self._states: dict[str, UpdaterState] = {}
        self._scoring = threading.RLock()
        self._initialized = False
        self.has_trained = False
        self.training: Training | None = None
        self._pending: tuple[Batch, torch.Tensor] | None = None

    @property
    def _module(self) -> torch.nn.Module:
        module = self.module()
        assert module is not None
        return module

    def score(self, batch: native.Minibatch, threads: int) -> Any:
        with self._scoring, _mode(self._module, False, threads), torch.no_grad():
            return host_floats(_probabilities(self._module, Batch(batch)))

    def prepare(self, threads: int, batch_size: int) -> list[str]:
        module, training = self._module, self.training
        assert training is not None
        self.has_trained = True
        stored_tensors.dense_tensors(module)
        self._dense = DenseUpdates(module, training.updater, self._states)
        embeddings = embeddings_of(self._module)
        for name, operator in embeddings.items():
            if not operator.anchor.requires_grad:
                if operator.key_count == 0 and not operator.engine.hollow:
                    raise Error(f"the embedding {name!r} is frozen, but has no keys")
                continue
            operator.run_updater = operator.own_updater(batch_size) or training.updater
            try:
                operator.engine.updater = operator.run_updater.engine
            except Error as error:
                raise Error(f"the embedding {name!r}: {error}") from None
        if not (self._initialized or any(part.engine.learned for part in embeddings.values())):
            initialize_dense(module)
        self._initialized = True
        if isinstance(module, ready.ReadyModule):
            module.dense_updater = training.updater
        gpus = sorted({tensor.get_device() for tensor in module.parameters() if tensor.is_cuda})
        self._generators = [torch.default_generator]
        self._generators += [torch.cuda.default_generators[gpu] for gpu in gpus]
        training.cleanup.enter_context(torch.random.fork_rng(gpus))
        training.cleanup.enter_context(_mode(module, True, threads))
        training.cleanup.enter_context(torch.enable_grad())
        return [
            name
            for name, part in embeddings.items()
            if not (part.anchor.requires_grad and part.training)
        ]

    def busy_threads(self) -> int:
        on_gpu = any(parameter.is_cuda for parameter in self._module.parameters())
        return 1 if on_gpu else torch.get_num_threads()

    def finish(self) -> None:
        self.training = self._pending = None
        vars(self).pop("_dense", None)
        if (module := self.module()) is not None:
            for operator in embeddings_of(module).values():
                operator.run_updater = None

    def forward(self, batch: native.Minibatch, seed: int) -> Any:
        for generator in self._generators:
            generator.manual_seed(seed)
        rows = Batch(batch)
        self._pending = rows, _probabilities(self._module, rows)
        return host_floats(self._pending[1])

    def backward(self, negative_rate: float, weighted: bool) -> float:
        assert self.training is not None
        assert self._pending is not None
        (batch, predictions), self._pending = self._pending, None
        if negative_rate < 1:
            # The loss sees the scale of the sampled rows, so the module stays on the true one.
            predictions = predictions / (predictions + negative_rate * (1 - predictions))
        targets = (batch.labels, batch.weights) if weighted else (batch.labels,)
        loss = self.training.loss_function(predictions, *(sent_to(t, predictions) for t in targets))
        if not (isinstance(loss, torch.Tensor) and loss.numel() == 1):
            raise Error("loss_function must return a tensor of one value, such as a mean")
        value = loss.item()
        if math.isfinite(value):
            loss.backward()
            self._dense.step()
        return float(value)

    def weights(self) -> list[Any]:
        return self._dense.weights()

    def weights_changed(self) -> None:
        self._dense.weights_changed()

    def tensors(self) -> list[native.DenseTensor]:
        return stored_tensors.store(self._module, self._states)

    def require_fit(self, tensors: list[native.DenseTensor]) -> None:
        stored_tensors.require_fit(self._module, tensors)

    def set_tensors(self, tensors: list[native.DenseTensor]) -> None:
        self._states = stored_tensors.restore(self._module, tensors)
        self._initialized = True

    def recipe(self) -> str:
        module = self._module
        if ready.name_of(module) is None:
            return json.dumps({"class": type(module).__name__})
        assert isinstance(module, ready.ReadyModule)
        return json.dumps(module.recipe())

    def to_onnx(self) -> bytes:
        with self._scoring:
            return onnx_export.to_onnx(self._module)


def move_to(module: torch.nn.Module, device: str | torch.device | None) -> None:
    if device is None:
        return
    if str(device).partition(":")[0] not in ("cpu", "cuda"):
        raise Error(f"device must be cpu, cuda or cuda:N, not {str(device)!r}")
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise Error(f"device is {device}, but PyTorch finds no CUDA GPU")
    module.to(device)
