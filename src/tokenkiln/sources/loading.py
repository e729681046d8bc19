"""The stage `load`: one file to its shards."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from tokenkiln.errors import DataError
from tokenkiln.records.ledger import Ledger
from tokenkiln.sources.csv_files import read_csv
from tokenkiln.sources.cutting import Cut, cut_lines
from tokenkiln.sources.fields import survey_columns
from tokenkiln.sources.json_files import has_one_row_a_line, read_json_lines, read_json_values
from tokenkiln.sources.plain_files import read_fasta, read_text
from tokenkiln.sources.rows import BadRow, RawRows, Reading, too_large
from tokenkiln.sources.shards import LINE_NUMBER, Shard
from tokenkiln.sources.streams import HEAD_BYTES, compression_of, detect_encoding, open_bytes
from tokenkiln.store.files import BLOCK_BYTES, FileRef, digest_bytes, stamp
from tokenkiln.store.stages import UNKEYED, Facts, stage
from tokenkiln.store.workspace import Entry, changed_while_reading

_ROWS, _LINES = "rows.bin", "lines.bin"
_SURVEYED_ROWS = 1000
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"
_READERS: dict[str, Callable[[Path, str, Reading], RawRows]] = {
    "jsonl": read_json_lines,
    "json": read_json_values,
    "csv": read_csv,
    "tsv": read_csv,
    "text": read_text,
    "fasta": read_fasta,
}


@dataclass(frozen=True)
class InputFile:
    """A user's file: its content, the name that messages use, and its stamp before hashing."""

    content: FileRef
    name: str = field(metadata=UNKEYED)
    stamp: str = field(metadata=UNKEYED)

    def __post_init__(self) -> None:
        # A name that isn't UTF-8, as old archives unpack to, can't be written in a manifest.
        shown = self.name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        object.__setattr__(self, "name", shown)


@stage("load", version=2)
def load(out: Path, file: InputFile, reading: Reading) -> Facts:
    """Plain UTF-8 JSON lines are cut where they lie; anything else is converted first.

    The ledger holds only rows that reach no shard, indexed by their line in the file.
    """
    path, ledger = file.content.path, Ledger(out)
    is_table = reading.format in ("parquet", "arrow")
    facts: Facts = {"container": "arrow" if is_table else "jsonl", "shards": [], "rows": 0}
    try:
        for cut in _cuts(path, reading, out, ledger):
            if cut.data is None:
                ledger.reject(_locate(cut, out).line_of(0), too_large(reading.max_record_bytes))
            else:
                place = [cut.offset, len(cut.data), cut.first_row]
                facts["shards"].append([digest_bytes(cut.data), *place])
    except DataError as error:
        raise DataError(f"{file.name}: {error}") from error
    shards = _shards(out, facts, path, reading)
    rows = (row for shard in shards for _, row in shard.rows(Ledger()))
    untyped = reading.format in ("csv", "tsv")
    columns = survey_columns(islice(rows, _SURVEYED_ROWS), untyped=untyped)
    if reading.limit is not None:
        facts["rows"] = sum(map(_count_rows, shards)) + ledger.dropped.total()
    # Last, or a file that changed midway would be cached under its old digest.
    if stamp(path) != file.stamp:
        raise changed_while_reading(file.name)
    ledger.read = ledger.dropped.total()
    return facts | {"columns": columns} | ledger.close()


def shards_of(loaded: Entry, file: InputFile, reading: Reading) -> list[Shard]:
    return _shards(loaded.path, loaded.facts, file.content.path, reading)


def _shards(folder: Path, facts: Facts, original: Path, reading: Reading) -> list[Shard]:
    path = folder / _ROWS if (folder / _ROWS).exists() else original
    shared: dict[str, Any] = {
        "container": facts["container"],
        "max_record_bytes": reading.max_record_bytes,
        "line_numbers": _line_numbers(folder),
    }
    return [
        Shard(digest, path, offset, size, first_row=first_row, **shared)
        for digest, offset, size, first_row in facts["shards"]
    ]


def _line_numbers(folder: Path) -> Path | None:
    return folder / _LINES if (folder / _LINES).exists() else None


def _locate(cut: Cut, out: Path) -> Shard:
    return Shard("", out, cut.offset, 0, first_row=cut.first_row, line_numbers=_line_numbers(out))


def _count_rows(shard: Shard) -> int:
    ledger = Ledger()
    for _ in shard.rows(ledger):
        pass
    return ledger.read


def _cuts(path: Path, reading: Reading, out: Path, ledger: Ledger) -> Iterator[Cut]:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise DataError("this is a Git LFS pointer, not the data. Run `git lfs pull` there.")
    if reading.format in ("parquet", "arrow"):
        from tokenkiln.sources.arrow_files import cut_table

        yield from cut_table(path, reading, out / _ROWS)
        return
    with _as_json_lines(path, reading, out, ledger).open("rb") as lines:
        yield from cut_lines(lines, reading.shard_bytes, reading.max_record_bytes)


def _as_json_lines(path: Path, reading: Reading, out: Path, ledger: Ledger) -> Path:
    encoding, layout = reading.encoding or detect_encoding(path), reading.format
    if layout in ("json", "jsonl"):
        layout = "jsonl" if has_one_row_a_line(path, encoding) else "json"
    if (layout, encoding, reading.limit) == ("jsonl", "utf-8", None) and _lines_end_in_lf(path):
        if compression_of(path) is None:
            return path
        with open_bytes(path) as source, (out / _ROWS).open("wb") as target:
            shutil.copyfileobj(source, target, BLOCK_BYTES)
        return out / _ROWS
    with (out / _ROWS).open("wb") as rows, (out / _LINES).open("wb") as lines:
        for line, row in islice(_READERS[layout](path, encoding, reading), reading.limit):
            if isinstance(row, BadRow):
                ledger.reject(line, row)
            else:
                rows.write(row + b"\n")
                lines.write(LINE_NUMBER.pack(line))
    return out / _ROWS


def _lines_end_in_lf(path: Path) -> bool:
    with open_bytes(path) as file:
        head = file.read(HEAD_BYTES)
    return b"\n" in head or b"\r" not in head
