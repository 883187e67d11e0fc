"""What a module has learned, and which models share it.

A module is trained in place, yet each fit starts anew and leaves earlier models as they were. So
before a module's state is replaced, those models move to a copy of it that takes over its tables.
"""

from __future__ import annotations

import contextlib
import copy
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import torch

from tidemill._engine import Error, native
from tidemill.networks import ready, stored_tensors
from tidemill.networks.batch import operators_of
from tidemill.networks.embeddings import embeddings_of, without_tables
from tidemill.networks.runner import Runner
from tidemill.networks.transfers import host_floats


class Holder(Protocol):
    module: torch.nn.Module


@dataclass
class _Record:
    network: native.Network
    runner: Runner
    holders: weakref.WeakSet[Holder] = field(default_factory=weakref.WeakSet)
    # The dense tensors before the first fit, if they were all that the module had.
    untrained: list[native.DenseTensor] | None = None
    # As the last fit left the module.
    fingerprint: object = None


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


def release(module: torch.nn.Module, keep: bool = False) -> None:
    """Call it before the module changes. Unless it must `keep` them, it loses its tables."""
    record = _record_of(module)
    holders = [holder for holder in record.holders if holder.module is module]
    if keep and not holders:
        return
    operators = embeddings_of(module).values()
    with without_tables():
        twin = copy.deepcopy(module) if holders else None
    del _records[module]
    _record_of(module).untrained = record.untrained
    tables = [operator.take_table() for operator in operators]
    if twin is None:
        return
    for operator, heir, table in zip(operators, embeddings_of(twin).values(), tables, strict=True):
        heir.engine = table
        if keep:
            operator.set_extra_state(heir.get_extra_state())
    record.runner.module = weakref.ref(twin)
    _records[twin] = record
    for holder in holders:
        holder.module = twin
    if keep:
        runner_of(module).set_tensors(record.runner.tensors())
        network_of(module).copy_history(network_of(twin))


def _fingerprint(module: torch.nn.Module) -> object:
    weights = (p for p in module.parameters() if not torch.nn.parameter.is_lazy(p))
    return (
        [(zlib.crc32(host_floats(p)), p.requires_grad) for p in weights],
        [operator.revision for operator in embeddings_of(module).values()],
    )


def _start_anew(module: torch.nn.Module, record: _Record) -> None:
    if record.untrained is None or record.fingerprint != _fingerprint(module):
        why = "it had learned before" if record.untrained is None else "it was changed after"
        raise Error(
            f"this module cannot start anew, since {why} a fit; build a new one, or go on from "
            "where it is with warm_start=True"
        )
    release(module)
    stored_tensors.restore(module, record.untrained)


@contextlib.contextmanager
def fitting(module: torch.nn.Module, warm_start: bool, will_load: bool) -> Iterator[None]:
    """Takes the module to where a fit starts from, and notes where the fit leaves it."""
    record = _record_of(module)
    if not record.runner.has_trained:
        lazy = any(map(torch.nn.parameter.is_lazy, module.parameters()))
        learned = any(operator.engine.learned for operator in embeddings_of(module).values())
        record.untrained = None if lazy or learned else stored_tensors.store(module, {})
    if not will_load:
        if record.runner.has_trained and not warm_start:
            _start_anew(module, record)
        else:
            release(module, keep=True)
    try:
        yield
    finally:
        _record_of(module).fingerprint = _fingerprint(module)
