"""Python's times and durations, as the engine's milliseconds."""

import datetime as dt
from typing import TypeAlias

from tidemill._engine import native

#: Without a zone, it is UTC.
Time: TypeAlias = str | dt.date
Duration: TypeAlias = str | dt.timedelta


def time_of(name: str, time: Time) -> int:
    return native.time_setting(name, time.isoformat() if isinstance(time, dt.date) else str(time))


def duration_text(duration: Duration) -> str:
    if isinstance(duration, dt.timedelta):
        return f"{duration.total_seconds():f} s"
    return str(duration)


def duration_of(name: str, duration: Duration) -> int:
    return native.duration_setting(name, duration_text(duration))
