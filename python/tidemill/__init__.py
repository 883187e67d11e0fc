"""Tidemill keeps a click-through or ranking model fresh.

Names are imported when first used, so the command's launcher and ``import tidemill`` stay quick.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tidemill import events as events
    from tidemill import experiment as experiment
    from tidemill import features as features
    from tidemill import input as input
    from tidemill import nn as nn
    from tidemill import pipeline as pipeline
    from tidemill import spark as spark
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
    from tidemill.siu import _ as _
    from tidemill.sql import tbl as tbl
    from tidemill.tables.functions import between as between
    from tidemill.tables.functions import case_when as case_when
    from tidemill.tables.functions import coalesce as coalesce
    from tidemill.tables.functions import cumall as cumall
    from tidemill.tables.functions import cumany as cumany
    from tidemill.tables.functions import cume_dist as cume_dist
    from tidemill.tables.functions import cummean as cummean
    from tidemill.tables.functions import dense_rank as dense_rank
    from tidemill.tables.functions import desc as desc
    from tidemill.tables.functions import first as first
    from tidemill.tables.functions import if_else as if_else
    from tidemill.tables.functions import lag as lag
    from tidemill.tables.functions import last as last
    from tidemill.tables.functions import lead as lead
    from tidemill.tables.functions import min_rank as min_rank
    from tidemill.tables.functions import n as n
    from tidemill.tables.functions import n_distinct as n_distinct
    from tidemill.tables.functions import na_if as na_if
    from tidemill.tables.functions import nth as nth
    from tidemill.tables.functions import ntile as ntile
    from tidemill.tables.functions import percent_rank as percent_rank
    from tidemill.tables.functions import row_number as row_number
    from tidemill.tables.joins import anti_join as anti_join
    from tidemill.tables.joins import asof_join as asof_join
    from tidemill.tables.joins import full_join as full_join
    from tidemill.tables.joins import inner_join as inner_join
    from tidemill.tables.joins import left_join as left_join
    from tidemill.tables.joins import right_join as right_join
    from tidemill.tables.joins import semi_join as semi_join
    from tidemill.tables.verbs import add_count as add_count
    from tidemill.tables.verbs import arrange as arrange
    from tidemill.tables.verbs import collect as collect
    from tidemill.tables.verbs import count as count
    from tidemill.tables.verbs import distinct as distinct
    from tidemill.tables.verbs import filter as filter
    from tidemill.tables.verbs import group_by as group_by
    from tidemill.tables.verbs import head as head
    from tidemill.tables.verbs import mutate as mutate
    from tidemill.tables.verbs import rename as rename
    from tidemill.tables.verbs import select as select
    from tidemill.tables.verbs import show_query as show_query
    from tidemill.tables.verbs import summarize as summarize
    from tidemill.tables.verbs import transmute as transmute
    from tidemill.tables.verbs import ungroup as ungroup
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
    "siu": ("_",),
    "sql": ("tbl",),
    "tables.functions": (
        "between",
        "case_when",
        "coalesce",
        "cumall",
        "cumany",
        "cume_dist",
        "cummean",
        "dense_rank",
        "desc",
        "first",
        "if_else",
        "lag",
        "last",
        "lead",
        "min_rank",
        "n",
        "n_distinct",
        "na_if",
        "nth",
        "ntile",
        "percent_rank",
        "row_number",
    ),
    "tables.joins": (
        "anti_join",
        "asof_join",
        "full_join",
        "inner_join",
        "left_join",
        "right_join",
        "semi_join",
    ),
    "tables.verbs": (
        "add_count",
        "arrange",
        "collect",
        "count",
        "distinct",
        "filter",
        "group_by",
        "head",
        "mutate",
        "rename",
        "select",
        "show_query",
        "summarize",
        "transmute",
        "ungroup",
    ),
    "training": ("Model", "load", "train"),
}

# The others need an extra, or would hide a name such as `filter`.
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
    if name in ("nn", "events", "features", "pipeline", "experiment", "spark", "input"):
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    import importlib.util

    needs = {"networks": "torch", "sql": "sqlalchemy", "spark": "pyspark"}
    packages = {
        "networks": ("nn",),
        "events": ("events", "features", "pipeline", "experiment"),
        "spark": ("spark", "input"),
    }
    usable = [
        name
        for home, names in (*_HOMES.items(), *packages.items())
        if importlib.util.find_spec(needs.get(home.partition(".")[0], __name__))
        for name in names
    ]
    return sorted({*globals(), *usable})
