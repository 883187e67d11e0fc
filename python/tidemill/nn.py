"""Layers and ready models, under MindAlpha's names."""

from tidemill.networks.normalization import Normalization
from tidemill.networks.ready import (
    DCNv2Module,
    DeepFMModule,
    FMModule,
    TwoTowerModule,
    WideAndDeepModule,
)

__all__ = [
    "DCNv2Module",
    "DeepFMModule",
    "FMModule",
    "Normalization",
    "TwoTowerModule",
    "WideAndDeepModule",
]
