"""Feature stores for the tests, and rows for them."""

import datetime as dt

import pyarrow as pa
import pytest
from tidemill.features import FeatureSet, FeatureStore

START = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
TIMES = pa.timestamp("us", "UTC")


def at(seconds):
    return None if seconds is None else START + dt.timedelta(seconds=seconds)


def users(max_age=None, **options):
    return FeatureSet("users", {"user": "int64"}, {"v": "int64"}, max_age=max_age, **options)


def history(*rows):
    """Each is a value, an event time and perhaps a created time."""
    return pa.table(
        {
            "user": [7] * len(rows),
            "v": pa.array([row[0] for row in rows], pa.int64()),
            "event_timestamp": [at(row[1]) for row in rows],
            "created_timestamp": pa.array([at((*row, None)[2]) for row in rows], TIMES),
        }
    )


def ask(store, *times, feature="users:v", **options):
    asked = pa.table({"user": [7] * len(times), "event_timestamp": [*map(at, times)]})
    return store.get_historical_features(asked, [feature], **options).to_arrow()[-1].to_pylist()


@pytest.fixture
def features(monkeypatch):
    for store in ("OFFLINE", "ONLINE"):
        monkeypatch.delenv(f"TIDEMILL_{store}_STORE", raising=False)
    monkeypatch.setenv("TIDEMILL_HOME", "my home é")
    return FeatureStore()


@pytest.fixture(params=["embedded", "redis"])
def online(request, features, monkeypatch):
    """The same, with each online store. The environment points to it."""
    if request.param == "redis":
        monkeypatch.setenv("TIDEMILL_ONLINE_STORE", request.getfixturevalue("redis").url)
    return FeatureStore()
