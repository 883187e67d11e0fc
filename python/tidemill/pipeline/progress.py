"""Tells on standard error how a run is going: with a bar on a terminal, and else in lines."""

import shutil
import sys
import threading
import time
from typing import Any

_BAR = 20
_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Thread-safe."""

    def __init__(self, total: int, quiet: bool) -> None:
        self._total = total
        self._quiet = quiet
        self._terminal = sys.stderr.isatty()
        self._lock = threading.Lock()
        self._running: dict[str, float] = {}
        self._waiting: set[str] = set()
        self._last_line = time.monotonic()

    def note(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._write(f"{line}\n")

    def _write(self, text: str) -> None:
        if not self._quiet:
            with self._lock:
                print("\r\x1b[K" * self._terminal + text, end="", file=sys.stderr, flush=True)

    def waiting(self, name: str) -> None:
        if name not in self._waiting:
            self._waiting.add(name)
            self.note(f"{name}: waiting for another run")

    def started(self, name: str, reason: str) -> None:
        self._running[name] = time.monotonic()
        self.note(f"{name}: {reason}")

    def finished(self, name: str, seconds: float, metadata: dict[str, Any] | None) -> None:
        del self._running[name]
        if metadata is None:
            self.note(f"{name}: the same as before")
            return
        facts = [f"done in {seconds:.1f} s"]
        facts += [f"{rows:,} rows"] if isinstance(rows := metadata.get("rows"), int) else []
        facts += [f"continued from {since}"] if (since := metadata.get("continued_from")) else []
        facts += [f"{dead:,} dead letters"] if (dead := metadata.get("dead_letters")) else []
        facts += [str(note)] if (note := metadata.get("note")) else []
        checks = [each for each in metadata.get("checks", ()) if each["rows"]]
        facts += [f"{each['rows']:,} caught by {each['check']}" for each in checks]
        self.note(f"{name}: {', '.join(facts)}")

    def tick(self, done: int) -> None:
        now = time.monotonic()
        running = ", ".join(f"{k} {now - since:.0f} s" for k, since in self._running.copy().items())
        line = f"{done} of {self._total} modules; {running}"
        if self._terminal:
            bar = ("#" * (_BAR * done // self._total)).ljust(_BAR, ".")
            self._write(f"[{bar}] {line}"[: shutil.get_terminal_size().columns - 1])
        elif now - self._last_line > _SECONDS_BETWEEN_LINES:
            self.note(line)

    def clear(self) -> None:
        self._write("")
