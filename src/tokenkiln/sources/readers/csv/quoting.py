"""Splitting CSV and TSV into rows of cells, where quotes may be broken or mean nothing."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import HEAD_BYTES, bounded_lines
from tokenkiln.records.rows import BadRow, too_large

_Line = tuple[int, str | None]
Rows = Iterator[tuple[int, list[str] | BadRow]]
_QUOTED_OR_BACKSLASH = re.compile(r'(?s)("(?:[^"\\]++|\\.)*+"?)|\\')
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\r\n])"(?:[^"]++|"")*+(?:"(?![^\t\r\n])|\Z)')
_MOST_BROKEN_LINES = 1000
_BLOCK_CHARACTERS = 16 * HEAD_BYTES


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    is_spaced: bool = False
    is_quoted: bool = True
    has_backslashes: bool = False
    """Whether a quote in a quoted cell is written \\", as Spark has it, rather than doubled."""
    width: int = 0
    """How many cells a row has, once that is known."""


def split_rows(text: TextIO, dialect: Dialect, most: int) -> Rows:
    """Rows that aren't blank. Every line of a broken one is read as a row, or reported."""
    lines = bounded_lines(text, most)
    again: deque[_Line] = deque()
    used: list[_Line] = []

    def feed() -> Iterator[str]:
        while numbered := again.popleft() if again else next(lines, None):
            used.append(numbered)
            if (line := numbered[1]) is None:
                raise csv.Error("field larger than field limit")
            yield _escape_bare(line, len(used) > 1) if dialect.has_backslashes else line

    while True:
        try:
            for cells in csv.reader(
                feed(),
                delimiter=dialect.delimiter,
                strict=True,
                skipinitialspace=dialect.is_spaced,
                quoting=csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE,
                escapechar="\\" if dialect.has_backslashes else None,
            ):
                if len(used) > 2 and _swallowed_rows(cells[0], used[1:], dialect):
                    raise csv.Error("a quote opens here, and closes in another row")
                if any(map(str.strip, cells)):
                    yield used[0][0], cells
                used.clear()
            return
        except csv.Error as error:
            (number, line), broke_at_once = used[0], len(used) == 1
            again.extendleft(reversed(used[1:]))
            used.clear()
            if line is None:
                yield number, too_large(most)
            elif "limit" in str(error):
                yield number, BadRow(f"a quote never closes, or the row is {too_large(most)}")
                yield from _rest_of_cell(line, number, again, lines, dialect, most, False)
            elif dialect.delimiter == "\t":  # one unquoted row among quoted ones
                yield number, line.rstrip("\r\n").split("\t")
            else:
                broken = BadRow(f"broken quoting ({error}); double the quotes inside a cell")
                yield number, broken.holding(line)
                yield from _rest_of_cell(line, number, again, lines, dialect, most, broke_at_once)


def _escape_bare(line: str, is_in_quotes: bool) -> str:
    """Outside quotes a backslash is text, which `csv` would drop."""
    whole = '"' * is_in_quotes + line
    escaped = _QUOTED_OR_BACKSLASH.sub(lambda found: found[1] or "\\\\", whole)
    return escaped[is_in_quotes:]


def _are_rows(lines: Iterable[_Line], dialect: Dialect) -> bool:
    filled = (line for _, line in lines if line and line.strip())
    return all(line.count(dialect.delimiter) + 1 == dialect.width for line in filled)


def _swallowed_rows(first_cell: str, later: list[_Line], dialect: Dialect) -> bool:
    """Whether a cell's later lines are the next rows by their numbers: two stray quotes met."""
    if not first_cell.isdecimal() or len(first_cell) > 18:
        return False
    follows = (later[0][1] or "").startswith(f"{int(first_cell) + 1}{dialect.delimiter}")
    return follows and _are_rows(later, dialect)


def _rest_of_cell(
    first: str,
    number: int,
    again: deque[_Line],
    lines: Iterator[_Line],
    dialect: Dialect,
    most: int,
    broke_at_once: bool,
) -> Rows:
    """Where a broken cell closes before another opens, the lines up to there may be parts of it."""
    edge = re.escape(dialect.delimiter)
    opens = re.compile(rf'(?:^|{edge})"(?!["\r\n]|{edge}|$)')
    closes = re.compile(rf'"(?:[\r\n]|{edge}|$)')
    size = 0
    for count in range(1, _MOST_BROKEN_LINES) if first.count('"') % 2 else ():
        again.extend(islice(lines, count > len(again)))
        line = again[count - 1][1] if count <= len(again) else None
        if line is None or opens.search(line) or (size := size + len(line)) > 2 * most:
            return
        if line.count('"') % 2 and closes.search(line):
            rest, start = list(islice(again, count)), first.partition(dialect.delimiter)[0]
            if (broke_at_once and _are_rows(rest, dialect)) or _swallowed_rows(
                start, rest, dialect
            ):
                return
            for at, part in (again.popleft() for _ in range(count)):
                if part and part.strip():
                    yield at, BadRow(f"within the broken quotes of line {number}").holding(part)
            return


def tsv_is_quoted(text: TextIO, width: int) -> bool:
    """In many TSV files a quote is text. The first block with any must fit one reading alone."""
    while (block := text.read(_BLOCK_CHARACTERS)) and '"' not in block:
        block = text.readline(_BLOCK_CHARACTERS)
        if '"' in block:
            block += text.read(_BLOCK_CHARACTERS)
            break
    block = re.sub("\r\n?", "\n", block)
    cells = list(_QUOTED_TSV_CELL.finditer(block))
    if text.read(1):  # the block ends anywhere, perhaps inside a cell
        is_open = cells and cells[-1].end() == len(block)
        block = block[: block.rfind("\n", 0, cells.pop().start() if is_open else None) + 1]
        cells = list(_QUOTED_TSV_CELL.finditer(block))
    rest = _QUOTED_TSV_CELL.sub("\0", block)
    signs = {_shows_quoting(cell, width) for cell in cells} | ({False} if '"' in rest else set())
    # Some writers quote every text, and Excel each one that has a comma.
    is_in_every_row = all("\0" in line for line in rest.split("\n") if line.strip())
    is_for_commas = signs == {None} and "," not in rest and all("," in cell[0] for cell in cells)
    if is_in_every_row or is_for_commas or not signs:
        signs.add(True)
    if len(signs := signs - {None}) != 1:
        raise DataError(
            "its quotes may enclose cells, or be part of the text. Set the source's "
            "`quoted: true` for the first, or `quoted: false` to keep every quote."
        )
    return True in signs


def _shows_quoting(cell: re.Match[str], width: int) -> bool | None:
    """Whether a writer must have put these quotes. None if they may as well be the text's."""
    if not cell[0][1:].endswith('"'):
        return False
    if "\t" not in cell[0] and "\n" not in cell[0]:
        return '""' in cell[0][1:-1] or None
    block = cell.string
    start, end = block.rfind("\n", 0, cell.start()) + 1, block.find("\n", cell.end())
    lines = block[start : end if end >= 0 else None].split("\n")
    if any(line.count("\t") != width - 1 for line in lines):
        return True
    return None if len(lines) == 2 else False  # as they stand, they are whole rows
