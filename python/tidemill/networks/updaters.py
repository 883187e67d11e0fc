"""How gradients change weights. The rules themselves are the engine's."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from tidemill._engine import native


@dataclass(frozen=True)
class TensorUpdater:
    """An update rule and its settings. To change a setting, assign a new updater."""

    def __post_init__(self) -> None:
        _parsed(str(self))

    @property
    def engine(self) -> native.Updater:
        return _parsed(str(self))


@functools.lru_cache(256)
def _parsed(text: str) -> native.Updater:
    return native.Updater(text, [])


@dataclass(frozen=True)
class SGDTensorUpdater(TensorUpdater):
    """w -= learning_rate g"""

    learning_rate: float

    def __str__(self) -> str:
        return f"sgd:learning_rate={self.learning_rate}"


@dataclass(frozen=True)
class AdaGradTensorUpdater(TensorUpdater):
    """g += l2 w; s += g²; w -= learning_rate g / sqrt(s + float_stable_eps)"""

    learning_rate: float
    float_stable_eps: float = 0.0
    l2: float = 0.0

    def __str__(self) -> str:
        return (
            f"adagrad:learning_rate={self.learning_rate},"
            f"epsilon={self.float_stable_eps},l2={self.l2}"
        )


@dataclass(frozen=True)
class AdamTensorUpdater(TensorUpdater):
    """Adam without bias correction."""

    learning_rate: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __str__(self) -> str:
        return (
            f"adam:learning_rate={self.learning_rate},"
            f"beta1={self.beta1},beta2={self.beta2},epsilon={self.epsilon}"
        )


@dataclass(frozen=True)
class FTRLTensorUpdater(TensorUpdater):
    """FTRL-Proximal (McMahan et al., 2013)."""

    l1: float = 1.0
    l2: float = 120.0
    alpha: float = 0.5
    beta: float = 1.0

    def __str__(self) -> str:
        return f"ftrl:alpha={self.alpha},beta={self.beta},l1={self.l1},l2={self.l2}"


@dataclass(frozen=True)
class EMATensorUpdater(TensorUpdater):
    """w = (1 - momentum) w + momentum g"""

    momentum: float = 0.1

    def __str__(self) -> str:
        return f"ema:momentum={self.momentum}"


@dataclass(frozen=True)
class SpelledUpdater(TensorUpdater):
    """An updater as the command line spells it, with every setting."""

    text: str

    def __str__(self) -> str:
        return self.text


def parse_updater(text: str, defaults: Sequence[TensorUpdater]) -> TensorUpdater:
    """Settings left out come from the first of `defaults` with that rule, or else its class."""
    classes = [
        SGDTensorUpdater(0.1),
        AdaGradTensorUpdater(0.01),
        AdamTensorUpdater(0.001),
        FTRLTensorUpdater(l1=0, l2=0, alpha=0.05, beta=0.001),
    ]
    presets = [updater.engine for updater in (*defaults, *classes)]
    return SpelledUpdater(str(native.Updater(text, presets)))


def checked_updater(updater: object) -> TensorUpdater | None:
    if updater is None or isinstance(updater, TensorUpdater):
        return updater
    raise TypeError(f"an updater must be one such as AdamTensorUpdater(0.001), not {updater!r}")
