"""Retraining period by period, under Airflow or `tidemill experiments run`."""

from tidemill.experiment.definition import Experiment

__all__ = ["Experiment"]
