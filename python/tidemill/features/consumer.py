"""Keeps one set's table and online values up to date with its streams."""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from tidemill._engine import Error, native
from tidemill.features.event_sources import reads_events
from tidemill.features.intake import Intake
from tidemill.features.offline import described
from tidemill.features.online import Online

_PATIENCE_SECONDS = 120


def kafka_settings(given: Mapping[str, Any]) -> dict[str, str]:
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in given.items()}


def open_streams(
    intake: Intake, home: str, event_store: str | None, kafka: Mapping[str, Any] | None
) -> list[native.Stream]:
    """None leaves the event store out, or Kafka."""
    stored, table = intake.stored, intake.table.id
    streams = [native.open_pushes(stored, home)]
    if reads_events(stored):
        if event_store:
            streams.append(native.open_events(stored, table, event_store, intake.mark))
    elif described(stored)["source"] and kafka is not None:
        streams.append(native.open_kafka(stored, table, kafka_settings(kafka)))
    return streams


class Consumer:
    def __init__(self, intake: Intake, online: Online, quiet: bool) -> None:
        self._intake = intake
        self._online = online
        self._quiet = quiet
        self.online_problem: str | None = None

    def run(
        self,
        streams: list[native.Stream],
        interval: int,
        stop: threading.Event | None,
        reload: Callable[[], None],
    ) -> None:
        """Until `stop`, or without it until every stream has caught up."""
        moved = time.monotonic()
        while not (stop and stop.is_set()):
            started, version = time.monotonic(), self._intake.table.version
            caught_up = [self._intake.read(each, interval, self._quiet) for each in streams]
            if stop or self._intake.table.version != version:
                self.follow()
                moved = time.monotonic()
            if all(caught_up) and not stop:
                return
            if time.monotonic() - moved > _PATIENCE_SECONDS:
                raise Error(f"Kafka has not answered for {_PATIENCE_SECONDS} s")
            if stop and all(caught_up):
                stop.wait(started + interval / 1000 - time.monotonic())
            reload()

    def follow(self) -> None:
        """The rows are safe in the table, so a failure here is only told."""
        intake = self._intake
        try:
            intake.table.refresh()
            self._online.follow(intake.stored, intake.table)
            problem = None
        except Error as error:
            problem = str(error)
        if problem and not self.online_problem:
            print(f"The online store is behind until a later try: {problem}", file=sys.stderr)
        elif self.online_problem and not problem:
            print("The online store has caught up.", file=sys.stderr)
        self.online_problem = problem
        for table in (intake.table, intake.letters):
            try:
                table.tidy()
            except Error as error:
                print(f"Small files were not joined: {error}", file=sys.stderr)
