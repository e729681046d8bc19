"""The stage `load`: one file, a section of a large one, or many small ones, to shards."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import MAGIC_BYTES, compression_of, open_bytes
from tokenkiln.records.cutting import (
    Cut,
    cut_lines,
    cut_stream,
    section_count,
    section_span,
    write_compressed,
)
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import (
    BadRow,
    Details,
    Dropped,
    Reading,
    Remark,
    Row,
    encode_row,
    parse_row,
    too_large,
)
from tokenkiln.records.shards import FILE_STRIDE, LINE_NUMBER, Shard
from tokenkiln.records.views import Holds
from tokenkiln.sources.bad_row_check import looks_bad
from tokenkiln.sources.fields import SURVEYED_ROWS, reading_of, survey_columns, widest
from tokenkiln.sources.files.by_name import is_named_as_archive
from tokenkiln.sources.reader import Reader
from tokenkiln.store.files import InputFile, RangedPath, digest_bytes, stamp
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry, changed_while_reading

_ROWS, _LINES, _SCRATCH = "rows.zst", "lines.bin", "scratch"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"
_PAGE = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<[?!][-x][^>]*>\s*)*<(?:!doctype\s+html|html|head)\b"
)
_MOST_REMARKS = 5
_NO_ARCHIVE = "it is truncated or damaged, since no archive begins like this. Copy it again."


class LoadedShard(NamedTuple):
    shard: Shard
    file: str
    """The first of its files. All have the same text column."""
    columns: dict[str, Holds]
    """Those in the files' first rows."""
    lines: int = 0
    looks_bad: bool = False


@stage("load", version=6, cost="small")
def load(
    out: Path,
    files: Sequence[InputFile],
    readings: Sequence[Reading],
    readers: Sequence[Reader],
    section: int = 0,
) -> Facts:
    """The ledger holds only rows that reach no shard, indexed by their file and line.

    The files have one container, and the first one's limit is for all of them together. Section 0
    tells how many there are, and each counts its lines from its own start.
    """
    loading = _Loading(out, files, readings, readers)
    with _about(files[0]):
        is_plain = len(files) == 1 and readings[0].limit is None
        is_plain = is_plain and readers[0].is_json_lines(loading.in_parts(0), readings[0])
    if is_plain:
        loading.cut_json_lines(section)
    elif readers[0].container == "arrow":
        loading.convert_tables()
    else:
        loading.convert_rows()
    return loading.facts | loading.ledger.close()


def shards_in(
    entry: Entry, files: Sequence[InputFile], reading: Reading, lines_before: int = 0
) -> Iterator[LoadedShard]:
    facts, written = entry.facts, entry.checksums
    path = entry.file(_ROWS).path if _ROWS in written else files[0].content.path
    shared: dict[str, Any] = {
        "container": facts["container"],
        "max_record_bytes": reading.max_record_bytes,
        "line_numbers": entry.file(_LINES).path if _LINES in written else None,
        "files": tuple(file.name for file in files),
    }
    for first_file, columns, cuts in facts["runs"]:
        for digest, offset, size, compressed_size, first_row, lines, is_suspect in cuts:
            place = {"first_row": lines_before + first_row, "compressed_size": compressed_size}
            shard = Shard(digest, path, offset, size, **shared | place)
            yield LoadedShard(shard, files[first_file].name, columns, lines, is_suspect)


@contextmanager
def _about(file: InputFile) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        more = f" Or else {_NO_ARCHIVE}" if _lacks_its_archive(file) else ""
        raise DataError(f"{file.name}: {error}{more}") from error


def refuse_cut_archive(file: InputFile) -> None:
    """It would pass for an empty file. Names are in no key, so no job can tell."""
    if file.content.size < MAGIC_BYTES and _lacks_its_archive(file):
        raise DataError(f"{file.name}: {_NO_ARCHIVE}")


def _lacks_its_archive(file: InputFile) -> bool:
    return is_named_as_archive(file.name) and not compression_of(file.content.path)


@dataclass
class _Run:
    """Neighbouring files that are read by the same columns, and so can share shards."""

    first_file: int
    first_row: int
    start: int
    columns: dict[str, Holds] = field(default_factory=dict)


