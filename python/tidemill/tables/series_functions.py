"""Users' functions that are written for pandas Series."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.data import pandas_column
from tidemill.tables.pandas_holder import to_pandas
from tidemill.tables.trees import Tree


def call_by_group(
    node: Tree, columns: Sequence[native.Column], order: native.Column, starts: Sequence[int]
) -> tuple[Any, bool]:
    """A value for each row, and whether the function gave one for each group.

    `order` has the rows group by group, and `starts` where each group starts.
    """
    name = node["function"].__name__
    function = node["function"].implementation(
        (pd.Series,), pd.Series, "tables in memory", "pd.Series"
    )
    rows = order.positions()
    ordered = [pd.Series(to_pandas(pa.array(column))).take(rows) for column in columns]
    bounds = list(itertools.pairwise(starts)) or [(0, 0)]
    try:
        results = [node["call"](function, (each.iloc[a:b] for each in ordered)) for a, b in bounds]
    except (LookupError, ValueError):
        if len(starts) > 1:
            raise
        # With no group, it was called only to learn its type.
        return pa.nulls(0), True
    is_summary = all(np.ndim(result) == 0 for result in results)
    if is_summary:
        values = pd.Series(results).repeat([b - a for a, b in bounds])
    else:
        for number, (result, (a, b)) in enumerate(zip(results, bounds, strict=True)):
            if np.ndim(result) != 1 or len(result) != b - a:
                raise Error(f"{name} must return one value, or one for each of the {b - a} rows")
            # As pandas aligns a Series that was sorted.
            index = pd.Index(rows[a:b])
            if isinstance(result, pd.Series) and index.equals(result.index.sort_values()):
                results[number] = result.sort_index()
        values = pd.concat(map(pd.Series, results), ignore_index=True)
    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    return pandas_column(values.take(places)), is_summary
