"""The same click logs in each contender's own format, written once and kept."""

import functools
import string
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bench import clicks

LETTERS = string.ascii_letters[: len(clicks.RANGES)]


def write_tsv(file, rows: pa.Table, header: bool = False) -> None:
    options = pyarrow.csv.WriteOptions(
        include_header=header, delimiter="\t", quoting_style="none", quoting_header="none"
    )
    pyarrow.csv.write_csv(rows, file, options)


class ClickFiles:
    """`rows` training rows, and test rows from the same distribution."""

    TEST_ROWS = 200_000

    def __init__(self, folder: Path, rows: int):
        self.folder = folder
        self.rows = rows

    def train(self, kind: str) -> Path:
        return self._file(f"train-{self.rows}.{kind}", kind, lambda: clicks.chunks(self.rows, 1))

    def test(self, kind: str) -> Path:
        return self._file(f"test-{self.rows}.{kind}", kind, self._test_chunks)

    @functools.cached_property
    def test_labels(self) -> np.ndarray:
        return np.concatenate([chunk.labels for chunk in self._test_chunks()])

    def _test_chunks(self):
        return clicks.chunks(self.TEST_ROWS, 2)

    def _file(self, name: str, kind: str, chunks: Callable[[], Iterator[clicks.Chunk]]) -> Path:
        path = self.folder / name
        if not path.exists():
            partial = path.with_suffix(".partial")
            with partial.open("wb") as file:
                getattr(self, f"_write_{kind}")(file, chunks())
            partial.rename(path)
        return path

    @functools.cached_property
    def _numbering(self) -> list[np.ndarray]:
        """For each column, rank to id. Ids run from 1 without gaps; 0 is missing or unseen."""
        seen = [np.zeros(size + 1, bool) for size in clicks.RANGES]
        for chunk in clicks.chunks(self.rows, 1):
            for column, ranks in zip(seen, chunk.ranks, strict=True):
                column[ranks[ranks >= 0]] = True
        firsts = np.cumsum([0] + [column.sum() for column in seen[:-1]])
        return [(first + c.cumsum()) * c for first, c in zip(firsts, seen, strict=True)]

    def _ids(self, chunk):
        return [ids[ranks] for ids, ranks in zip(self._numbering, chunk.ranks, strict=True)]

    def _write_tsv(self, file, chunks):
        for number, chunk in enumerate(chunks):
            write_tsv(file, clicks.table(chunk), header=number == 0)

    def _write_parquet(self, file, chunks):
        pyarrow.parquet.write_table(pa.concat_tables(map(clicks.table, chunks)), file)

    def _write_npy(self, file, chunks):
        rows = [np.column_stack([c.labels, *self._ids(c)]).astype(np.int32) for c in chunks]
        np.save(file, np.concatenate(rows))

    def _write_vw(self, file, chunks, head="|f", cell="{}"):
        for chunk in chunks:
            cells = clicks.table(chunk).columns[1:]
            heads = np.where(chunk.labels, f"1 {head}".strip(), f"-1 {head}".strip())
            _write_lines(file, heads, cells, [cell.format(letter) for letter in LETTERS])

    def _write_vwfields(self, file, chunks):
        self._write_vw(file, chunks, head="", cell="|{} ")

    def _write_libsvm(self, file, chunks, cell=""):
        for chunk in chunks:
            cells = [pa.array(ids, mask=ids == 0) for ids in self._ids(chunk)]
            prefixes = [cell.format(column) for column in range(len(cells))]
            _write_lines(file, chunk.labels.astype(str), cells, prefixes, ":1")

    def _write_libffm(self, file, chunks):
        self._write_libsvm(file, chunks, cell="{}:")


def _write_lines(file, heads, cells, prefixes, suffix=""):
    tokens = [
        pc.binary_join_element_wise(prefix, values.cast(pa.string()), suffix, "")
        for prefix, values in zip(prefixes, cells, strict=True)
    ]
    lines = pc.binary_join_element_wise(pa.array(heads), *tokens, " ", null_handling="skip")
    write_tsv(file, pa.table([lines], names=["line"]))
