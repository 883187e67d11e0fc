"""Training, ingestion and retrieval on Spark, whose executors run the engine of one machine."""

try:
    import pyspark  # noqa: F401
except ImportError as error:
    raise ImportError("this needs PySpark: install Tidemill's spark extra") from error

from tidemill.spark.ingestion import consume
from tidemill.spark.models import load
from tidemill.spark.retrieval import retrieve
from tidemill.spark.session import get_session
from tidemill.spark.training import Estimator

__all__ = ["Estimator", "consume", "get_session", "load", "retrieve"]
