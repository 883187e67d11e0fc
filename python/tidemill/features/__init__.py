"""The feature store: sets of features with their history, and training sets without leaks."""

from tidemill.features.feature_set import ExternalTable, FeatureSet
from tidemill.features.store import FeatureStore
from tidemill.features.training_set import TrainingSet

__all__ = ["ExternalTable", "FeatureSet", "FeatureStore", "TrainingSet"]
