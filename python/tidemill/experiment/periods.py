"""The intervals of a schedule, in UTC."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from croniter import croniter

from tidemill._engine import Error

_SECOND = dt.timedelta(seconds=1)


class Period(NamedTuple):
    start: dt.datetime
    end: dt.datetime

    def __str__(self) -> str:
        return text_of(self.start)


def text_of(moment: dt.datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


def in_utc(name: str, moment: object) -> dt.datetime:
    if not isinstance(moment, dt.datetime) or moment.utcoffset() is None:
        raise Error(f"{name} must be a datetime with a time zone, such as tzinfo=datetime.UTC")
    return moment.astimezone(dt.UTC).replace(microsecond=0)


def checked_interval(interval: object) -> int | str:
    """Seconds, or a cron line."""
    if isinstance(interval, dt.timedelta) and interval >= _SECOND and not interval % _SECOND:
        return interval // _SECOND
    if isinstance(interval, str) and len(interval.split()) in (1, 5):
        line = {"@quarterly": "0 0 1 */3 *"}.get(interval, interval)
        try:
            croniter(line, now()).get_next()
        except ValueError:
            pass
        else:
            return line
    raise Error(
        "schedule_interval must be a timedelta of whole seconds, a cron line of five fields, or "
        f"one such as @daily; not {interval!r}"
    )


@dataclass(frozen=True)
class Schedule:
    interval: int | str
    #: The first period starts at or after it.
    start: dt.datetime
    #: The last starts at or before it.
    end: dt.datetime | None = None

    def _after(self, moment: dt.datetime) -> dt.datetime:
        if isinstance(self.interval, str):
            return dt.datetime.fromtimestamp(croniter(self.interval, moment).get_next(), dt.UTC)
        length = self.interval * _SECOND
        return self.start + ((moment - self.start) // length + 1) * length

    def periods(self, since: dt.datetime | None = None) -> Iterator[Period]:
        """Those that start at or after `since`."""
        start = self._after(max(since or self.start, self.start) - _SECOND)
        while self.end is None or start <= self.end:
            yield (period := Period(start, self._after(start)))
            start = period.end

    def at(self, start: dt.datetime) -> Period:
        period = next(self.periods(start), None)
        if period is None or period.start != start:
            after = f"; the next starts at {period}" if period else ", or later"
            raise Error(f"no period starts at {text_of(start)}{after}")
        return period
