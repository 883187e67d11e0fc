"""Ingestion and retrieval on Spark, whose executors run the same engine as one machine does."""

try:
    import pyspark  # noqa: F401
except ImportError as error:
    raise ImportError("this needs PySpark: install Tidemill's spark extra") from error

from tidemill.spark.ingestion import consume
from tidemill.spark.retrieval import retrieve

__all__ = ["consume", "retrieve"]
