"""The first values of embedding vectors and dense parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TensorInitializer:
    """Draws from a normal distribution."""

    def distribution(self, shape: Sequence[int]) -> tuple[float, float]:
        """The mean and standard deviation. An embedding vector has the shape (1, size)."""
        raise NotImplementedError


@dataclass(frozen=True)
class NormalTensorInitializer(TensorInitializer):
    """As in MindAlpha, `var` is the standard deviation."""

    mean: float = 0.0
    var: float = 1.0

    def distribution(self, shape: Sequence[int]) -> tuple[float, float]:
        return self.mean, self.var


@dataclass(frozen=True)
class DefaultTensorInitializer(TensorInitializer):
    def distribution(self, shape: Sequence[int]) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True)
class ZeroTensorInitializer(TensorInitializer):
    def distribution(self, shape: Sequence[int]) -> tuple[float, float]:
        return 0.0, 0.0


@dataclass(frozen=True)
class OneTensorInitializer(TensorInitializer):
    def distribution(self, shape: Sequence[int]) -> tuple[float, float]:
        return 1.0, 0.0


@dataclass(frozen=True)
class XavierTensorInitializer(TensorInitializer):
    """Glorot and Bengio, 2010. Tensors of one dimension, such as biases, start at zero."""

    def distribution(self, shape: Sequence[int]) -> tuple[float, float]:
        if len(shape) < 2:
            return 0.0, 0.0
        return 0.0, math.sqrt(2 / ((shape[0] + shape[1]) * math.prod(shape[2:])))


def checked_initializer(initializer: object) -> TensorInitializer | None:
    if initializer is None or isinstance(initializer, TensorInitializer):
        return initializer
    raise TypeError(
        f"an initializer must be one such as NormalTensorInitializer(), not {initializer!r}"
    )
