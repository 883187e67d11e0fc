"""Pipelines of modules over named connections, which rerun only what has changed."""

from tidemill.pipeline.checks import Fix, Rule
from tidemill.pipeline.connections import Connection
from tidemill.pipeline.features import FeatureInput, FeatureSetOutput
from tidemill.pipeline.files import (
    CsvInput,
    CsvOutput,
    DeltaInput,
    DeltaOutput,
    JsonLinesInput,
    JsonLinesOutput,
    ParquetInput,
    ParquetOutput,
)
from tidemill.pipeline.modules import Input, Inputs, Module, Output
from tidemill.pipeline.pipeline import Pipeline, run
from tidemill.pipeline.runner import Run
from tidemill.pipeline.spark_tables import SparkInput, SparkOutput
from tidemill.pipeline.sql_tables import SqlInput, SqlOutput
from tidemill.pipeline.stores import EventInput, ModelOutput

__all__ = [
    "Connection",
    "CsvInput",
    "CsvOutput",
    "DeltaInput",
    "DeltaOutput",
    "EventInput",
    "FeatureInput",
    "FeatureSetOutput",
    "Fix",
    "Input",
    "Inputs",
    "JsonLinesInput",
    "JsonLinesOutput",
    "ModelOutput",
    "Module",
    "Output",
    "ParquetInput",
    "ParquetOutput",
    "Pipeline",
    "Rule",
    "Run",
    "SparkInput",
    "SparkOutput",
    "SqlInput",
    "SqlOutput",
    "run",
]
