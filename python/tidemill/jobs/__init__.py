"""Ingestion and retrieval as jobs, on this machine or on Databricks."""

from tidemill.jobs.definitions import Databricks, IngestionJob, Local, RetrievalJob
from tidemill.jobs.manager import JobManager

__all__ = ["Databricks", "IngestionJob", "JobManager", "Local", "RetrievalJob"]
