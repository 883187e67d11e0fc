"""Delta tables. The engine writes and reads their data files, and `deltalake` keeps their logs."""

import contextlib
import os
import time
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction

from tidemill._engine import Error, native

# For writers that race for the next version.
_RETRIES = 200
_PATIENT = CommitProperties(max_commit_retries=_RETRIES)
# A stream commits each second, and all that is retained makes the table slower to open.
_PROPERTIES = {
    "delta.checkpointInterval": "20",
    "delta.logRetentionDuration": "interval 6 hours",
    "delta.deletedFileRetentionDuration": "interval 6 hours",
}
_SMALL_FILE = 8 << 20
_MOST_SMALL_FILES = 100


class Conflict(Error):
    """Another writer committed first, and nothing was changed."""


def _storage_options(url: str) -> dict[str, str]:
    """`deltalake` reads the engine's other variables itself."""
    if url.startswith("gs:") and (emulator := os.environ.get("STORAGE_EMULATOR_HOST")):
        return {"google_base_url": emulator, "google_skip_signature": "true", "allow_http": "true"}
    is_s3 = url.startswith("s3")
    endpoint = os.environ.get("AWS_ENDPOINT_URL" if is_s3 else "AZURE_STORAGE_ENDPOINT", "")
    plain = "://" in url and endpoint.startswith("http:")
    return {"AWS_ALLOW_HTTP" if is_s3 else "allow_http": "true"} if plain else {}


def _with_marks(marks: Mapping[str, int]) -> CommitProperties:
    transactions = [Transaction(lane, mark) for lane, mark in marks.items()]
    return CommitProperties(max_commit_retries=_RETRIES, app_transactions=transactions)


@contextlib.contextmanager
def _errors_of(url: str) -> Iterator[None]:
    try:
        yield
    except CommitFailedError as error:
        raise Conflict(f"the Delta table {url}: {error}") from error
    except (DeltaError, OSError) as error:
        raise Error(f"the Delta table {url}: {error}") from error


