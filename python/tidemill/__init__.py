"""Tidemill keeps a click-through or ranking model fresh.

Names are imported when first used, so the command's launcher and ``import tidemill`` stay quick.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tidemill import nn as nn
    from tidemill._engine import Error as Error
    from tidemill.networks.batch import Batch as Batch
    from tidemill.networks.batch import read_batches as read_batches
    from tidemill.networks.cast import Cast as Cast
    from tidemill.networks.embeddings import EmbeddingLookup as EmbeddingLookup
    from tidemill.networks.embeddings import EmbeddingRangeSum as EmbeddingRangeSum
    from tidemill.networks.embeddings import EmbeddingSumConcat as EmbeddingSumConcat
    from tidemill.networks.estimator import PyTorchEstimator as PyTorchEstimator
    from tidemill.networks.initializers import DefaultTensorInitializer as DefaultTensorInitializer
    from tidemill.networks.initializers import NormalTensorInitializer as NormalTensorInitializer
    from tidemill.networks.initializers import OneTensorInitializer as OneTensorInitializer
    from tidemill.networks.initializers import XavierTensorInitializer as XavierTensorInitializer
    from tidemill.networks.initializers import ZeroTensorInitializer as ZeroTensorInitializer
    from tidemill.networks.linear import fast_linear as fast_linear
    from tidemill.networks.torch_model import PyTorchModel as PyTorchModel
    from tidemill.networks.updaters import AdaGradTensorUpdater as AdaGradTensorUpdater
    from tidemill.networks.updaters import AdamTensorUpdater as AdamTensorUpdater
    from tidemill.networks.updaters import EMATensorUpdater as EMATensorUpdater
    from tidemill.networks.updaters import FTRLTensorUpdater as FTRLTensorUpdater
    from tidemill.networks.updaters import SGDTensorUpdater as SGDTensorUpdater
    from tidemill.serving.client import Client as Client
    from tidemill.serving.client import ServerError as ServerError
    from tidemill.serving.registry import publish as publish
    from tidemill.serving.registry import release as release
    from tidemill.serving.registry import rollback as rollback
    from tidemill.serving.registry import versions as versions
    from tidemill.training import Model as Model
    from tidemill.training import load as load
    from tidemill.training import train as train

_HOMES = {
    "_engine": ("Error",),
    "networks.batch": ("Batch", "read_batches"),
    "networks.cast": ("Cast",),
    "networks.embeddings": ("EmbeddingLookup", "EmbeddingRangeSum", "EmbeddingSumConcat"),
    "networks.estimator": ("PyTorchEstimator",),
    "networks.initializers": (
        "DefaultTensorInitializer",
        "NormalTensorInitializer",
        "OneTensorInitializer",
        "XavierTensorInitializer",
        "ZeroTensorInitializer",
    ),
    "networks.linear": ("fast_linear",),
    "networks.torch_model": ("PyTorchModel",),
    "networks.updaters": (
        "AdaGradTensorUpdater",
        "AdamTensorUpdater",
        "EMATensorUpdater",
        "FTRLTensorUpdater",
        "SGDTensorUpdater",
    ),
    "serving.client": ("Client", "ServerError"),
    "serving.registry": ("publish", "release", "rollback", "versions"),
    "training": ("Model", "load", "train"),
}

# The others need PyTorch.
__all__ = [
    "Client",
    "Error",
    "Model",
    "ServerError",
    "load",
    "publish",
    "release",
    "rollback",
    "train",
    "versions",
]


def __getattr__(name: str) -> object:
    import importlib

    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name == "nn":
        return importlib.import_module(f"{__name__}.nn")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    import importlib.util

    optional = ["nn", *(name for names in _HOMES.values() for name in names)]
    return sorted({*globals(), *__all__, *(optional if importlib.util.find_spec("torch") else ())})
