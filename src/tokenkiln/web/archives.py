"""The stage `index_archive`: a WARC or WET file to parts that can be read apart."""

import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import xxhash
from fastwarc.warc import ArchiveIterator, WarcRecord

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import compression_of, open_bytes
from tokenkiln.store.files import BLOCK_BYTES, UNKEYED, InputFile, stamp
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry, changed_while_reading

_UNPACKED = "records.warc"
_WEIGHTS = {"response": 0.5, "resource": 0.5, "conversion": 1.0}
"""The records that are rows, and what a byte of each counts toward a part's size."""
_LONGEST_HEADER = 2**20


class _SharedMemberError(Exception):
    """A record doesn't start a gzip member of its own, so the file can't be cut there."""


@dataclass(frozen=True)
class ArchiveSpan:
    """Whole records, where they lie."""

    digest: str
    first_record: int
    records: int
    offset: int = field(metadata=UNKEYED)
    size: int = field(metadata=UNKEYED)
    path: Path = field(metadata=UNKEYED)

    def pages(self) -> Iterator[tuple[int, WarcRecord]]:
        """Each record that is a row, with its number in the file, from 1."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            records = ArchiveIterator(file, parse_http=False, max_header_len=_LONGEST_HEADER)
            for number, record in enumerate(islice(records, self.records), self.first_record):
                if record.headers.get("WARC-Type") in _WEIGHTS:
                    yield number, record

    def is_unchanged(self) -> bool:
        return _digest(self.path, self.offset, self.size) == self.digest


@stage("index_archive", version=3, libraries=("fastwarc",))
def index_archive(out: Path, file: InputFile, shard_bytes: int, limit: int | None) -> Facts:
    """A file is cut where it lies if it is plain or has a gzip member a record; else unpacked."""
    path = file.content.path
    try:
        try:
            spans = _spans(path, shard_bytes, limit)
        except _SharedMemberError:
            with open_bytes(path) as packed, (out / _UNPACKED).open("wb") as plain:
                shutil.copyfileobj(packed, plain, BLOCK_BYTES)
            spans = _spans(out / _UNPACKED, shard_bytes, limit)
    except DataError as error:
        raise DataError(f"{file.name}: {error}") from error
    if stamp(path) != file.stamp:
        raise changed_while_reading(file.name)
    return {"spans": spans}


def spans_of(index: Entry, file: InputFile) -> list[ArchiveSpan]:
    path = index.file(_UNPACKED).path if _UNPACKED in index.checksums else file.content.path
    return [ArchiveSpan(**span, path=path) for span in index.facts["spans"]]


def _spans(path: Path, shard_bytes: int, limit: int | None) -> list[Facts]:
    starts: list[tuple[int, int]] = []
    held, pages, end = float(shard_bytes), 0, (1, path.stat().st_size)
    for number, offset, weight in _records(path):
        if pages == limit:
            end = number, offset
            break
        if weight is not None:
            if held >= shard_bytes:
                starts.append((number, offset))
                held = 0
            held, pages = held + weight, pages + 1
        end = number + 1, end[1]
    return [
        {
            "digest": _digest(path, offset, stop - offset),
            "first_record": number,
            "records": after - number,
            "offset": offset,
            "size": stop - offset,
        }
        for (number, offset), (after, stop) in zip(starts, [*starts[1:], end], strict=False)
    ]


def _records(path: Path) -> Iterator[tuple[int, int, float | None]]:
    """Each record's number, offset and weight. The library alone ends quietly on a cut file."""
    if (compression := compression_of(path)) not in (None, "gz"):
        raise _SharedMemberError
    with open_bytes(path) as file:
        if not file.read(100).lstrip().startswith(b"WARC/"):
            raise DataError(
                "this is not a web archive: it doesn't start with 'WARC/'. "
                "Download it again, or set the source's `format`."
            )
    number, offset = 0, -1
    with path.open("rb") as file:
        try:
            for record in ArchiveIterator(file, parse_http=False, max_header_len=_LONGEST_HEADER):
                before, offset = offset, record.stream_pos
                starts_member = (
                    offset > before and os.pread(file.fileno(), 3, offset) == b"\x1f\x8b\b"
                )
                if compression and not starts_member:
                    raise _SharedMemberError
                length, weight = (
                    record.content_length,
                    _WEIGHTS.get(record.headers.get("WARC-Type") or ""),
                )
                if not record.headers.get("Content-Length") or record.consume() != length:
                    raise EOFError("a record is shorter than it says")
                number += 1
                yield number, offset, weight and weight * length
            if compression:
                file.seek(max(offset, 0))
                with gzip.open(file) as rest:
                    while rest.read(BLOCK_BYTES):
                        pass
        except (EOFError, OSError, ValueError, zlib.error) as error:
            if getattr(error, "errno", None):  # the disk's fault, not the file's
                raise
            raise DataError(
                f"the archive is truncated or damaged after {number:,} record(s) ({error}). "
                "Download or copy it again."
            ) from error


def _digest(path: Path, offset: int, size: int) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        file.seek(offset)
        for done in range(0, size, BLOCK_BYTES):
            hasher.update(file.read(min(BLOCK_BYTES, size - done)))
    return hasher.hexdigest()
