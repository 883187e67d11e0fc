"""`.str`, `.dt` and `.rolling()`."""

from __future__ import annotations

import datetime
import re
from typing import Any

from tidemill._engine import Error
from tidemill.tables.trees import MICROSECOND, constant
from tidemill.tables.values import Members, Value, op

_SPACES = " \t\n\r\f\v"
_UNITS = {
    "microseconds": ("us",),
    "milliseconds": ("ms",),
    "seconds": ("s", "sec"),
    "minutes": ("min",),
    "hours": ("h",),
    "days": ("d",),
    "weeks": ("w",),
}


def microseconds(duration: Any) -> int:
    """Of a timedelta, or of text such as "7 days", "90min" or "1.5h"."""
    if not isinstance(duration, str):
        if (tree := constant(duration)).get("type") == "duration":
            return int(tree["value"])
    elif found := re.fullmatch(r"\s*(\d+\.?\d*)?\s*([A-Za-z]+)\s*", duration):
        for unit, short in _UNITS.items():
            # In pandas, M and MS are months.
            if found[2].lower() in (unit, unit[:-1], *short) and found[2] not in ("M", "MS"):
                return datetime.timedelta(**{unit: float(found[1] or 1)}) // MICROSECOND
    raise Error(f"{duration!r} is not a duration, such as '30s', '15min', '2h' or '7 days'")


def _is_plain(pattern: Any) -> bool:
    return not (isinstance(pattern, str) and set(pattern) & set(".^$*+?{}[]\\|()"))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise Error(f"a pattern must be plain text, and not a {type(value).__name__}")
    return value


class Text(Members):
    def __init__(self, value: Value) -> None:
        self._value = value

    def lower(self) -> Value:
        return op("lower", self._value)

    def upper(self) -> Value:
        return op("upper", self._value)

    def len(self) -> Value:
        return op("length", self._value).astype(int)

    def strip(self, to_strip: str = _SPACES) -> Value:
        return op("trim", self._value, characters=_text(to_strip))

    def lstrip(self, to_strip: str = _SPACES) -> Value:
        return op("ltrim", self._value, characters=_text(to_strip))

    def rstrip(self, to_strip: str = _SPACES) -> Value:
        return op("rtrim", self._value, characters=_text(to_strip))

    def startswith(self, pat: str) -> Value:
        return op("starts_with", self._value, pattern=_text(pat))

    def endswith(self, pat: str) -> Value:
        return op("ends_with", self._value, pattern=_text(pat))

    def contains(self, pat: str, *, regex: bool = True, na: bool | None = None) -> Value:
        name = "matches" if regex and not _is_plain(pat) else "contains"
        found = op(name, self._value, pattern=_text(pat))
        return found if na is None else found.fillna(na)

    def replace(self, pat: str, repl: str, *, regex: bool = False) -> Value:
        name = "replace_matches" if regex else "replace"
        return op(name, self._value, pattern=_text(pat), replacement=_text(repl))

    def slice(self, start: int | None = None, stop: int | None = None) -> Value:
        return op("slice", self._value, start=start or 0, stop=stop)

    def __getitem__(self, place: Any) -> Value:
        if isinstance(place, int):
            character = self.slice(place, place + 1 or None)
            return op("case", op("not_equal", character, ""), character, None)
        if place.step not in (None, 1):
            raise Error("a slice of text cannot have a step")
        return self.slice(place.start, place.stop)


def _part(name: str) -> Any:
    return property(lambda self: op(name, self._value))


class Time(Members):
    def __init__(self, value: Value) -> None:
        self._value = value

    year, quarter, month, day = map(_part, ("year", "quarter", "month", "day"))
    hour, minute, second = map(_part, ("hour", "minute", "second"))
    dayofweek = day_of_week = weekday = _part("day_of_week")
    dayofyear = day_of_year = _part("day_of_year")

    @property
    def date(self) -> Value:
        return op("cast", self._value, to="date")

    def floor(self, freq: Any) -> Value:
        seconds, rest = divmod(microseconds(freq), 1_000_000)
        if rest:
            raise Error("a time can be floored to whole seconds")
        if seconds > 86_400:
            raise Error("a time can be floored to a day at most")
        return op("floor_time", self._value, seconds=seconds)

    def normalize(self) -> Value:
        return self.floor("1 day")

    def total_seconds(self) -> Value:
        return op("total_seconds", self._value)

    @property
    def days(self) -> Value:
        return (self.total_seconds() // 86_400).astype(int)


class Rolling(Members):
    def __init__(self, args: list[Value], options: dict[str, Any]) -> None:
        self._args = args
        self._options = options

    @classmethod
    def of(
        cls, value: Value, window: Any, min_periods: int | None, on: Any, closed: str
    ) -> Rolling:
        is_duration = isinstance(window, str) or "type" in constant(window)
        if is_duration and on is None:
            raise Error(f"a window of {window!r} needs the times, as in on=_.time")
        size = microseconds(window) if is_duration else window
        if min_periods is None:
            min_periods = size if on is None else 1
        times = [] if on is None else [Value({"column": on}) if isinstance(on, str) else on]
        options = {
            "size": size,
            "min_periods": min_periods,
            "closed": closed,
            "duration": is_duration,
        }
        return cls([value, *times], options)

    def _of(self, name: str) -> Value:
        return op(f"window_{name}", *self._args, **self._options)

    def count(self) -> Value:
        return self._of("count")

    def sum(self) -> Value:
        return self._of("sum")

    def mean(self) -> Value:
        return self._of("mean")

    def min(self) -> Value:
        return self._of("min")

    def max(self) -> Value:
        return self._of("max")

    def var(self) -> Value:
        return self._of("var")

    def std(self) -> Value:
        return op("sqrt", self.var())
