"""What a module has learned, and which models share it.

A module is trained in place, yet each fit starts anew and leaves earlier models as they were. So
before a module's state is replaced, those models move to a copy of it that takes over its tables.
"""

from __future__ import annotations

import copy
import weakref
from dataclasses import dataclass, field
from typing import Protocol

import torch

from tidemill._engine import Error, native
from tidemill.networks import ready, stored_tensors
from tidemill.networks.batch import operators_of
from tidemill.networks.embeddings import embeddings_of, without_tables
from tidemill.networks.runner import Runner


class Holder(Protocol):
    module: torch.nn.Module


@dataclass
class _Record:
    network: native.Network
    runner: Runner
    holders: weakref.WeakSet[Holder] = field(default_factory=weakref.WeakSet)
    # The dense tensors before the first fit, if they were all that the module had.
    untrained: list[native.DenseTensor] | None = None


_records: weakref.WeakKeyDictionary[torch.nn.Module, _Record] = weakref.WeakKeyDictionary()


def _record_of(module: torch.nn.Module) -> _Record:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be an instance of a torch.nn.Module, not {module!r}")
    if module not in _records:
        runner = Runner(module)
        _records[module] = _Record(native.Network(runner), runner)
    return _records[module]


def runner_of(module: torch.nn.Module) -> Runner:
    return _record_of(module).runner


def network_of(module: torch.nn.Module) -> native.Network:
    network = _record_of(module).network
    engines = [(name, operator.engine) for name, operator in operators_of(module).items()]
    network.name = ready.name_of(module) or "module"
    network.set_operators(
        [(name, engine) for name, engine in engines if isinstance(engine, native.Embedding)],
        [(name, engine) for name, engine in engines if isinstance(engine, native.Cast)],
    )
    return network


def hold(holder: Holder) -> None:
    _record_of(holder.module).holders.add(holder)


def release(module: torch.nn.Module) -> None:
    """Call it just before the module's tables and dense tensors are all replaced."""
    record = _record_of(module)
    holders = [holder for holder in record.holders if holder.module is module]
    del _records[module]
    _record_of(module).untrained = record.untrained
    tables = [operator.take_table() for operator in embeddings_of(module).values()]
    if not holders:
        return
    with without_tables():
        twin = copy.deepcopy(module)
    for operator, table in zip(embeddings_of(twin).values(), tables, strict=True):
        operator.engine = table
    record.runner.module = weakref.ref(twin)
    _records[twin] = record
    for holder in holders:
        holder.module = twin


def start_anew(module: torch.nn.Module, will_load: bool) -> None:
    """Takes the module back to where it was before its first fit, unless a model will be loaded."""
    record = _record_of(module)
    if not record.runner.has_trained:
        lazy = any(map(torch.nn.parameter.is_lazy, module.parameters()))
        learned = any(operator.engine.learned for operator in embeddings_of(module).values())
        record.untrained = None if lazy or learned else stored_tensors.store(module, {})
    elif not will_load:
        try:
            if record.untrained is None:
                raise Error("its first state is not known")
            stored_tensors.require_fit(module, record.untrained)
        except Error as error:
            raise Error(
                f"this module has been fitted and cannot start anew, since {error}; build a new "
                "one, or go on from where it is with warm_start=True"
            ) from None
        release(module)
        stored_tensors.restore(module, record.untrained)
