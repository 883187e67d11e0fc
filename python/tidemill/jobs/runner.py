"""What the manager needs of a place where jobs run."""

import abc
from dataclasses import dataclass
from typing import Any

#: What is stored of a job: docs/formats.md has its fields.
Record = dict[str, Any]

ENDED = ("COMPLETED", "ABORTED", "ERROR")


@dataclass(frozen=True)
class Status:
    #: PENDING, RUNNING, ABORTING, or one of ENDED.
    state: str
    message: str = ""
    #: From 1.
    attempt: int | None = None


class Runner(abc.ABC):
    def check(self, record: Record) -> None:  # noqa: B027
        """Raises for a definition that it could not launch."""

    @abc.abstractmethod
    def launch(self, record: Record, task: dict[str, Any]) -> str:
        """Returns the external id. Called again for the same `launch`, it starts nothing more."""

    @abc.abstractmethod
    def status(self, record: Record) -> Status: ...

    @abc.abstractmethod
    def cancel(self, record: Record) -> bool:
        """Asks it to end, even if its launch was cut short. Returns whether it has."""

    @abc.abstractmethod
    def forget(self, record: Record) -> None:
        """For one that has ended, and whose name will now run elsewhere."""
