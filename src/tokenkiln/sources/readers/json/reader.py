"""Reading JSON: one object a line, an array, or objects laid out over several lines."""

import io
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, ClassVar, TextIO

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import HEAD_BYTES, bounded_lines, detect_encoding, open_bytes, open_text
from tokenkiln.records.rows import BadRow, RawRows, Reading, Remark, dump_json, parse_row, too_large
from tokenkiln.sources.reader import Reader
from tokenkiln.sources.readers.json.shapes import ITSELF, WRAPPERS, table_rows, wrapper_key
from tokenkiln.sources.readers.json.values import FENCE, JsonValues

_Reopen = Callable[[], AbstractContextManager[TextIO]]
_LIST_OF_VALUES = re.compile(r"\[\s*[^\s{].*\]")
_FENCE_OR_BLANK = re.compile(rf"\s*(?:{FENCE}\s*)?")
_ONE_OBJECT = re.compile(rf"\s*(?:{FENCE}\s*)?\{{")
_WRAPS = re.compile(rf'"({"|".join(WRAPPERS)})"\s*:\s*\[\s*\{{')
_BY_COLUMN = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:')


class JsonLines(Reader):
    name = "jsonl"
    suffixes: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson", ".jsonlines")
    version = 2
    options = ("encoding", "records")

    def rows(self, path: Path, reading: Reading) -> RawRows:
        reopen: _Reopen = partial(open_text, path, reading.encoding)
        with reopen() as text:
            head = text.read(HEAD_BYTES)
        if len(head) < HEAD_BYTES:
            reopen = partial(io.StringIO, head)
        if reading.records not in (None, ITSELF):
            return _values(reopen, reading, reading.records)
        rows = (_lines if _has_one_row_a_line(head) else _values)(reopen, reading)
        if reading.records is None and _ONE_OBJECT.match(head):
            first = list(islice(rows, 2))
            rows = (
                _only_row(first, head, reopen, reading) if len(first) == 1 else chain(first, rows)
            )
        return rows

    def is_json_lines(self, path: Path, reading: Reading) -> bool:
        if reading.records or (reading.encoding or detect_encoding(path)) != "utf-8":
            return False
        with open_bytes(path) as file:
            start = file.read(HEAD_BYTES)
            head = start.decode("utf-8-sig", "replace")
            if not _has_one_row_a_line(head) or head.lstrip().startswith("```"):
                return False
            if b"\n" in start.strip():
                return True
            # With one row or with CR for line ends, it needs a closer look.
            rest = start.endswith(b"\n") or file.readline(reading.max_record_bytes).endswith(b"\n")
            return b"\r" not in start.strip() and rest and bool(file.read(HEAD_BYTES).strip())


class JsonDocument(JsonLines):
    name = "json"
    suffixes = (".json",)


def _has_one_row_a_line(head: str) -> bool:
    """Told from the content, because .json and .jsonl are each used for the other."""
    lines = [line.rstrip() for line in head.split("\n", 1000) if line.strip()][:20]
    lines = list(dropwhile(lambda line: not line.lstrip().startswith(("[", "{")), lines))
    if not lines:
        return True
    first, rest = lines[0].lstrip(), lines[1:]
    if rest and all(map(_LIST_OF_VALUES.fullmatch, lines[:2])):  # rows of cells, not of documents
        return True
    if first.startswith("["):  # an array, unless it is one stray row above the objects
        return first.endswith("]") and any(line.startswith("{") for line in rest)
    is_indented = bool(rest) and (rest[0].lstrip().startswith('"') or first.endswith("["))
    return not (first.startswith("{") and not first.endswith("}") and is_indented)


def _lines(reopen: _Reopen, reading: Reading) -> RawRows:
    with reopen() as text:
        for number, line in bounded_lines(text, reading.max_record_bytes):
            if line is None:
                yield number, too_large(reading.max_record_bytes)
            elif line[0] == "{" or not _FENCE_OR_BLANK.fullmatch(line):
                yield number, line.rstrip("\n").encode(errors="surrogateescape")


def _values(reopen: _Reopen, reading: Reading, wrapper: str | None = None) -> RawRows:
    with reopen() as text:
        number = 0  # where elements share a line, each has its own number
        for line, row in JsonValues(text, reading.max_record_bytes).rows(wrapper):
            yield (number := max(line, number + 1)), row


def _only_row(only: list[tuple[int, Any]], head: str, reopen: _Reopen, reading: Reading) -> RawRows:
    line, row = only[0]
    if isinstance(row, BadRow):
        _refuse_if_all_records(head, row)
    try:
        whole = parse_row(row, exact=True) if isinstance(row, bytes) else {}
    except BadRow:
        whole = {}
    if whole and (rows := table_rows(whole, reading.header_hint)):
        yield line, Remark("is one object, which was read as a table, as pandas writes them")
        yield from enumerate(map(dump_json, rows), 1)
    elif key := wrapper_key(whole, reading.header_hint):
        yield line, Remark("is one object, and the list in it was read. Set `records` to confirm")
        yield from _values(reopen, reading, key)
    else:
        yield line, row


def _refuse_if_all_records(head: str, bad: BadRow) -> None:
    if _BY_COLUMN.match(head):
        remedy = 'pandas wrote it by column: use to_json(orient="records", lines=True)'
    elif wraps := _WRAPS.search(head):
        remedy = f"If it wraps the records, set the source's `records: {wraps[1]}`"
    else:
        return
    raise DataError(f"the file is one object, which can't be read ({bad}). {remedy}.")
