"""The folder of stored results, each named by its content, and the locks that runs share."""

import contextlib
import fcntl
import hashlib
import json
import os
import pathlib
import pickle
import shutil
import struct
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from typing import Any

from tidemill._engine import Error, native
from tidemill.pipeline.fingerprints import Fingerprints, digest_of, is_own_definition
from tidemill.pipeline.results import TABLES, Result, consume, reader_over

#: For another run to finish a module, in seconds.
_PATIENCE = 24 * 3600
_ALL_RUNS = 0


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _size(path: str) -> int:
    files = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    return sum(map(os.path.getsize, files or [path]))


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)


def _model_digest(folder: str) -> str:
    """It leaves out how long each run took, and when."""
    manifest = json.loads(pathlib.Path(folder, "tidemill-model.json").read_bytes())
    facts = json.loads(pathlib.Path(folder, manifest["generation"], "model.json").read_bytes())
    facts["runs"] = [run.get("first_stamp") for run in facts["runs"]]
    return digest_of(facts, [file for file in manifest["files"] if file["name"] != "model.json"])


class _Pickler(pickle.Pickler):
    """A pickle has only the names of classes and functions, whose code is part of the result."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, 5)
        self.definitions: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if is_own_definition(value):
            self.definitions.append(value)
        return NotImplemented


class Cache:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def _path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def find(self, kind: str, digest: str) -> Result | None:
        path = self._path("results", digest)
        return Result(kind, digest, path) if digest and os.path.exists(path) else None

    @contextlib.contextmanager
    def draft(self, kind: str, value: Any) -> Iterator[tuple[Result, int | None]]:
        """Writes it where no run looks, and gives it with its rows. `keep` makes it last."""
        path, rows = self._path("drafts", uuid.uuid4().hex), None
        try:
            if kind in TABLES:
                rows, content = consume(
                    reader_over(value),
                    lambda table: native.write_table(table, path, native.Format.ARROW, None, True),
                )
            elif kind == "model":
                value.save(path)
                own = type(getattr(value, "module", None))
                content = digest_of(
                    _model_digest(path), is_own_definition(own) and Fingerprints().of(own)
                )
            else:
                content = self._pickle(value, path)
            yield Result(kind, digest_of(kind, content), path), rows
        finally:
            remove(path)

    @staticmethod
    def _pickle(value: Any, path: str) -> str:
        with open(path, "w+b") as file:
            try:
                (pickler := _Pickler(file)).dump(value)
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                raise Error(
                    f"its result cannot be stored ({error}); set ephemeral = True"
                ) from None
            file.seek(0)
            os.fsync(file.fileno())
            code = [*map(Fingerprints().of, pickler.definitions)]
            return digest_of(hashlib.file_digest(file, "sha256").hexdigest(), code)

    def keep(self, draft: Result) -> Result:
        path = self._path("results", draft.digest)
        try:
            os.replace(str(draft.path), path)
        except OSError:
            # A model's folder, which another run has stored with the same content.
            if not os.path.isdir(path):
                raise
        _sync(self._path("results"))
        return Result(draft.kind, draft.digest, path)

    def copy_of(self, owner: str, digest: str) -> Result | None:
        """An input's rows in Arrow's form, of which only the latest are kept."""
        for kind in TABLES:
            with contextlib.suppress(FileNotFoundError):
                path = self._path("copies", f"{owner}-{digest}-{kind}")
                return Result(kind, digest, held=Result(kind, digest, path).table())
        return None

    def keep_copy(self, owner: str, digest: str, draft: Result) -> Result:
        table = draft.table()
        for name in os.listdir(self._path("copies")):
            if name.startswith(owner):
                remove(self._path("copies", name))
        os.replace(str(draft.path), self._path("copies", f"{owner}-{digest}-{draft.kind}"))
        return Result(draft.kind, digest, held=table)

    def prune(self, needed: Collection[str]) -> dict[str, int]:
        """While no run is using the cache."""
        paths = [
            self._path(part, name)
            for part in ("results", "copies")
            for name in os.listdir(self._path(part))
            if (name.split("-")[1] if part == "copies" else name) not in needed
        ]
        report = {"results": len(paths), "bytes": sum(map(_size, paths))}
        for path in paths:
            # Half of a model must never stand under its name.
            os.replace(path, draft := self._path("drafts", uuid.uuid4().hex))
            remove(draft)
        return report

    @contextlib.contextmanager
    def in_use(self, on_wait: Callable[[], None], alone: bool = False) -> Iterator[None]:
        # Loading a result may run code, so nobody else may write here.
        os.makedirs(self.folder, 0o700, exist_ok=True)
        for part in ("results", "copies", "drafts"):
            os.makedirs(self._path(part), exist_ok=True)
        with contextlib.suppress(TimeoutError), self._lock(_ALL_RUNS, True, 0, on_wait):
            for name in os.listdir(self._path("drafts")):
                remove(self._path("drafts", name))
        with self._lock(_ALL_RUNS, alone, _PATIENCE, on_wait):
            yield

    def turn(
        self, name: str, on_wait: Callable[[], None]
    ) -> contextlib.AbstractContextManager[None]:
        """Of all runs and threads, one at a time has it."""
        return self._lock(1 + int(digest_of(name)[:12], 16), True, _PATIENCE, on_wait)

    @contextlib.contextmanager
    def _lock(
        self, byte: int, alone: bool, seconds: float, on_wait: Callable[[], None]
    ) -> Iterator[None]:
        def ask(kind: int) -> bool:
            with contextlib.suppress(BlockingIOError):
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, 0, byte, 1, 0))
                return True
            return False

        deadline = time.monotonic() + seconds
        with open(self._path("locks"), "a+b") as file:
            while not ask(fcntl.F_WRLCK if alone else fcntl.F_RDLCK):
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"another run has held {self.folder} for too long")
                on_wait()
                time.sleep(0.05)
            try:
                yield
            finally:
                # A forked child may have the file open still.
                ask(fcntl.F_UNLCK)
