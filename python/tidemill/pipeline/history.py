"""The record of runs, and of each module that ran or failed in them."""

import datetime as dt
import json
import time
from typing import Any

from tidemill.pipeline.index import Index

MOST = 100


def _text(moment: float) -> str:
    return dt.datetime.fromtimestamp(moment, dt.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class RunRecord:
    """A run that is killed stays "unfinished"."""

    def __init__(self, index: Index, date: str) -> None:
        self._index = index
        self._date = date
        self._started = time.time()
        sql = "INSERT INTO runs (pipeline, date, started, status) VALUES (?, ?, ?, 'unfinished')"
        ((self._id,),) = index.query(
            f"{sql} RETURNING id", index.pipeline, date, _text(time.time())
        )

    def add(
        self, module: str, started: float, reason: str, metadata: str, error: str | None = None
    ) -> None:
        self._index.query(
            "INSERT INTO module_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._id, self._index.pipeline, module, self._date, _text(started)),
            *(
                round(time.time() - started, 3),
                "failed" if error else "ran",
                reason,
                metadata,
                error,
            ),
        )

    def finish(self, ran: int, cached: int, error: str | None) -> None:
        sql = "UPDATE runs SET seconds = ?, status = ?, ran = ?, cached = ?, error = ? WHERE id = ?"
        seconds, status = round(time.time() - self._started, 3), "failed" if error else "done"
        self._index.query(sql, seconds, status, ran, cached, error, self._id)


def runs(index: Index, most: int) -> list[dict[str, Any]]:
    sql = "SELECT * FROM runs WHERE pipeline = ? ORDER BY id DESC LIMIT ?"
    return [dict(row) for row in index.query(sql, index.pipeline, most)]


def module_runs(
    index: Index, module: str, most: int, status: str | None = None
) -> list[dict[str, Any]]:
    sql = """SELECT * FROM module_runs WHERE pipeline = ?1 AND module = ?2
        AND status = COALESCE(?3, status) ORDER BY rowid DESC LIMIT ?4"""
    rows = index.query(sql, index.pipeline, module, status, most)
    return [dict(row) | {"metadata": json.loads(row["metadata"])} for row in rows]


def trainings(index: Index, date: str) -> list[dict[str, Any]]:
    sql = """SELECT module, metadata FROM module_runs
        WHERE pipeline = ? AND date = ? AND status = 'ran' ORDER BY rowid"""
    latest = {row["module"]: row["metadata"] for row in index.query(sql, index.pipeline, date)}
    return [report for text in latest.values() if (report := json.loads(text).get("training"))]
