"""Training and scoring as on the command line."""

from tidemill.training.model import Model, load
from tidemill.training.run import train

__all__ = ["Model", "load", "train"]
