"""An output's index: a row for each record, which says where that came from.

index/train-00003.parquet describes the records of the split's files that are numbered 00003.
"""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tokenkiln.base.errors import DataError
from tokenkiln.output.manifest import Manifest
from tokenkiln.records.ragged import Array

if TYPE_CHECKING:
    import pyarrow as pa

INDEX_FILE = re.compile(r"(?:(.*)/)?index/([^/]+)-\d{5}\.parquet")
"""With the folder of its output, and its split."""


class Origin(NamedTuple):
    """Where a record began. `line` counts from 1, and is a row's number in a table."""

    source: str
    file: str
    line: int


def index_name(split: str, number: int) -> str:
    return f"index/{split}-{number:05d}.parquet"


def index_files(manifest: Manifest, split: str) -> list[str]:
    """In the records' order. An older output has none. A curriculum's split is PART/SPLIT."""
    part, _, split = split.rpartition("/")
    matches = filter(None, map(INDEX_FILE.fullmatch, manifest["files"]))
    return sorted(match[0] for match in matches if match.groups("") == (part, split))


def no_index(folder: object) -> DataError:
    return DataError(
        f"{folder} has no index, since an earlier tokenkiln wrote it. Run its recipe again."
    )


def read_rows(path: Path, rows: Array, columns: list[str]) -> "pa.RecordBatch":
    """Some rows of one index file. Only the row groups that hold them are read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from tokenkiln.records.columns import of_numpy

    try:
        with path.open("rb") as opened:
            file = pq.ParquetFile(opened)
            sizes = np.array(
                [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
            )
            groups = np.searchsorted(np.cumsum(sizes), rows, "right")
            wanted = np.unique(groups)
            table = file.read_row_groups(wanted.tolist(), columns, use_threads=False)
    except (OSError, ValueError, IndexError) as error:
        raise _damaged(path, error) from error
    sizes[wanted] = 0
    chosen = table.take(of_numpy(rows - np.cumsum(sizes)[groups]))
    return pa.record_batch([column.combine_chunks() for column in chosen.columns], columns)


class SplitIndex:
    """One split's index. Its files are mapped at once, so a later refresh doesn't move them."""

    def __init__(self, folder: Path, manifest: Manifest, split: str) -> None:
        self._folder = folder
        self._files = {folder / n: _map(folder / n) for n in index_files(manifest, split)}
        self._groups: list[tuple[Path, Any, int]] = []
        self._starts: list[int] = []
        self._last: tuple[int, Any] = (-1, None)

    def __getstate__(self) -> dict[str, Any]:
        """Open Parquet files can't be sent to a DataLoader's workers."""
        return vars(self) | {"_groups": [], "_starts": [], "_last": (-1, None)}

    def origin(self, record: int) -> Origin:
        self._list_groups()
        at, last = bisect_right(self._starts, record) - 1, self._last
        if last[0] != at:
            self._last = last = at, self._read(at, list(Origin._fields))
        return Origin(*(column[record - self._starts[at]].as_py() for column in last[1].columns))

    def token_counts(self) -> Iterator[Array]:
        """Of the records, a row group at a time."""
        from tokenkiln.records.columns import to_numbers

        self._list_groups()
        for at in range(len(self._groups)):
            yield to_numbers(self._read(at, ["tokens"])["tokens"].combine_chunks())

    def _read(self, at: int, columns: list[str]) -> "pa.Table":
        path, file, group = self._groups[at]
        try:
            return file.read_row_group(group, columns, use_threads=False)
        except (OSError, ValueError) as error:
            raise _damaged(path, error) from error

    def _list_groups(self) -> None:
        import pyarrow.parquet as pq

        if not self._files:
            raise no_index(self._folder)
        if self._starts:
            return
        groups = []
        for path, content in self._files.items():
            try:
                if isinstance(content, OSError):
                    raise content
                file = pq.ParquetFile(content, read_dictionary=["source", "file"])
            except (OSError, ValueError) as error:
                raise _damaged(path, error) from error
            groups += [(path, file, number) for number in range(file.num_row_groups)]
        sizes = (file.metadata.row_group(number).num_rows for _, file, number in groups)
        self._groups, self._starts = groups, [0, *accumulate(sizes)]


def _map(path: Path) -> "pa.Buffer | OSError":
    """Training needs no index, so a missing one is an error only once it is asked."""
    import pyarrow as pa

    try:
        with pa.memory_map(os.fsencode(path)) as file:
            return file.read_buffer()
    except OSError as error:
        return error


def _damaged(path: Path, error: Exception) -> DataError:
    return DataError(f"{path} is missing or damaged ({error}). Run its recipe again.")
