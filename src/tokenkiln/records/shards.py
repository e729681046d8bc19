"""A shard: a checksummed run of rows, which is what one task works on."""

import io
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tokenkiln.base.memory import shared
from tokenkiln.base.zstd import zstd
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, Row, parse_row, too_large
from tokenkiln.store.files import UNKEYED, FileRef, digest_bytes, read_range
from tokenkiln.store.workspace import changed_while_reading

LINE_NUMBER = struct.Struct("<q")
_BLANK = b" \t\r\n\x0b\x0c\x1a\xef\xbb\xbf"  # with DOS's end-of-file mark and a byte-order mark
FILE_STRIDE = 2**40
"""Where files share a shard, a line number also holds its file's number, times this."""


class Position(NamedTuple):
    """Where a row starts in the user's file, from 1. For Parquet and Arrow, its row number."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    @classmethod
    def among(cls, files: Sequence[str], number: int) -> "Position":
        at, line = divmod(number, FILE_STRIDE)
        return cls(files[at], line)


@dataclass(frozen=True, slots=True)
class Shard:
    """A byte range of JSON lines or of an Arrow stream. Where it lies stays out of cache keys.

    A shard that a step `made` only lists each row's parent in `origin`: layers hold its columns.
    """

    digest: str
    path: Path = field(metadata=UNKEYED)
    offset: int = field(metadata=UNKEYED)
    size: int = field(metadata=UNKEYED)
    container: Literal["jsonl", "arrow", "made"] = "jsonl"
    max_record_bytes: int = 2**62
    first_row: int = field(default=0, metadata=UNKEYED)
    line_numbers: Path | None = field(default=None, metadata=UNKEYED)
    origin: "Shard | None" = field(default=None, metadata=UNKEYED)
    files: tuple[str, ...] = field(default=("",), metadata=UNKEYED, hash=False)
    """The names of the files that were loaded with it. Small files share a shard."""
    compressed_size: int = field(default=0, metadata=UNKEYED)
    """Of the zstd frame at `offset`, if it is one. `size` and `digest` are of what that holds."""

    @classmethod
    def of_file(cls, file: FileRef) -> "Shard":
        """A whole JSONL file that a stage wrote."""
        return cls(file.digest, file.path, 0, file.size)

    @property
    def loaded(self) -> "Shard":
        """This one, or the one from which steps made it."""
        return self.origin.loaded if self.origin else self

    def read(self) -> bytes:
        if self.compressed_size:
            return shared(self, "bytes", lambda: _decompressed(self))
        return self._checked(read_range(self.path, self.offset, self.size))

    def _checked(self, data: bytes) -> bytes:
        if digest_bytes(data) != self.digest:
            raise changed_while_reading(self.path)
        return data

    def rows(
        self, ledger: Ledger, *, exact: bool = False, most_lines: int | None = None
    ) -> Iterator[tuple[int, Row]]:
        """Each good row with its index in the shard. The ledger counts all, and keeps the bad."""
        if self.container == "made":
            ledger.read += (count := self.size // LINE_NUMBER.size)
            return ((index, {}) for index in range(count))
        if self.container == "arrow":
            return self._arrow_rows(ledger)
        return self._json_rows(ledger, exact, most_lines)

    @property
    def numbering(self) -> list[object]:
        """For a key that must hold where its rows lie. An entry's folder is named by a digest."""
        if self.origin:
            return [self.digest, *self.origin.numbering]
        return [self.first_row, self.line_numbers and self.line_numbers.parent.name]

    def position(self, index: int) -> Position:
        """The file and line of a row, or of the row that it was made from."""
        return Position.among(self.loaded.files, int(self.line_numbers_of(np.array([index]))[0]))

    def line_numbers_of(self, indexes: Array) -> Array:
        """The same for many rows, as numbers that hold the file's too."""
        if self.origin:
            return self.origin.line_numbers_of(self.parents_of(indexes))
        rows = self.first_row + indexes.astype(np.int64)
        return _numbers_at(self.line_numbers, rows) if self.line_numbers else rows + 1

    def parents_of(self, indexes: Array) -> Array:
        """In a shard that a step made: the rows of `origin` that these were made from."""
        return _numbers_at(self.path, indexes)

    def _json_rows(
        self, ledger: Ledger, exact: bool, most_lines: int | None
    ) -> Iterator[tuple[int, Row]]:
        most, data = self.max_record_bytes, self.read()
        for index, line in enumerate(islice(io.BytesIO(data), most_lines)):
            try:
                if len(line) > most and len(line.rstrip(b"\r\n")) > most:
                    raise too_large(most)
                row = parse_row(line, exact=exact)
            except BadRow as bad:
                if line.strip(_BLANK):
                    ledger.read += 1
                    ledger.reject(index, bad)
            else:
                ledger.read += 1
                yield index, row

    def _arrow_rows(self, ledger: Ledger) -> Iterator[tuple[int, Row]]:
        from tokenkiln.records.arrow_rows import read_table, table_rows

        for index, row in enumerate(table_rows(read_table(self.read()), self.max_record_bytes)):
            ledger.read += 1
            if isinstance(row, BadRow):
                ledger.reject(index, row)
            else:
                yield index, row


def _decompressed(shard: Shard) -> bytes:
    try:
        frame = read_range(shard.path, shard.offset, shard.compressed_size)
        return shard._checked(zstd.decompress(frame))
    except zstd.ZstdError:
        raise changed_while_reading(shard.path) from None


def _numbers_at(path: Path, positions: Array) -> Array:
    if not len(positions):
        return np.empty(0, np.int64)
    first, count = int(positions.min()), int(np.ptp(positions)) + 1
    data = read_range(path, first * LINE_NUMBER.size, count * LINE_NUMBER.size)
    return np.asarray(np.frombuffer(data, "<i8")[positions - first])
