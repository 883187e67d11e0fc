import datetime as dt
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tidemill._engine import native
from tidemill.data import Data, to_dataset
from tidemill.streams import reader_of
from tidemill.times import Duration, Time, duration_of, time_of


@dataclass(frozen=True, repr=False)
class Labelled:
    """Impressions with their labels. Whatever takes a table takes it."""

    _table: pa.Table
    #: `rows`, `positives`, those `waiting`, and the repeated, late and orphan outcomes.
    report: dict[str, int]

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<labelled impressions: {self.report}>"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pa.Table:
        return self._table

    def to_pandas(self) -> Any:
        from tidemill.tables.pandas_holder import PandasHolder

        return PandasHolder.of_arrow(self._table).data


def label(
    impressions: Data,
    outcomes: Data,
    *,
    on: str | Sequence[str],
    window: Duration,
    start: Time | None = None,
    until: Time | None = None,
    timestamp: str = "event_timestamp",
    outcome_timestamp: str | None = None,
    name: str = "label",
    quiet: bool = False,
) -> Labelled:
    """Gives each impression 1 if an outcome with its `on` follows within `window`, or else 0.

    Only those come out whose window closes after `start` and by `until`, which is now by default.
    """
    options = native.LabelOptions(
        [on] if isinstance(on, str) else list(on),
        duration_of("window", window),
        None if start is None else time_of("start", start),
        time_of("until", dt.datetime.now(dt.UTC) if until is None else until),
        timestamp,
        outcome_timestamp or timestamp,
        name,
    )
    rows, report = native.label(to_dataset(impressions), to_dataset(outcomes), options, quiet)
    return Labelled(reader_of(rows).read_all(), json.loads(report))