class Delta:
    def __init__(self, url: str, table: DeltaTable) -> None:
        self.url = url
        self._table = table
        self._listed: tuple[int, pa.Table] | None = None

    @classmethod
    def open(cls, url: str) -> Self | None:
        if "://" not in url and not os.path.isdir(os.path.join(url, "_delta_log")):
            return None
        with _errors_of(url), contextlib.suppress(TableNotFoundError):
            return cls(url, DeltaTable(url, storage_options=_storage_options(url)))
        return None

    @classmethod
    def with_columns(cls, url: str, schema: pa.Schema) -> Self:
        """Makes the table, or adds the columns that it lacks."""
        if (opened := cls.open(url)) is None:
            with _errors_of(url):
                table = DeltaTable.create(
                    url,
                    schema,
                    mode="ignore",
                    configuration=_PROPERTIES,
                    storage_options=_storage_options(url),
                )
            opened = cls(url, table)
            opened._sync(["_delta_log/" + "0" * 20 + ".json", "_delta_log", ".", "..", "../.."])
        stored = {field.name: field.type for field in opened._table.schema().fields}
        wanted = Schema.from_arrow(schema).fields
        for field in wanted:
            if stored.get(field.name, field.type) != field.type:
                raise Error(f"the Delta table {url} has {field.name!r} with another type")
        if new := [field for field in wanted if field.name not in stored]:
            with opened._committing():
                opened._table.alter.add_columns(new)
        return opened

    @classmethod
    def write(cls, url: str, rows: Any, mode: Any, marks: Mapping[str, int]) -> None:
        """In one commit, which makes the table if need be. `mode` is that of `deltalake`."""
        before = cls.open(url)
        old = set(before._files()["path"].to_pylist()) if before else set()
        with _errors_of(url):
            write_deltalake(
                before._table if before else url,
                rows,
                mode=mode,
                schema_mode="overwrite" if mode == "overwrite" else None,
                storage_options=_storage_options(url),
                commit_properties=_with_marks(marks),
            )
        if after := cls.open(url):
            new = map(urllib.parse.unquote, set(after._files()["path"].to_pylist()) - old)
            after._sync([*new, ".", "..", f"_delta_log/{after.version:020}.json", "_delta_log"])

    @property
    def id(self) -> str:
        return str(self._table.metadata().id)

    @property
    def version(self) -> int:
        return self._table.version()

    @property
    def bytes(self) -> int:
        return sum(self._sizes())

    def refresh(self) -> None:
        with _errors_of(self.url):
            self._table.update_incremental()

    def mark(self, lane: str) -> int | None:
        """As of the last refresh."""
        with _errors_of(self.url):
            return self._table.transaction_version(lane)

    def add(self, files: Sequence[Mapping[str, Any]], marks: Mapping[str, int]) -> None:
        """Commits files that the engine has synced. If another moved a mark, it is a Conflict."""
        if len(files) > 1 and {f["path"] for f in files} - {*native.list_folder(self.url)}:
            raise Error(f"{self.url}: writing took longer than its retention, so nothing is stored")
        now = int(time.time() * 1000)
        actions = [AddAction(f["path"], f["size"], {}, now, True, f["stats"]) for f in files]
        if actions or marks:
            with self._committing():
                self._table.create_write_transaction(
                    [*actions], "append", self._table.schema(), commit_properties=_with_marks(marks)
                )

    def delete(self, condition: str) -> None:
        with self._committing(writes_data=True):
            self._table.delete(condition, commit_properties=_PATIENT)

    def tidy(self) -> None:
        """Joins small files once there are many."""
        if sum(size < _SMALL_FILE // 2 for size in self._sizes()) > _MOST_SMALL_FILES:
            with contextlib.suppress(Conflict):
                self.compact(_SMALL_FILE)

    def compact(self, size: int | None = None) -> dict[str, int]:
        before = len(self._table.file_uris())
        with self._committing(writes_data=True):
            self._table.optimize.compact(target_size=size, commit_properties=_PATIENT)
        with self._committing():
            # It spares what is within its retention, for readers and writers that are running.
            deleted = self._table.vacuum(dry_run=False, full=True)
            self._table.create_checkpoint()
            self._table.cleanup_metadata()
        after = len(self._table.file_uris())
        return {"files_before": before, "files_after": after, "files_deleted": len(deleted)}

    @property
    def names(self) -> list[str]:
        return [field.name for field in self._table.schema().fields]

    def scan(self, columns: list[str] | None = None, condition: str | None = None) -> Any:
        with _errors_of(self.url):
            return pa.RecordBatchReader.from_stream(self._table.scan(columns, condition))

    def history(
        self, columns: list[str], times: str, start: int | None, end: int | None
    ) -> native.Dataset | None:
        """Leaves out files whose `times` are all outside these microseconds."""
        protocol = self._table.protocol()
        needs = {*(protocol.reader_features or ())} - {"timestampNtz"}
        if needs or protocol.min_reader_version == 2 or self._table.metadata().partition_columns:
            return native.Dataset.from_table(self.scan(columns), False)
        files = self._files()

        def bounds(name: str) -> list[int | None]:
            known = name in files.column_names and pa.types.is_timestamp(files[name].type)
            return files[name].cast(pa.int64()).to_pylist() if known else [None] * len(files)

        paths = [
            self._path(path)
            for path, least, most in zip(
                files["path"].to_pylist(),
                bounds(f"min.{times}"),
                bounds(f"max.{times}"),
                strict=True,
            )
            # Other writers cut their statistics to milliseconds.
            if (least is None or end is None or least - 1000 <= end)
            and (most is None or start is None or most + 1000 >= start)
        ]
        return native.Dataset.from_files(paths) if paths else None

    def _sizes(self) -> list[int]:
        return list(self._files()["size_bytes"].to_pylist())

    def _files(self) -> pa.Table:
        if self._listed is None or self._listed[0] != self.version:
            with _errors_of(self.url):
                self._listed = self.version, pa.table(self._table.get_add_actions(flatten=True))
        return self._listed[1]

    def _path(self, logged: str) -> str:
        path = urllib.parse.unquote(logged)
        return path if "://" in logged else f"{self.url}/{path}"

    @contextlib.contextmanager
    def _committing(self, writes_data: bool = False) -> Iterator[None]:
        """`deltalake` syncs nothing."""
        first = self._table.version() + 1
        old = set(self._files()["path"].to_pylist()) if writes_data else set()
        with _errors_of(self.url):
            yield
            self._table.update_incremental()
            if writes_data:
                self._sync([*set(self._files()["path"].to_pylist()) - old, "."])
            versions = range(first - 1, self._table.version() + 1)
            logs = [f"{v:020}.{kind}" for v in versions for kind in ("json", "checkpoint.parquet")]
            self._sync(f"_delta_log/{name}" for name in (*logs, "_last_checkpoint", "."))

    def _sync(self, names: Iterable[str]) -> None:
        for name in () if "://" in self.url else names:
            with contextlib.suppress(FileNotFoundError):
                descriptor = os.open(os.path.join(self.url, name), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
