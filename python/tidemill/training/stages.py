"""Lets estimators and models be stages of a `pyspark.ml.Pipeline`, without needing PySpark."""

import sys


class Fits:
    pass


class Transforms:
    pass


class SessionDefault(int):
    """A setting that was left out, and so on Spark is the session's."""


def is_spark_frame(data: object) -> bool:
    return "pyspark" in sys.modules and hasattr(type(data), "mapInArrow")


def register_stages() -> None:
    if "pyspark" in sys.modules:
        from pyspark.ml import Estimator, Transformer

        Estimator.register(Fits)
        Transformer.register(Transforms)
