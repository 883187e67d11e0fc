"""`extra_dag_conf`, which is checked here since Airflow ignores a misspelt name."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from tidemill._engine import Error
from tidemill.tables.values import missing

_DEFAULTS = {
    "depends_on_past": True,
    "retries": 2,
    "retry_delay": 60,
    "max_active_runs": 1,
    "is_paused_upon_creation": False,
}
DURATIONS = ("retry_delay", "max_retry_delay", "execution_timeout", "dagrun_timeout")
OF_THE_DAG = ("description", "tags", "max_active_runs", "dagrun_timeout", "is_paused_upon_creation")
_KINDS: dict[str, Any] = {
    **dict.fromkeys(DURATIONS, int | float),
    **dict.fromkeys(("retries", "max_active_runs", "pool_slots", "priority_weight"), int),
    **dict.fromkeys(("description", "pool", "queue", "weight_rule", "executor"), str),
    **dict.fromkeys(("depends_on_past", "is_paused_upon_creation", "wait_for_downstream"), bool),
    **dict.fromkeys(("email_on_failure", "email_on_retry"), bool),
    "retry_exponential_backoff": int | float,
    "email": str | list,
    "tags": list,
    "executor_config": dict,
}


def checked_settings(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """With the defaults, and durations as seconds."""
    settings: dict[str, Any] = dict(_DEFAULTS)
    for name, value in (given or {}).items():
        if name not in _KINDS:
            raise missing("setting", name, _KINDS)
        is_duration = name in DURATIONS and isinstance(value, dt.timedelta)
        settings[name] = plain = value.total_seconds() if is_duration else value
        if not isinstance(plain, _KINDS[name]) or (isinstance(plain, int | float) and plain < 0):
            hint = "; give a timedelta or seconds" if name in DURATIONS else ""
            raise Error(f"{name} cannot be {value!r}{hint}")
    return settings
