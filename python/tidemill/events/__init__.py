"""The event store, and a source for training that cleans it first."""

from tidemill.events.source import EventSource
from tidemill.events.store import EventStore

__all__ = ["EventSource", "EventStore"]
