"""Inputs and outputs in a folder: CSV, Parquet, JSON lines and Delta."""

import fnmatch
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from tidemill._engine import Error, native
from tidemill.pipeline.modules import Input, Node, Output, TableOutput, Upstream
from tidemill.pipeline.results import consume, relayed
from tidemill.streams import engine_batches, reader_of

_MOST_SCHEMA_BYTES = 16 << 20
_ENDING = re.compile(r"(\.(csv|tsv|txt))?(\.gz|\.zst)?$", re.IGNORECASE)


def wait_out_the_clock(paths: Iterable[str]) -> None:
    """A file's times move in ticks, so a second change within one would not show in its stamp."""
    changed = max((os.stat(path).st_ctime_ns for path in paths), default=0)
    tick = 0.02 if changed % 10**9 else 2.0
    time.sleep(min(max(changed / 1e9 + tick - time.time(), 0), tick))


class _InFolder(Node):
    connection_types = ("dir",)
    needs = ("connection", "path")
    #: Within the connection's folder. It may have `{date}`.
    path: ClassVar[Any] = None

    def url(self, path: Any = None) -> str:
        inside = self.dated(os.fspath(path or self.path))
        if inside.startswith("/") or "://" in inside:
            raise Error(f"the path {inside!r} must be relative to the folder of its connection")
        root, mark, query = str(self.connect()).partition("?")
        return f"{root.rstrip('/')}/{inside.removeprefix('./').rstrip('/')}{mark}{query}"


class _FileInput(_InFolder, Input):
    lazy = True
    #: Those to read, or None for all.
    columns: ClassVar[Sequence[str] | None] = None
    _format: ClassVar[native.Format]
    _may_read_own_output = False

    def _schema(self) -> tuple[bytes, str, str | None, bool | None]:
        return b"", "", None, None

    def _columns(self) -> list[str]:
        return [self.columns] if isinstance(self.columns, str) else list(self.columns or ())

    def check(self) -> None:
        native.TableFiles(self.url())
        native.SchemaFile(*self._schema())

    def reads(self, destination: str) -> bool:
        url = self.url()
        return destination == url or any(
            fnmatch.fnmatchcase(destination, each) for each in (url, f"{url}/*")
        )

    def version(self) -> object:
        files = native.TableFiles(self.url())
        names, partitions = zip(*files.listed(), strict=True)
        contents = files.stamps() if "://" in names[0] else self._checksums(names, files)
        text, _, *options = self._schema()
        return contents, partitions, text, options, self._columns()

    def _checksums(self, names: Sequence[str], files: native.TableFiles) -> list[str]:
        index = self._context.around.index
        stamps = dict(zip(names, files.stamps(), strict=True))
        known = {name: index.checksum(name, stamp) for name, stamp in stamps.items()}
        unknown = [name for name, checksum in known.items() if checksum is None]
        wait_out_the_clock(unknown)
        new = {name: (stamps[name], native.file_checksum(name)) for name in unknown}
        index.put_checksums(new)
        return [checksum or new[name][1] for name, checksum in known.items()]

    def doit(self) -> pa.RecordBatchReader:
        schema = native.SchemaFile(*self._schema())
        rows = reader_of(native.TableFiles(self.url()).read(self._format, schema, self._columns()))
        return relayed(rows.schema, engine_batches(rows))


