"""Takes the modules of one run through their steps, those that are independent at once."""

import concurrent.futures as futures
import functools
import graphlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tidemill._engine import Error
from tidemill.pipeline.context import Surroundings
from tidemill.pipeline.failures import Failure, explained
from tidemill.pipeline.fingerprints import Fingerprints
from tidemill.pipeline.graph import Kind
from tidemill.pipeline.history import RunRecord
from tidemill.pipeline.modules import Input, Output
from tidemill.pipeline.progress import Progress
from tidemill.pipeline.steps import Step, step_for


@dataclass
class Run:
    """`run[Module]` is that module's result. After a dry run, `ran` has those that would run."""

    ran: list[str]
    cached: list[str]
    #: For each that ran.
    reasons: dict[str, str]
    metadata: dict[str, dict[str, Any]] = field(repr=False)
    notes: list[str]
    date: str
    dry_run: bool
    _load: Callable[[Any], Any] = field(repr=False)

    def __getitem__(self, module: Kind | str) -> Any:
        return self._load(module)

    def report(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class Runner:
    def __init__(
        self, edges: Mapping[Kind, list[Kind]], targets: Sequence[Kind], around: Surroundings
    ) -> None:
        self.around = around
        self.steps: dict[str, Step] = {}
        fingerprints = Fingerprints()
        for kind, required in edges.items():
            try:
                node, code = kind(), fingerprints.of(kind)
            except Exception as error:
                raise explained(error, kind.__name__, kind.defined_at()) from error
            upstream = [self.steps[each.__name__] for each in required]
            self.steps[kind.__name__] = step = step_for(node)(node, upstream, code, around)
            step.is_target = kind in targets
        #: For an input, the outputs of this run that write what it reads.
        self._after: dict[Step, list[Step]] = {step: [] for step in self.steps.values()}

    def check(self) -> None:
        """Reports at once all that is known to be wrong."""
        for name in self.around.connections.names:
            self.around.connections.get(name, lenient=True)
        self._for_all(self._check_connection)
        written: dict[Step, str] = {}
        self._for_all(functools.partial(self._check_destination, written))
        self._for_all(functools.partial(self._check_source, written))

    def _for_all(self, check: Callable[[Step], None]) -> None:
        failures = []
        for step in self.steps.values():
            try:
                step.guarded(functools.partial(check, step))
            except Failure as failure:
                failures.append(failure)
        if failures:
            raise failures[0] if len(failures) == 1 else Failure("\n".join(map(str, failures)))

    @staticmethod
    def _check_connection(step: Step) -> None:
        node = step.node
        if node.connection is None:
            return
        connection = step.around.connections.get(node.connection)
        types = {getattr(base, "type", None) for base in type(connection).__mro__}
        if node.connection_types and types.isdisjoint(node.connection_types):
            raise Error(
                f"its connection {node.connection!r} has the type {connection.type}, and it needs "
                + " or ".join(node.connection_types)
            )

    @staticmethod
    def _check_destination(written: dict[Step, str], step: Step) -> None:
        if not isinstance(step.node, Output) or (destination := step.node.destination()) is None:
            return
        for other, place in written.items():
            if place == destination and not (step.node.adds() and other.node.adds()):
                raise Error(f"it and {other.name} both write {destination}")
        written[step] = destination

    def _check_source(self, written: Mapping[Step, str], step: Step) -> None:
        for output, destination in written.items() if isinstance(step.node, Input) else ():
            if not step.node.reads(destination):
                continue
            if not self._leads_to(step, output):
                self._after[step].append(output)
            elif not step.node._may_read_own_output:
                raise Error(f"it would read {destination}, which {output.name} makes from it")
        if not self._after[step]:
            step.node.check()

    def _leads_to(self, first: Step, last: Step) -> bool:
        waiting, seen = [last], {last}
        while waiting:
            step = waiting.pop()
            new = {*step.upstream, *self._after[step]} - seen
            waiting += new
            seen |= new
        return first in seen

    def _sorter(self) -> graphlib.TopologicalSorter[Step]:
        return graphlib.TopologicalSorter({k: [*k.upstream, *v] for k, v in self._after.items()})

    def plan(self) -> None:
        for step in self._sorter().static_order():
            step.guarded(functools.partial(step.plan, self._after[step]))
        for step in reversed(self.steps.values()):
            for each in step.upstream if step.reason else ():
                if each.is_held and not each.reason:
                    each.reason = f"it is ephemeral, and {step.name} needs it"

    def run(self, jobs: int, progress: Progress) -> None:
        index, date = self.around.index, self.around.date
        record, problem = RunRecord(index, str(date)), "it was interrupted"
        try:
            self._settle_all(jobs, progress, record)
            problem = ""
        except Error as error:
            problem = self.around.config.scrubbed(str(error))
            raise
        finally:
            progress.clear()
            settled = [step for step in self.steps.values() if step.entry]
            cached = [step.entry for step in settled if step.entry and not step.reason]
            with index.transaction():
                for entry in cached:
                    index.touch(entry, date.milliseconds, str(date))
                record.finish(len(settled) - len(cached), len(cached), problem or None)

    def _settle_all(self, jobs: int, progress: Progress, record: RunRecord) -> None:
        def settle(step: Step) -> None:
            step.guarded(lambda: step.settle(record, progress))

        sorter = self._sorter()
        if jobs == 1:
            for step in sorter.static_order():
                settle(step)
            return
        sorter.prepare()
        running: dict[futures.Future[None], Step] = {}
        ready: list[Step] = []
        done = 0
        # After a failure no more start, and those that are running may finish.
        with futures.ThreadPoolExecutor(jobs) as pool:
            while sorter.is_active():
                ready += sorter.get_ready()
                while ready and len(running) < jobs:
                    step = ready.pop(0)
                    running[pool.submit(settle, step)] = step
                finished, _ = futures.wait(running, 0.2, futures.FIRST_COMPLETED)
                for future in finished:
                    future.result()
                    sorter.done(running.pop(future))
                done += len(finished)
                if not finished:
                    progress.tick(done)

    def summary(self, load: Callable[[Any], Any]) -> Run:
        steps = list(self._sorter().static_order())
        reasons = {step.name: step.reason for step in steps if step.reason}
        return Run(
            list(reasons),
            [step.name for step in steps if not step.reason],
            reasons,
            {step.name: step.metadata for step in steps if step.reason and step.metadata},
            self.around.notes,
            str(self.around.date),
            self.around.dry_run,
            load,
        )
