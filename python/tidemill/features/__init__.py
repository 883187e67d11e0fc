"""The feature store: features with their history, the same in training sets and online."""

from tidemill.features.definitions import DerivedSet, FeatureSet, WindowSet
from tidemill.features.labels import Labelled, label
from tidemill.features.online import OnlineResponse
from tidemill.features.sources import EventStoreSource, ExternalTable, KafkaSource, PropertySource
from tidemill.features.store import FeatureStore
from tidemill.features.training_set import TrainingSet, list_training_set, read_training_set
from tidemill.features.windows import Window

__all__ = [
    "DerivedSet",
    "EventStoreSource",
    "ExternalTable",
    "FeatureSet",
    "FeatureStore",
    "KafkaSource",
    "Labelled",
    "OnlineResponse",
    "PropertySource",
    "TrainingSet",
    "Window",
    "WindowSet",
    "label",
    "list_training_set",
    "read_training_set",
]
