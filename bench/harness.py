"""Times whole processes in turn, checks their answers, and prints median ratios."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

TIDEMILL = Path(sys.executable).with_name("tidemill")
PROGRAMS = Path(__file__).with_name("programs")
# A peer that is this many times slower than the best one is timed only once.
HOPELESS = 2.5


@dataclass(frozen=True)
class Settings:
    folder: Path
    rows: int
    rounds: int


@dataclass
class Contender:
    name: str
    command: Sequence[object]
    rows: int
    # Computes, after the timed runs, the figure on which the contenders must agree.
    answer: Callable[[], float]
    # The command prints its own seconds, having first loaded data that a user would already hold.
    times_itself: bool = False
    seconds: list[float] = field(default_factory=list)

    def time(self) -> None:
        started = time.perf_counter()
        output = run(self.command)
        elapsed = time.perf_counter() - started
        self.seconds.append(float(output) if self.times_itself else elapsed)

    @property
    def rate(self) -> float:
        return self.rows / statistics.median(self.seconds)


@dataclass
class Case:
    title: str
    ours: list[Contender]
    peers: list[Contender]
    # The least ratio of our rows/s to the fastest peer's, if there is a target.
    target: float | None
    # How far our answer may fall below that of the fastest peer.
    tolerance: float
    answer_name: str = "AUC"
    # Timed for comparison, but not what the target is set against.
    others: list[Contender] = field(default_factory=list)


def run(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def compare(case: Case, rounds: int) -> bool:
    """Prints the case's figures, and returns whether the answers agree."""
    everyone = case.ours + case.peers + case.others
    # An untimed round fills the page cache, and the peers' own caches.
    for contender in everyone:
        contender.time()
        contender.seconds.clear()
    for _ in range(rounds):
        best = max((peer.rate for peer in case.peers if peer.seconds), default=0)
        for contender in everyone:
            if contender in case.ours or not contender.seconds or contender.rate * HOPELESS > best:
                contender.time()

    best_peer = max(case.peers, key=lambda peer: peer.rate)
    answers = {contender.name: contender.answer() for contender in everyone}
    print(f"\n{case.title}")
    print(f"  {'':36}{'rows':>11}{'seconds':>9}{'rows/s':>11}{case.answer_name:>9}{'ratio':>8}")
    for contender in everyone:
        ratio = contender.rate / best_peer.rate
        verdict = ""
        if contender in case.ours and case.target is not None:
            verdict = f"  target {case.target:.2f}: {'met' if ratio >= case.target else 'MISSED'}"
        seconds = statistics.median(contender.seconds)
        print(
            f"  {contender.name:36}{contender.rows:>11,}{seconds:>9.2f}"
            f"{contender.rate:>11,.0f}{answers[contender.name]:>9.4f}{ratio:>7.2f}x{verdict}",
            flush=True,
        )
    floor = answers[best_peer.name] - case.tolerance
    wrong = [contender.name for contender in case.ours if not answers[contender.name] >= floor]
    if wrong:
        print(f"  DISAGREES with {best_peer.name}: {', '.join(wrong)}")
    return not wrong