class _Loading:
    def __init__(
        self,
        out: Path,
        files: Sequence[InputFile],
        readings: Sequence[Reading],
        readers: Sequence[Reader],
    ) -> None:
        self.out, self.files, self.readings, self.readers = out, files, readings, readers
        self.reading, self.ledger = readings[0], Ledger(out)
        self.facts: Facts = {"container": readers[0].container, "runs": [], "remarks": []}
        self.facts |= {"sections": 1, "lines": 0, "rows": 0, "files": 0}

    def in_parts(self, at: int) -> Path:
        """A file's path, for reading a part. Each section's job would else fetch all of it."""
        file = self.files[at].content
        is_large = section_count(file.size, self.reading.shard_bytes) > 1
        return file.path.streamed() if is_large and isinstance(file.path, RangedPath) else file.path

    def cut_json_lines(self, section: int) -> None:
        """A plain file is cut where it lies."""
        sizes = self.reading.shard_bytes, self.reading.max_record_bytes
        with self._reading(0) as whole:
            if compression_of(path := self.in_parts(0)):
                with open_bytes(whole) as source, (self.out / _ROWS).open("wb") as target:
                    cuts = write_compressed(cut_stream(source, *sizes), target)
                    self._add_run(self.out / _ROWS, 0, cuts)
                return
            file_bytes = self.files[0].content.size
            self.facts["sections"] = section_count(file_bytes, sizes[0])
            with path.open("rb") as lines:
                span = section_span(lines, section, file_bytes, sizes[0])
                self._add_run(path, 0, cut_lines(lines, *sizes, *span))

    def convert_rows(self) -> None:
        runs = [_Run(0, 0, 0)]
        scratch = self.out / _SCRATCH  # where a run ends is known only once a file is read
        with scratch.open("wb") as rows, (self.out / _LINES).open("wb") as lines:
            for at in self._wanted():
                begun = _Run(at, lines.tell() // LINE_NUMBER.size, rows.tell())
                with self._reading(at) as path:
                    first = self._write_rows(at, path, rows, lines)
                columns = survey_columns(first, untyped=not self.readers[at].is_typed)
                if columns and runs[-1].columns:
                    runs += [begun] * (reading_of(columns) != reading_of(runs[-1].columns))
                for name, holds in columns.items():
                    runs[-1].columns[name] = widest([holds, runs[-1].columns.get(name, holds)])
            stops = [*(run.start for run in runs[1:]), rows.tell()]
        sizes = self.reading.shard_bytes, self.reading.max_record_bytes
        with scratch.open("rb") as written, (self.out / _ROWS).open("wb") as target:
            for run, stop in zip(runs, stops, strict=True):
                cuts = cut_lines(written, *sizes, run.start, stop, run.first_row)
                stored = write_compressed(cuts, target)
                self._add_run(self.out / _ROWS, run.first_file, stored, run.columns)
        scratch.unlink()

    def convert_tables(self) -> None:
        from tokenkiln.sources.table_cutting import cut_table

        def numbered(lines: BinaryIO) -> Iterator[tuple[int, Any]]:
            for at in self._wanted():
                number = at * FILE_STRIDE + 1
                with self._reading(at) as path:
                    for batch in self.readers[at].batches(path, self.readings[at], scratch):
                        batch = batch.slice(0, self._room())
                        lines.write(np.arange(number, number := number + len(batch)).tobytes())
                        self.facts["rows"] += len(batch)
                        yield at, batch
                        if self._room() == 0:
                            break

        def cuts(batches: Iterable[Any]) -> Iterator[Cut]:
            row = self.facts["lines"]
            for data, count in cut_table(batches, self.reading.shard_bytes):
                yield Cut(0, row, count, data)
                row += count

        scratch = self.out / _SCRATCH
        with (self.out / _ROWS).open("wb") as rows, (self.out / _LINES).open("wb") as lines:
            for _, alike in groupby(numbered(lines), lambda each: each[1].schema):
                first_file = self.facts["files"] - 1
                stored = write_compressed(cuts(batch for _, batch in alike), rows)
                self._add_run(self.out / _ROWS, first_file, stored)
                # Where a row lies tells something about it, but isn't its text.
                self.facts["runs"][-1][1] |= {
                    k: "other" for k, _ in self.readings[first_file].partition
                }
        scratch.unlink(missing_ok=True)
        if len(self.files) == 1:  # its rows are numbered as they lie
            (self.out / _LINES).unlink()

    def _room(self) -> int | None:
        return None if self.reading.limit is None else self.reading.limit - self.facts["rows"]

    def _wanted(self) -> Iterator[int]:
        return (at for at in range(len(self.files)) if self._room() != 0)

    @contextmanager
    def _reading(self, at: int) -> Iterator[Path]:
        file = self.files[at]
        self.facts["files"] = at + 1
        with _about(file):
            _refuse_stand_in(self.in_parts(at), self.readings[at])
            yield file.content.path
        # Last, or a file that changed midway would be cached under its old digest.
        if stamp(file.content.path) != file.stamp:
            raise changed_while_reading(file.name)

    def _write_rows(self, at: int, path: Path, rows: BinaryIO, lines: BinaryIO) -> list[Row]:
        """Returns the file's first good rows, with long texts cut short."""
        first: list[Row] = []
        most, room, count = self.reading.max_record_bytes, self._room(), 0
        for line, row in self.readers[at].rows(path, self.readings[at]):
            if isinstance(row, Remark):
                self.facts["remarks"] = [*self.facts["remarks"], [at, str(row)]][:_MOST_REMARKS]
                continue
            if isinstance(row, Details):
                details = self.facts.setdefault("details", {})
                details[row.topic] = dict(Counter(details.get(row.topic)) + row.counts)
                continue
            number, encoded = (
                at * FILE_STRIDE + line,
                encode_row(row) if isinstance(row, dict) else row,
            )
            if isinstance(encoded, bytes) and len(encoded) <= most:
                rows.write(encoded + b"\n")
                lines.write(LINE_NUMBER.pack(number))
                if len(first) < SURVEYED_ROWS and count < 20 * SURVEYED_ROWS:
                    first += _outline(row if isinstance(row, dict) else encoded)
            else:
                self._leave_out(number, too_large(most) if isinstance(encoded, bytes) else encoded)
            if (count := count + 1) == room:
                break
        self.facts["rows"] += count
        return first

    def _leave_out(self, number: int, why: BadRow | Dropped) -> None:
        if isinstance(why, BadRow):
            self.ledger.reject(number, why)
        else:
            self.ledger.drop(number, str(why))
        if why.row is not None:
            self.ledger.hold(number, why.row)

    def _add_run(
        self,
        path: Path,
        first_file: int,
        cuts: Iterable[Cut],
        columns: dict[str, Holds] | None = None,
    ) -> None:
        """Without `columns`, they are surveyed from the shards."""
        listed, first = [], list[Row]()
        container, most = self.readers[0].container, self.reading.max_record_bytes
        for cut in cuts:
            self.facts["lines"] += cut.count
            if cut.data is None:
                self.ledger.reject(cut.first_row + 1, too_large(most))
                continue
            digest, size = digest_bytes(cut.data), len(cut.data)
            is_suspect = container == "jsonl" and looks_bad(cut.data)
            packed = cut.compressed_size
            listed.append([digest, cut.offset, size, packed, cut.first_row, cut.count, is_suspect])
            if columns is None and len(first) < SURVEYED_ROWS:
                shard = Shard(
                    digest, path, cut.offset, size, container, most, compressed_size=packed
                )
                lines = 2 * SURVEYED_ROWS if is_suspect else None
                good = islice(shard.rows(Ledger(), most_lines=lines), SURVEYED_ROWS - len(first))
                first += (outline for _, row in good for outline in _outline(row))
        surveyed = survey_columns(first, untyped=False) if columns is None else columns
        self.facts["runs"].append([first_file, surveyed, listed])


def _outline(row: Row | bytes) -> list[Row]:
    """As much of a row as a survey needs, since a thousand whole ones may be large. Or nothing."""
    try:
        whole = parse_row(row) if isinstance(row, bytes) else row
    except BadRow:
        return []
    return [{k: v[:200] if isinstance(v, str | list) else v for k, v in whole.items()}]


def _refuse_stand_in(path: Path, reading: Reading) -> None:
    with path.open("rb", buffering=0) as file:
        head = file.read(1024)
    if head.startswith(_LFS_POINTER):
        raise DataError("this is a Git LFS pointer, not the data. Run `git lfs pull` there.")
    if reading.is_from_web and _PAGE.match(head):
        raise DataError(
            f"the server answered with an HTML page, not a {reading.format} file. It may ask for a "
            "login, or only show the file: give the URL of the raw file. To read the page itself, "
            "set the source's `format: html`."
        )
