"""One module in one run: whether it must run, running it, and its result for the others."""

from __future__ import annotations

import dataclasses
import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.pipeline import history
from tidemill.pipeline.checks import checked
from tidemill.pipeline.context import Context, Surroundings
from tidemill.pipeline.failures import explained
from tidemill.pipeline.fingerprints import digest_of
from tidemill.pipeline.index import Entry
from tidemill.pipeline.modules import Input, Inputs, Module, Node, Output, Producer
from tidemill.pipeline.progress import Progress
from tidemill.pipeline.results import TABLES, Result, is_lazy, relayed, sort_out


def _plain(value: Any) -> Any:
    """NumPy's and Arrow's numbers, and dates."""
    convert = getattr(value, "as_py", None) or getattr(value, "tolist", None)
    return convert() if convert else str(value)


class Step:
    node: Any

    def __init__(self, node: Node, upstream: list[Step], code: str, around: Surroundings) -> None:
        self.node = node
        self.name = type(node).__name__
        self.upstream = upstream
        self.around = around
        self.context = node._context = Context(self.name, around)
        #: Why it ran, or would. None if it is cached.
        self.reason: str | None = None
        self.entry: Entry | None = None
        self.metadata: dict[str, Any] = {}
        self.is_target = False
        self._parts: dict[str, Any] = {"code": code}
        self._result: Result | None = None
        self._making = threading.RLock()

    def guarded(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except (Exception, SystemExit) as error:
            failure = explained(error, self.name, self.node.defined_at())
            raise failure from failure.__cause__

    # Deciding

    def _look(self) -> None:
        self.context.inputs = {step.name: step.digest for step in self.upstream}
        self._parts["inputs"] = self.context.inputs

    @property
    def digest(self) -> str:
        assert self.entry is not None
        return self.entry.digest

    @property
    def _key(self) -> str:
        return digest_of(self._parts)

    def _changed_reads(self, entry: Entry) -> Iterator[str]:
        return (read for read, then in entry.reads.items() if self.context.now(read) != then)

    def _matching(self) -> Entry | None:
        entries = self.around.index.entries(self.name, self._key)
        return next((each for each in entries if not any(self._changed_reads(each))), None)

    def _loss(self, entry: Entry) -> str | None:
        """Why an entry that matches does not hold."""
        is_gone = entry.kind and not self.around.cache.find(entry.kind, entry.digest)
        return "its result is no longer in the cache" if is_gone else None

    def _decide(self) -> None:
        entry = self._matching()
        if self.around.force:
            self.reason = "it was forced"
        else:
            self.reason = self._loss(entry) if entry else self._difference()
        self.entry = None if self.reason else entry

    def _difference(self) -> str:
        if (last := self.around.index.latest(self.name)) is None:
            failed = history.module_runs(self.around.index, self.name, 1)
            return "it has not yet succeeded" if failed else "it has not run before"
        before, now = last.parts, self._parts
        changed = ["its code"] if before["code"] != now["code"] else []
        changed += [
            name for name, each in now["inputs"].items() if before["inputs"].get(name) != each
        ]
        changed += self._changed_reads(last)
        for part, what in (("version", "its data"), ("slot", "its destination or date")):
            changed += [what] if before.get(part) != now.get(part) else []
        return f"{' and '.join(changed or ['something that it reads'])} changed"

    def plan(self, after: list[Step]) -> None:
        """For a dry run."""
        if pending := [step.name for step in (*self.upstream, *after) if step.reason]:
            last = self.around.index.latest(self.name)
            self._parts["inputs"] = last.parts["inputs"] if last else {}
            is_same = last and last.parts["code"] == self._parts["code"]
            if self.around.force:
                self.reason = "it was forced"
            elif last and is_same and not any(self._changed_reads(last)):
                self.reason = f"{' and '.join(pending)} may change"
            else:
                self._parts = (last.parts if last else {}) | self._parts
                self.reason = self._difference()
            return
        self._look()
        self._decide()

    # Running

    def settle(self, record: history.RunRecord, progress: Progress) -> None:
        self._look()
        self._decide()
        if self.reason is None:
            return
        with self.around.cache.turn(self._turn_name(), lambda: progress.waiting(self.name)):
            # Another run may have done it meanwhile.
            self._decide()
            if self.reason is not None:
                self._run(self.reason, record, progress)

    def _turn_name(self) -> str:
        return f"{self.around.index.pipeline} {self.name}"

    def _run(self, reason: str, record: history.RunRecord, progress: Progress) -> None:
        index, date, started = self.around.index, self.around.date, time.time()
        progress.started(self.name, reason)
        try:
            self._make_held_results()
            entry = self.guarded(self._execute)
        except Error as error:
            with index.transaction():
                # Or else the next run would pass with what this one could not repeat.
                if old := self._matching():
                    index.drop(old)
                message = self.around.config.scrubbed(str(error))
                record.add(self.name, started, reason, self._metadata_text(), message)
            raise
        with index.transaction():
            index.put(entry, date.milliseconds, str(date))
            if self.reason:
                record.add(self.name, started, reason, self._metadata_text())
        self.entry = entry
        progress.finished(self.name, time.time() - started, self.metadata if self.reason else None)

    def _metadata_text(self) -> str:
        def scrubbed(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: scrubbed(each) for name, each in value.items()}
            if isinstance(value, list):
                return [*map(scrubbed, value)]
            return self.around.config.scrubbed(value) if isinstance(value, str) else value

        self.metadata = scrubbed(self.metadata)
        return json.dumps(self.metadata)

    def _describe(self, more: Any) -> None:
        self.metadata |= json.loads(json.dumps(dict(more or {}), default=_plain))

    def _execute(self) -> Entry:
        raise NotImplementedError

    def _new_entry(self, kind: str, digest: str, state: str | None = None) -> Entry:
        slot = self._parts.get("slot")
        reads = dict(self.context.reads)
        return Entry(self.name, self._key, reads, self._parts, slot, state, kind, digest)

    # Results that are not stored

    @property
    def is_held(self) -> bool:
        return False

    def _unstored_upstream(self) -> list[Step]:
        """Through ephemeral modules, each after those that it requires."""
        found: dict[Step, None] = {}
        path = [(self, iter(self.upstream))]
        seen = set()
        while path:
            step = next((each for each in path[-1][1] if each not in seen), None)
            if step is None:
                found[path.pop()[0]] = None
            else:
                seen.add(step)
                path.append((step, iter(step.upstream if step.is_held else ())))
        return [step for step in found if step is not self]

    def _make_held_results(self) -> None:
        """From the first on, since a long chain would overflow the stack."""
        for step in self._unstored_upstream():
            if step.is_held:
                step.result()

    def _require_steady_sources(self) -> None:
        for step in self._unstored_upstream():
            if isinstance(step, InputStep) and step.is_read_in_place:
                step.guarded(step.require_steady)

    def result(self) -> Result:
        with self._making:
            if self._result is None:
                self._result = self.guarded(self._fetch)
            return self._result

    def _fetch(self) -> Result:
        found = self.entry and self.around.cache.find(self.entry.kind, self.entry.digest)
        if not found:
            raise Error("it has no stored result")
        return found

    def value(self) -> Any:
        result = self.result()
        return self.guarded(lambda: result.value(self.node))

    def stream(self) -> pa.RecordBatchReader:
        return self.result().stream()

    def query(self) -> Any:
        """Its result if that has yet to run in a database or in Spark, and else None."""
        return self.result().held if self.result().kind == "lazy" else None

    @property
    def has_result(self) -> bool:
        """Whether it can be had without running the module."""
        return self._result is not None or bool(self.entry and self.entry.kind)


class ProducerStep(Step):
    def _produce(self) -> Any:
        raise NotImplementedError

    def _sorted_and_checked(self, value: Any) -> tuple[str, Any]:
        kind, data = sort_out(value)
        if not self.node.checks:
            return kind, data
        if kind not in TABLES:
            kind, data = "pandas", Result(kind, "", held=data).stream()
        self.metadata["checks"] = []
        return kind, checked(data, self.node.checks, self.metadata["checks"])

    def _judge(self, result: Result, made: Any, rows: int | None) -> None:
        kind = type(self.node)
        if result.kind in TABLES:
            columns = {field.name: str(field.type) for field in made.schema}
            self.metadata |= {"rows": rows, "columns": columns}
        elif result.kind == "model":
            self._describe({"training": made.report})
        if previous := self.context.previous_date():
            self.metadata["continued_from"] = previous
        if kind.metadata is not Producer.metadata:
            self._describe(self.node.metadata(result.value() if result.kind in TABLES else made))
        if kind.validate is not Producer.validate:
            earlier = history.module_runs(self.around.index, self.name, history.MOST, "ran")
            verdict = self.node.validate(self.metadata, [each["metadata"] for each in earlier])
            if isinstance(verdict, str) or not (verdict is None or verdict):
                raise Error(f"validate refused the result: {verdict}")

    def _execute(self) -> Entry:
        kind, data = self._sorted_and_checked(self._produce())
        with self.around.cache.draft(kind, data) as (draft, rows):
            self._require_steady_sources()
            self._judge(draft, data, rows)
            self._result = self.around.cache.keep(draft)
        return self._new_entry(kind, draft.digest)


class ModuleStep(ProducerStep):
    node: Module

    def _produce(self) -> Any:
        return self.node.run(Inputs({type(step.node): step for step in self.upstream}))


class EphemeralStep(ModuleStep):
    """Its entry has only what it read and the digest of what it gave."""

    @property
    def is_held(self) -> bool:
        return True

    def _loss(self, entry: Entry) -> str | None:
        return "it is ephemeral, and was asked for" if self.is_target else None

    def _execute(self) -> Entry:
        return self._new_entry("", self.result().digest)

    def _fetch(self) -> Result:
        self.reason = self.reason or "it is ephemeral, and another needed it"
        value = self._produce()
        if is_lazy(value) and not self.node.checks:
            kind, data = "lazy", value
        else:
            kind, data = self._sorted_and_checked(value)
        if kind in TABLES:
            data = Result(kind, "", held=data).table()
            result = Result(kind, digest_of(kind, native.table_digest(data)), held=data)
        else:
            result = Result(
                kind, digest_of(self._key, sorted(self.context.reads.items())), held=data
            )
        self._require_steady_sources()
        self._judge(result, data, len(data) if kind in TABLES else None)
        return result


class InputStep(ProducerStep):
    node: Input
    #: Its rows have gone to another module straight from their source.
    is_read_in_place = False

    def _version(self) -> str | None:
        version = self.node.version()
        return None if version is None else digest_of(version)

    def _look(self) -> None:
        super()._look()
        refreshes = type(self.node).refresh is not Input.refresh
        if self.around.dry_run and refreshes:
            self._parts["version"] = None
            return
        self.node.refresh()
        self._parts["version"] = self._version()

    def _decide(self) -> None:
        super()._decide()
        last = self.around.index.latest(self.name) if self._parts["version"] is None else None
        if last and last.parts["code"] == self._parts["code"] and not self.around.force:
            self.reason, self.entry = "its data may have changed", None

    @property
    def _is_lazy(self) -> bool:
        kind = type(self.node)
        is_judged = (kind.metadata, kind.validate) != (Producer.metadata, Producer.validate)
        return kind.lazy and self._parts["version"] is not None and not (kind.checks or is_judged)

    def _loss(self, entry: Entry) -> str | None:
        if self._is_lazy and self.is_target and not self.around.dry_run:
            self.entry = entry
            self.result()
        return super()._loss(entry)

    def _produce(self) -> Any:
        doit: Any = self.node.doit
        return doit(*(step.stream() for step in self.upstream))

    def _execute(self) -> Entry:
        if self._is_lazy:
            self.entry = self._new_entry("", digest_of(self._parts["code"], self._parts["version"]))
            if self.is_target:
                self.result()
            return self.entry
        last = self.around.index.latest(self.name)
        entry = super()._execute()
        if last and (last.digest, last.parts["code"]) == (entry.digest, self._parts["code"]):
            self.reason = self.reason if self.around.force else None
        is_steady = self._version() == self._parts["version"]
        # What was read is whole, but no version is known to stand for it.
        return entry if is_steady else dataclasses.replace(entry, key=uuid.uuid4().hex)

    def _require_steady_sources(self) -> None:
        super()._require_steady_sources()
        if type(self.node).lazy:
            self.require_steady()

    def require_steady(self) -> None:
        if self._version() != self._parts["version"]:
            raise Error("its data changed while it was being read; run again")

    def _copy(self) -> Result | None:
        if self.around.force:
            return None
        return self.around.cache.copy_of(digest_of(self._turn_name()), self.digest)

    def _fetch(self) -> Result:
        if not self._is_lazy:
            return super()._fetch()
        if copy := self._copy():
            return copy
        value = self._produce()
        kind, data = ("lazy", value) if is_lazy(value) else sort_out(value)
        if kind not in TABLES:
            self.is_read_in_place = True
            return Result(kind, self.digest, held=data)
        with self.around.cache.draft(kind, data) as (draft, _):
            self.require_steady()
            return self.around.cache.keep_copy(digest_of(self._turn_name()), self.digest, draft)

    def stream(self) -> pa.RecordBatchReader:
        if not self._is_lazy or self._result is not None:
            return super().stream()
        if copy := self._copy():
            return copy.stream()
        self.is_read_in_place = True
        kind, data = self.guarded(lambda: sort_out(self._produce()))
        rows = Result(kind, "", held=data).stream()

        def batches() -> Iterator[pa.RecordBatch]:
            read = iter(rows)
            while (batch := self.guarded(lambda: next(read, None))) is not None:
                yield batch
            # Before an output commits.
            self.guarded(self.require_steady)

        return relayed(rows.schema, batches())


class OutputStep(Step):
    node: Output

    def _look(self) -> None:
        super()._look()
        self._parts["slot"] = digest_of(self.node.destination(), self.node._period())

    def _turn_name(self) -> str:
        return self.node.destination() or super()._turn_name()

    def _loss(self, entry: Entry) -> str | None:
        is_same = entry.state == digest_of(self.node.state())
        return None if is_same else "what it wrote was changed or removed"

    def _execute(self) -> Entry:
        self._describe(self.node._write(self.upstream[0]))
        self._require_steady_sources()
        return self._new_entry("", "", digest_of(self.node.state()))


def step_for(node: Node) -> type[Step]:
    if isinstance(node, Module):
        return EphemeralStep if node.ephemeral else ModuleStep
    return InputStep if isinstance(node, Input) else OutputStep
