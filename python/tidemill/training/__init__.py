"""Training and scoring with the native learners."""

from tidemill.training.model import Model, load
from tidemill.training.run import train

__all__ = ["Model", "load", "train"]
