"""Reading CSV and TSV as spreadsheets and scripts write them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import ClassVar

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import HEAD_BYTES, detect_encoding, open_text
from tokenkiln.records.rows import BadRow, RawRows, Reading
from tokenkiln.sources.fields import TEXT_FIELDS, is_usual_header
from tokenkiln.sources.reader import Reader
from tokenkiln.sources.readers.csv.quoting import Dialect, Rows, split_rows, tsv_is_quoted

_DELIMITERS = ",\t;|"
_KNOWN_COLUMNS = {*TEXT_FIELDS, "prompt", "chosen", "instruction", "query", "response", "messages"}
# A lone column's first cell is its name only if it is one of these, or is made like a name.
_USUAL_NAME = re.compile(
    r"(?i)(?:\w+ text|sentence|phrase|word|line|body|review|comment|message|title|question|"
    r"answer|description|document|tweet|post|caption|summary|abstract|article|paragraph|quote|"
    r"name|value|input|output|data|utterance|headline|smiles|seq|code|url|column ?\d*)s?|0|\w+_\w+"
)
_DECLARED = re.compile(r'"?sep=(.)"?[\r\n]')
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_ESCAPED_QUOTE = re.compile(r'\\"(?:[^"\r\n]|"\r?\n)')
_FENCE = re.compile(r"\s*```\w*\s*?[\r\n]")
_SAMPLE_CHARACTERS = 16 * HEAD_BYTES
_SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class _Layout:
    dialect: Dialect
    header_line: int
    names: list[str]
    is_plausible: bool
    confidence: tuple[bool, bool, float]


class Csv(Reader):
    name = "csv"
    suffixes: ClassVar[tuple[str, ...]] = (".csv",)
    is_typed = False
    version = 4
    options = ("encoding", "delimiter", "quoted", "column_names")

    def rows(self, path: Path, reading: Reading) -> RawRows:
        return read_csv(path, reading.encoding or detect_encoding(path), reading)


class Tsv(Csv):
    name = "tsv"
    suffixes = (".tsv", ".tab")


def read_csv(path: Path, encoding: str, reading: Reading) -> RawRows:
    csv.field_size_limit(min(reading.max_record_bytes, 2**31 - 1))
    with open_text(path, encoding, newline="") as text:
        head = text.read(_SAMPLE_CHARACTERS)
    if not head.strip():
        return
    layout = _detect_layout(head, reading)
    names, width = layout.names, len(layout.names)
    was_converted = cache(partial(_has_only_crlf, path, encoding))
    dialect = replace(layout.dialect, width=width)
    if reading.quoted is None and dialect.delimiter == "\t" and width > 1:
        with open_text(path, encoding, newline="") as text:
            dialect = replace(
                dialect, is_quoted=dialect.has_backslashes or tsv_is_quoted(text, width)
            )
    with open_text(path, encoding, newline="") as text:
        rows = split_rows(text, dialect, reading.max_record_bytes)
        for line, cells in _without_closing_fence(rows) if _FENCE.match(head) else rows:
            if line <= layout.header_line:
                continue
            if isinstance(cells, BadRow):
                yield line, cells
            elif len(cells) < width or any(cell.strip() for cell in cells[width:]):
                problem = f"{len(cells)} cell(s) under a header of {width}"
                bad = BadRow(f"{problem}; check its quotes, or the source's `delimiter`")
                yield line, bad.holding(dialect.delimiter.join(cells))
            elif not _repeats_header(cells, names):
                if any("\r" in cell for cell in cells) and was_converted():
                    cells = [cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells]
                yield line, dict(zip(names, cells, strict=False))


def _without_closing_fence(rows: Rows) -> Rows:
    held = next(rows)
    for row in rows:
        yield held
        held = row
    if held[1] != ["```"]:
        yield held


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    """As in files joined by `cat`. In a single column, the name could be a text too."""
    return (
        len(names) > 1
        and cells[1].strip() == names[1]
        and [cell.strip(' \ufeff"') for cell in cells[: len(names)]] == names
    )


def _has_only_crlf(path: Path, encoding: str) -> bool:
    """If the file has one kind of line end, those in cells are the platform's, not the text's."""
    with open_text(path, encoding) as text:
        while isinstance(text.newlines, str | None) and text.read(HEAD_BYTES):
            pass
        return isinstance(text.newlines, str)


def _detect_layout(head: str, reading: Reading) -> _Layout:
    declared = _DECLARED.match(head)
    usual_first = "\t" + _DELIMITERS if reading.format == "tsv" else _DELIMITERS
    candidates = reading.delimiter or (declared[1] if declared else usual_first)
    is_quoted = reading.quoted is not False
    layouts = [
        layout
        for each in candidates
        if (layout := _layout_with(Dialect(each, is_quoted=is_quoted), head, reading))
    ]
    best = max(layouts, key=lambda layout: layout.confidence, default=None)
    tied = [each.dialect.delimiter for each in layouts if best and _is_as_good(each, best)]
    if len(set(tied)) > 1 and "\t" not in tied:
        raise DataError(
            f"it is a table whether {tied[0]!r} or {tied[1]!r} parts its cells. "
            "Set the source's `delimiter`."
        )
    if best and _ESCAPED_QUOTE.search(head) and (broken := _broken_rows(best.dialect, head)):
        escaped = replace(best.dialect, has_backslashes=True)
        best = (
            _layout_with(escaped, head, reading) if _broken_rows(escaped, head) < broken else best
        )
    if best is None or not best.is_plausible:
        raise DataError(
            "its first full row looks like no header. If it has none, set the source's "
            "`column_names`, such as [id, text] or [text]. If it has one, perhaps under a title, "
            "set the source's `field` to the text column."
        )
    twice = [name for name, count in Counter(best.names).items() if name and count > 1]
    if twice:
        raise DataError(f"line {best.header_line}: two columns are named '{twice[0]}'. Rename one.")
    return best


def _is_as_good(layout: _Layout, best: _Layout) -> bool:
    return layout.confidence == best.confidence and len(layout.names) > 1 and layout.is_plausible


def _broken_rows(dialect: Dialect, head: str) -> int:
    rows = split_rows(io.StringIO(head, newline=""), dialect, len(head))
    return sum(isinstance(cells, BadRow) for _, cells in rows)


def _layout_with(dialect: Dialect, head: str, reading: Reading) -> _Layout | None:
    """The header is the first row of the table's width, or else the first that has `field`."""
    whole_rows, delimiter = head, dialect.delimiter
    if len(head) == _SAMPLE_CHARACTERS and head.count('"') % 2:  # it ends inside a cell
        opened = [*re.finditer(rf'(?m)(?:^|{re.escape(delimiter)} ?)"(?!")', head)]
        whole_rows = head[: head.rfind("\n", 0, opened[-1].end()) + 1] if opened else head
    marked = _FENCE.match(head) or _DECLARED.match(head)
    opening = len(marked[0].splitlines()) if marked else 0
    sample = split_rows(io.StringIO(whole_rows or head, newline=""), dialect, len(head))
    rows = [
        (line, [cell.strip() for cell in cells])
        for line, cells in islice(sample, _SAMPLE_ROWS)
        if isinstance(cells, list) and not (line <= opening and len(cells) <= 2)
    ]
    if not rows:
        return None
    if given := list(reading.column_names):
        agreement = sum(len(cells) == len(given) for _, cells in rows) / len(rows)
        line = rows[0][0] if rows[0][1] == given else opening
        return _Layout(dialect, line, given, True, (True, True, agreement))
    widths = Counter(len(cells) for _, cells in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    usual = min(
        usual, max(at + 1 for _, row in rows for at, cell in enumerate(row) if cell or not at)
    )
    top, hint = rows[:_MOST_TITLE_ROWS], (reading.header_hint or "").lower()
    full = [
        (line, cells)
        for line, cells in top
        if (len(cells) >= usual and _is_filled(cells[:usual]))
        or (len(cells) > 1 and _has_known_name(cells))  # whatever broken rows follow it
    ]
    hinted = [row for row in top if hint and hint in map(str.lower, row[1])]
    if hinted and sum(hinted[0][0] - 2 <= line < hinted[0][0] for line, _ in full) == 2:
        hinted = []  # within a table, it is a cell that spells the name
    if not (found := hinted or full):
        return None
    line, names = found[0]
    named = bool(hinted) or _has_known_name(names)
    header = next(islice(io.StringIO(head, newline=""), line - 1, None))
    if not dialect.is_spaced and header.count(delimiter + " ") == header.count(delimiter) > 0:
        return _layout_with(replace(dialect, is_spaced=True), head, reading)
    while len(names) > 1 and not names[-1]:
        names.pop()
    below = [cells for number, cells in rows if number > line]
    fitting = sum(len(cells) >= len(names) and not any(cells[len(names) :]) for cells in below)
    agreement = fitting / len(below) if below else 1
    above = [cells for number, cells in rows if opening < number < line]
    has_rival = _has_rival(names, above) or _has_header_below(names, below)
    is_plausible = named or (_could_be_header(names, below) and not has_rival)
    confidence = (named, len(names) > 1, agreement)
    return _Layout(dialect, line, names, is_plausible, confidence)


def _has_known_name(cells: list[str]) -> bool:
    return not _KNOWN_COLUMNS.isdisjoint(map(str.lower, cells))


def _could_be_header(names: list[str], below: list[list[str]]) -> bool:
    """Not if it holds a number (but pandas names columns 0, 1, ...) or a label used below."""
    given = [name for name in names if name]
    if given == [str(number) for number in range(len(given))]:
        return True
    if len(names) == 1 and not _USUAL_NAME.fullmatch(names[0]):
        return False
    others = [cells for cells in below if cells[: len(names)] != names]
    repeated = Counter(
        column
        for cells in others
        for column, (cell, name) in enumerate(zip(cells, names, strict=False))
        if name and cell == name
    )
    return (
        all(map(_could_be_name, names))
        and not any(map(_NUMBER.fullmatch, names))
        and max(repeated.values(), default=0) < 2
    )


def _has_rival(names: list[str], above: list[list[str]]) -> bool:
    """Whether what would be passed over as a title may be the header, and these names a record.

    It is so in a lone column whose texts have bare commas, and where R leaves out a name.
    """
    if any(name.lower() == "id" or _USUAL_NAME.fullmatch(name) for name in names):
        return False
    for cells in above:
        given = [cell for cell in cells if cell]
        is_wide = cells[-1] and len(cells) + 1 >= len(names)
        if (len(given) == 1 or is_wide) and _could_be_header(given, []):
            return True
    return False


def _has_header_below(names: list[str], below: list[list[str]]) -> bool:
    """As under notes such as `Author,Anna`. In a lone column, a name may be a text too."""
    rivals = (cells for cells in below[:_MOST_TITLE_ROWS] if sum(map(bool, cells)) > 1)
    return not is_usual_header(names) and any(map(is_usual_header, rivals))


def _is_filled(cells: list[str]) -> bool:
    """A title leaves most cells empty; an unnamed index column leaves only the first."""
    return sum(map(bool, cells)) > len(cells) / 2 or all(cells[1:])


def _could_be_name(cell: str) -> bool:
    return len(cell) <= 64 and len(cell.split()) <= 4 and not cell.endswith((".", "!", "。"))