class CsvInput(_FileInput):
    """`path` is a file, a folder or a glob."""

    _format = native.Format.CSV
    #: The path of its schema file, if that is not NAME.schema beside it.
    schema: ClassVar[str | None] = None
    delimiter: ClassVar[str | None] = None
    header: ClassVar[bool | None] = None

    def _schema_url(self) -> str | None:
        if self.schema:
            return self.url(self.schema)
        path = self.dated(os.fspath(self.path)).rstrip("/")
        whole = re.split(r"/?[^/]*[*?\[]", path)[0]
        beside = [self.url(_ENDING.sub("", whole, 1) + ".schema")] if whole else []
        for url in beside:
            if native.kind_of_file(url) == "file":
                return url
        first = _ENDING.sub("", native.TableFiles(self.url()).listed()[0][0], 1) + ".schema"
        return first if first not in beside and native.kind_of_file(first) == "file" else None

    def _schema(self) -> tuple[bytes, str, str | None, bool | None]:
        url = self._schema_url()
        text = native.read_file(url, _MOST_SCHEMA_BYTES) if url else b""
        return text, url or "", self.delimiter, self.header


class ParquetInput(_FileInput):
    _format = native.Format.PARQUET


class JsonLinesInput(_FileInput):
    _format = native.Format.JSON_LINES


class _FileOutput(_InFolder, Output):
    _format: ClassVar[native.Format]
    delimiter: ClassVar[str | None] = None
    header: ClassVar[bool] = True

    def destination(self) -> str:
        return self.url()

    def check(self) -> None:
        if getattr(self, "mode", "overwrite") != "overwrite":
            raise Error("a file is always replaced; only the output to a table has a mode")
        if "://" not in self.url() and os.path.isdir(self.url()):
            raise Error(f"{self.url()} is a folder, and the output writes one file")

    def state(self) -> object:
        is_there = native.kind_of_file(self.url()) == "file"
        return is_there and native.TableFiles(self.url()).stamps()

    def doit(self, data: Any) -> Mapping[str, Any]:
        options = self.url(), self._format, self.delimiter, self.header
        return {"rows": consume(data, lambda rows: native.write_table(rows, *options))[0]}

    def _write(self, upstream: Upstream) -> Mapping[str, Any] | None:
        return self.doit(upstream.stream())


class CsvOutput(_FileOutput):
    _format = native.Format.CSV


class ParquetOutput(_FileOutput):
    _format = native.Format.PARQUET


class JsonLinesOutput(_FileOutput):
    _format = native.Format.JSON_LINES


def _open_delta(url: str) -> Any:
    from tidemill.delta import Delta

    return Delta.open(url)


def _without_views(schema: pa.Schema) -> pa.Schema:
    """Many of Arrow's own functions cannot take them."""
    plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    return pa.schema([field.with_type(plain.get(field.type, field.type)) for field in schema])


class DeltaInput(_InFolder, Input):
    lazy = True
    columns: ClassVar[Sequence[str] | None] = None
    _opened: Any = None

    def _table(self) -> Any:
        """As it was when this run first looked, whatever is committed meanwhile."""
        self._opened = self._opened or _open_delta(self.url())
        if self._opened is None:
            raise Error(f"there is no Delta table at {self.url()}")
        return self._opened

    def check(self) -> None:
        self._table()

    def reads(self, destination: str) -> bool:
        return destination == self.url()

    def version(self) -> object:
        return self._table().id, self._table().version, self.columns

    def doit(self) -> pa.RecordBatchReader:
        rows = self._table().scan(self.columns and list(self.columns))
        return rows.cast(_without_views(rows.schema))


class DeltaOutput(_InFolder, TableOutput):
    def destination(self) -> str:
        return self.url()

    def state(self) -> object:
        table = _open_delta(self.url())
        return table and (table.id, table.version if self.mode == "overwrite" else None)

    def _write(self, upstream: Upstream) -> Mapping[str, Any] | None:
        from tidemill.delta import Delta

        table = Delta.open(self.url())
        marks = {} if self.mode == "overwrite" else {self._mark(): 0}
        if table and marks and table.mark(self._mark()) is not None and table.bytes:
            return {"note": self.HAS_THEM}
        if self._leaves_alone(table is not None):
            return {"note": self.LEFT_ALONE}
        mode = self.mode.removesuffix("-if-exists")
        consume(upstream.stream(), lambda rows: Delta.write(self.url(), rows, mode, marks))
        return None
