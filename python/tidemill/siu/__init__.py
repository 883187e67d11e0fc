"""Symbolic expressions and dispatch, as siuba has them."""

from tidemill.siu.calls import Call, FuncArg, MetaArg
from tidemill.siu.dispatchers import symbolic_dispatch, verb_dispatch
from tidemill.siu.symbolic import Symbolic, _, strip_symbolic
from tidemill.siu.visitors import CallTreeLocal

__all__ = [
    "Call",
    "CallTreeLocal",
    "FuncArg",
    "MetaArg",
    "Symbolic",
    "_",
    "strip_symbolic",
    "symbolic_dispatch",
    "verb_dispatch",
]
