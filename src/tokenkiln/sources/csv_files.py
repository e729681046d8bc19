"""Reading CSV and TSV as spreadsheets and scripts write them."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from tokenkiln.errors import DataError
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.sources.rows import BadRow, RawRows, Reading, encode_row, too_large
from tokenkiln.sources.streams import HEAD_BYTES, bounded_lines, open_text

_DELIMITERS = ",\t;|"
_KNOWN_COLUMNS = {*TEXT_FIELDS, "prompt", "chosen", "instruction", "query", "response", "messages"}
_DECLARED = re.compile(r'"?sep=(.)"?[\r\n]')
_SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header_line: int
    names: list[str]
    is_spaced: bool
    confidence: tuple[bool, bool, float]


def read_csv(path: Path, encoding: str, reading: Reading) -> RawRows:
    csv.field_size_limit(min(reading.max_record_bytes, 2**31 - 1))
    with open_text(path, encoding, newline="") as text:
        head = text.read(16 * HEAD_BYTES)
    if not head.strip():
        return
    layout = _detect_layout(head, reading)
    names, width = layout.names, len(layout.names)
    was_converted = cache(partial(_has_only_crlf, path, encoding))
    with open_text(path, encoding, newline="") as text:
        for line, cells in _records(
            text, layout.delimiter, reading.max_record_bytes, layout.is_spaced
        ):
            if line <= layout.header_line:
                continue
            if isinstance(cells, BadRow):
                yield line, cells
            elif len(cells) < width or any(cell.strip() for cell in cells[width:]):
                problem = f"{len(cells)} cell(s) under a header of {width}"
                yield line, BadRow(f"{problem}; check its quotes, or the source's `delimiter`")
            else:
                if any("\r" in cell for cell in cells) and was_converted():
                    cells = [cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells]
                yield line, encode_row(dict(zip(names, cells, strict=False)))


def _has_only_crlf(path: Path, encoding: str) -> bool:
    """If the file has one kind of line end, those in cells are the platform's, not the text's."""
    with open_text(path, encoding) as text:
        while isinstance(text.newlines, str | None) and text.read(HEAD_BYTES):
            pass
        return isinstance(text.newlines, str)


def _records(
    text: TextIO, delimiter: str, most: int, is_spaced: bool = False
) -> Iterator[tuple[int, list[str] | BadRow]]:
    """Rows that aren't blank. After a broken one, reading resumes on its second line."""
    lines = bounded_lines(text, most)
    again: deque[tuple[int, str | None]] = deque()
    used: list[tuple[int, str | None]] = []

    def feed() -> Iterator[str]:
        while numbered := again.popleft() if again else next(lines, None):
            used.append(numbered)
            if numbered[1] is None:
                raise csv.Error("field larger than field limit")
            yield numbered[1]

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=delimiter, strict=True, skipinitialspace=is_spaced
            ):
                if any(map(str.strip, cells)):
                    yield used[0][0], cells
                used.clear()
            return
        except csv.Error as error:
            number, line = used[0]
            if line is None or ("limit" in str(error) and len(used) == 1):
                yield number, too_large(most)
            elif delimiter == "\t":  # TSV is often written without any quoting
                yield number, line.rstrip("\r\n").split("\t")
            else:
                yield number, BadRow(f"broken quoting ({error}); double the quotes inside a cell")
            again.extendleft(reversed(used[1:]))
            used.clear()


def _detect_layout(head: str, reading: Reading) -> _Layout:
    declared = _DECLARED.match(head)
    usual_first = "\t" + _DELIMITERS if reading.format == "tsv" else _DELIMITERS
    candidates = reading.delimiter or (declared[1] if declared else usual_first)
    layouts = [layout for each in candidates if (layout := _layout_with(each, head, reading))]
    best = max(layouts, key=lambda layout: layout.confidence, default=None)
    if best is None or not (best.confidence[0] or all(map(_could_be_name, best.names))):
        raise DataError(
            "found no header row. Add one that names the columns, set the source's `field` to "
            "the text column's name, or set its `format: text` to take each line as a record."
        )
    twice = [name for name, count in Counter(best.names).items() if name and count > 1]
    if twice:
        raise DataError(f"line {best.header_line}: two columns are named '{twice[0]}'. Rename one.")
    return best


def _layout_with(
    delimiter: str, head: str, reading: Reading, is_spaced: bool = False
) -> _Layout | None:
    """The header is the first row with a known name, else the first full row of the usual width."""
    sample = _records(io.StringIO(head, newline=""), delimiter, len(head), is_spaced)
    rows = [
        (line, [cell.strip() for cell in cells])
        for line, cells in islice(sample, _SAMPLE_ROWS)
        if isinstance(cells, list)
    ]
    if not rows:
        return None
    widths = Counter(len(cells) for _, cells in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    known = _KNOWN_COLUMNS | {(reading.header_hint or "text").lower()}
    top = rows[:_MOST_TITLE_ROWS]
    full = [row for row in top if len(row[1]) == usual and _is_filled(row[1])]
    named = [row for row in top if known.intersection(map(str.lower, row[1]))]
    # A cell that reads "text" further down is data, if a plausible header stands above it.
    if full and usual > 1 and all(map(_could_be_name, full[0][1])):
        named = [row for row in named if row[0] <= full[0][0] or _is_title(full[0][1])]
    if not (found := named or full):
        return None
    line, names = found[0]
    header = next(islice(io.StringIO(head, newline=""), line - 1, None))
    if not is_spaced and header.count(delimiter + " ") == header.count(delimiter) > 0:
        return _layout_with(delimiter, head, reading, is_spaced=True)
    while len(names) > 1 and not names[-1]:
        names.pop()
    below = [cells for number, cells in rows if number > line]
    fitting = sum(len(cells) >= len(names) and not any(cells[len(names) :]) for cells in below)
    agreement = fitting / len(below) if below else 1
    return _Layout(delimiter, line, names, is_spaced, (bool(named), len(names) > 1, agreement))


def _is_filled(cells: list[str]) -> bool:
    """A title leaves most cells empty; an unnamed index column leaves only the first."""
    return sum(map(bool, cells)) > len(cells) / 2 or all(cells[1:])


def _could_be_name(cell: str) -> bool:
    return len(cell) <= 64 and len(cell.split()) <= 4 and not cell.endswith((".", "!", "。"))


def _is_title(cells: list[str]) -> bool:
    return any(cell.endswith(":") or re.search(r"\d{4}", cell) for cell in cells)
