"""Excel and OpenDocument workbooks. Cells are read as text, as they are from a CSV export."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenkiln.base.errors import DataError, suggestion
from tokenkiln.base.streams import open_bytes
from tokenkiln.records.rows import BadRow, RawRows, Reading, Row
from tokenkiln.sources.fields import is_usual_header
from tokenkiln.sources.reader import Reader
from tokenkiln.sources.workbook_xml import Merges, formula_without_result, ods_merges

Cells = dict[int, Any]
"""A row's filled cells, by their column's number from 0."""
_SAMPLE_ROWS, _MOST_TITLE_ROWS = 200, 20
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")


@dataclass(frozen=True)
class Excel(Reader):
    name = "excel"
    suffixes: ClassVar[tuple[str, ...]] = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    is_typed = False
    version = 2
    options = ("sheet", "column_names")
    libraries = ("python-calamine",)

    sheet: str | None = None
    field: str | None = None

    @classmethod
    def of(cls, source: Any) -> Self:
        return cls(getattr(source, "sheet", None), source.field)

    def rows(self, path: Path, reading: Reading) -> RawRows:
        with open_bytes(path) as file:  # a download's name doesn't tell its kind
            book = file.read()
        sheet = _open_sheet(book, self.sheet)
        if cell := formula_without_result(book, sheet.name):
            raise DataError(
                f"cell {cell} has a formula whose result was never saved. "
                "Open the workbook in Excel or LibreOffice, and save it."
            )
        rows = _filled_rows(sheet, _merges(book, sheet))
        if not (sample := list(islice(rows, _SAMPLE_ROWS))):
            return
        if reading.column_names:
            left = min(min(cells) for _, cells in sample)
            header_line, names = 0, dict(enumerate(reading.column_names, left))
        else:
            header_line, names = _header(sample, self.field)
        for line, cells in chain(sample, rows):
            is_header = len(names) > 1 and _names_in(cells) == names
            if line > header_line and not is_header:
                yield line, _row(line, cells, names)


def _open_sheet(content: bytes, wanted: str | None) -> Any:
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(BytesIO(content))
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        if wanted is not None:
            if wanted not in (names := [sheet.name for sheet in sheets]):
                raise DataError(f"it has no sheet '{wanted}'. {suggestion(wanted, names)}")
            return _sheet(book, wanted)
        visible = (s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible)
        filled = [s for name in visible if next(_filled_rows(s := _sheet(book, name), {}), None)]
    except calamine.PasswordError:
        raise DataError("this workbook has a password. Save a copy without one.") from None
    except calamine.CalamineError as error:
        raise DataError(
            f"can't be read as a workbook ({error}). Delete any cell that lies far from the table "
            "and save it again as .xlsx, or set the source's `format`."
        ) from error
    if len(filled) != 1:
        listed = ", ".join(f"'{sheet.name}'" for sheet in filled or sheets)
        problem = "several sheets are filled" if filled else "no visible sheet is filled"
        raise DataError(
            f"{problem}: {listed}. Set the source's `sheet` to one. "
            "To read several, list the file once for each."
        )
    return filled[0]


def _sheet(book: Any, name: str) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in .ods
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merges(book: bytes, sheet: Any) -> Merges:
    from python_calamine import MergedCellsNotSupported

    try:
        return {start: end[0] for start, end in sheet.merged_cell_ranges if end[0] > start[0]}
    except MergedCellsNotSupported:
        return ods_merges(book, sheet.name)


def _filled_rows(sheet: Any, merges: Merges) -> Iterator[tuple[int, Cells]]:
    """With the numbers that Excel shows. A cell merged downwards stands in each of its rows."""
    if not sheet.start:
        return
    held: dict[int, tuple[int, Any]] = {}
    for number, values in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
        numbered = enumerate(values, sheet.end[1] + 1 - len(values))
        cells = {at: value for at, value in numbered if value is not None and str(value).strip()}
        held |= {at: (merges[number, at], v) for at, v in cells.items() if (number, at) in merges}
        if cells:
            yield number + 1, cells | {at: v for at, (last, v) in held.items() if number <= last}


def _header(sample: list[tuple[int, Cells]], field: str | None) -> tuple[int, dict[int, str]]:
    """The first row that has `field`, or else the first that is as wide as the table.

    The table's columns are those that most rows fill. A title fills at most half of them.
    """
    counts = Counter(at for _, cells in sample for at in cells)
    columns = {at for at, count in counts.items() if 2 * count > len(sample)} or set(counts)
    hinted = (row for row in sample if field and field in _names_in(row[1]).values())
    widest = max(len(cells) for _, cells in sample)

    def is_title(row: tuple[int, Cells]) -> bool:
        """Such as "Exported" and a date, above a table with few columns that are always filled."""
        return 2 * len(row[1]) <= widest and not _could_be_header(_names_in(row[1]), [])

    wide = (row for row in dropwhile(is_title, sample) if _is_wide(row[1], columns, sample))
    line, cells = (named := next(hinted, None)) or next(wide, sample[0])
    names, below = _names_in(cells), [cells for number, cells in sample if number > line]
    if not named and not _could_be_header(names, below):
        raise DataError(
            f"row {line}, its first full row, doesn't look like a header. If it has none, set the "
            "source's `column_names`, such as [prompt, response]. If it has one, set `field` to "
            "the text column, or delete the rows above the header."
        )
    if not (named or is_usual_header(names.values())):
        for number, cells in sample[:_MOST_TITLE_ROWS]:
            if number > line and is_usual_header(_names_in(cells).values()):
                raise DataError(
                    f"row {line} or row {number} could be the header. Delete the rows above the "
                    "header, or set the source's `field` to the text column."
                )
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise DataError(f"row {line}: two columns are named '{name}'. Rename one.")
    return line, names | ({min(columns): ""} if min(columns) < min(names) else {})


def _is_wide(cells: Cells, columns: set[int], sample: list[tuple[int, Cells]]) -> bool:
    """pandas leaves the name of its column of row numbers empty."""
    if 2 * len(cells.keys() & columns) > len(columns):
        return True
    first = [_text(cells[min(columns)]) for _, cells in sample if min(columns) in cells]
    return columns - cells.keys() == {min(columns)} != columns and all(map(str.isdecimal, first))


def _could_be_header(names: dict[int, str], below: list[Cells]) -> bool:
    """Not if it holds a number, a sentence or a label that is used below."""
    others = [texts for texts in map(_names_in, below) if texts != names]
    most_words = 4 if len(names) > 1 else 1
    return not any(
        _NUMBER.fullmatch(name)
        or len(name.split()) > most_words
        or name.endswith((".", "!", "?", "。", "？", ":"))
        or sum(texts.get(at) == name for texts in others) > 1
        for at, name in names.items()
    )


def _names_in(cells: Cells) -> dict[int, str]:
    return {at: _text(value).strip() for at, value in sorted(cells.items())}


def _row(line: int, cells: Cells, names: dict[int, str]) -> Row | BadRow:
    from python_calamine import CellError

    row = {name: _text(cells.get(at, "")) for at, name in sorted(names.items())}
    for at, value in cells.items():
        if isinstance(value, CellError):
            problem = f"holds the error {value.value}; mend its formula"
        elif at not in names:
            problem = "is under no header; name its column, or empty it"
        else:
            continue
        return BadRow(f"cell {_letters(at)}{line} {problem}").holding(row)
    return row


def _text(value: Any) -> str:
    """So a number or a date gives the same, whether or not it was stored as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, float):  # Excel shows 15 digits, so 0.1 + 0.2 is 0.3
        return format(Decimal(f"{value:.15g}"), "f")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(value, "value", value))


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
