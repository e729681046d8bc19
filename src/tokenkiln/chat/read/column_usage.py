"""How a source's columns were read, for the summary: a tally for each shard, and their sum."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from typing import Any, TypeVar

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.base.summary import SourceReading
from tokenkiln.chat.read.cells import Cells, is_column_name
from tokenkiln.chat.read.column_names import CONTEXTS, USUAL_COLUMNS, Meanings
from tokenkiln.chat.read.labels import GUESSED_FALSE, OTHER_LABEL
from tokenkiln.chat.read.multiple_choice import ANSWER_AS_PLACE, ANSWER_AS_TEXT
from tokenkiln.chat.read.reader import SIDE, ChatReader
from tokenkiln.chat.read.record_text import has_prose, has_words, whole_text
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import Row
from tokenkiln.store.stages import Facts

Record = TypeVar("Record")
READING = "reading"
_MOST_COLUMNS = 100
_GRADE = re.compile(
    r"(?i)correct|safe|toxic|harm|good|bad|thumb|accept|reject|flag|verif|helpful|quality|rating"
    r"|score|reward|\A(?:train|weight|loss)\Z"
)
"""The name of a flag or a number that may say how good an answer is."""
_GUESSES = {
    "nan_as_missing": "in {:,} row(s), a cell of `nan` was read as missing.",
    ANSWER_AS_PLACE: "in {:,} row(s), a number as the answer was read as a place among the "
    "choices, counted from 0, and written as its letter.",
    GUESSED_FALSE: "in {:,} row(s), a `label` such as 0 or `no` was read as false. If it is a "
    "category, give the source `fields: {{label: none}}`.",
}


class ColumnTally:
    def __init__(self) -> None:
        self._layouts: set[str] = set()
        self._used: dict[str, str] = {}
        self._unused: dict[str, bool] = {}
        """Whether each has held prose."""
        self._grades: set[str] = set()
        self._present: set[str] = set()
        self._remarks = Counter[str]()

    def watching(
        self, reader: ChatReader, read: Callable[[Row], Record]
    ) -> Callable[[Row], Record]:
        """`read`, with a note of what it does with each row."""

        def watched(row: Row) -> Record:
            cells = reader.cells(row)
            try:
                record = read(cells)
            finally:
                if cells.remarks or cells.named:
                    self._remarks.update(cells.remarks)
                    self._present.update(m for m in cells.named if USUAL_COLUMNS[m][0] in cells)
                if len(self._used) < _MOST_COLUMNS:
                    self._used.update(cells.used)
            self._layouts.add(cells.layout)
            if len(row) > 1:
                self._note_unused(cells)
            return record

        return watched

    def facts(self) -> Facts:
        return {
            "layouts": sorted(self._layouts),
            "used": self._used,
            "unused": self._unused,
            "grades": sorted(self._grades),
            "present": sorted(self._present),
            "remarks": dict(self._remarks),
        }

    def _note_unused(self, cells: Cells) -> None:
        for column, value in cells.row.items():
            if column in cells.used or self._unused.get(column) or column == SIDE:
                continue
            is_short = isinstance(value, int | float) or (type(value) is str and len(value) < 10)
            if is_short and len(self._grades) < _MOST_COLUMNS and _is_grade(column):
                self._grades.add(column)
            if isinstance(value, dict) and value and column.strip().lower() in CONTEXTS:
                self._unused[column] = True  # it may be a table that the question is about
            elif column in self._unused:
                self._unused[column] = _has_own_prose(cells, value)
            elif len(self._unused) < _MOST_COLUMNS and has_words(value) and is_column_name(column):
                is_missing = cells.get(column.strip().lower(), value) is None
                if not (is_missing or any(used.startswith(f"{column}.") for used in cells.used)):
                    self._unused[column] = _has_own_prose(cells, value)


def _has_own_prose(cells: Cells, value: Any) -> bool:
    """Many data sets repeat a turn in a column, or the whole exchange as one text."""
    if not has_prose(value):
        return False
    text = whole_text(value).strip()
    used = [whole_text(value_at(cells.row, column)).strip() for column in cells.used]
    return not (any(text in cell for cell in used) or all(cell in text for cell in used))


@lru_cache(maxsize=1024)
def _is_grade(column: str) -> bool:
    """A pair's own scores say no more than the pair does."""
    is_of_pair = "chosen" in column or ("rejected" in column and "is_" not in column)
    return bool(_GRADE.search(column)) and is_column_name(column) and not is_of_pair


def sum_tallies(
    tallies: Iterable[Facts], source: str, fields: Meanings | None, heeded: Collection[str] | None
) -> tuple[SourceReading, list[str]]:
    """A source's reading, and its warnings. Raises RecipeError if it can't be right.

    `heeded` are the columns that the output holds beside the record, or that the recipe chose
    rows by. None is all.
    """
    layouts, present, grades, remarks = set[str](), set[str](), set[str](), Counter[str]()
    used: dict[str, str] = {}
    unused: dict[str, bool] = {}
    for tally in tallies:
        layouts.update(tally["layouts"])
        present.update(tally["present"])
        grades.update(tally["grades"])
        remarks.update(tally["remarks"])
        used |= tally["used"]
        unused |= {name: unused.get(name) or has_text for name, has_text in tally["unused"].items()}
    for meaning, column in fields.named().items() if fields and layouts else ():
        if meaning not in present:
            raise RecipeError(
                f"{source} has no column '{column}', which `fields.{meaning}` names. "
                + suggestion(column, [*unused, *used])
            )
    if remarks[GUESSED_FALSE] and remarks[OTHER_LABEL]:
        raise RecipeError(
            f"{source}: `label` may say whether an answer is good, or be a category. Give the "
            "source `fields: {label: none}` to use every row, or name a column of true and false."
        )
    if remarks[ANSWER_AS_PLACE] and remarks[ANSWER_AS_TEXT]:
        raise RecipeError(
            f"{source}: a number as the answer is a place among the choices in some rows, and may "
            "be a choice's own text in others. Give letters in the column that `fields.response` "
            "names, or save the rows as JSON or Parquet, where a place is no text."
        )
    columns: dict[str, list[str]] = {}
    for column, meaning in sorted(used.items()):
        columns.setdefault(meaning, []).append(column)
    reading = SourceReading(
        layout=", ".join(sorted(layouts)) or None,
        columns={meaning: ", ".join(names) for meaning, names in sorted(columns.items())},
        unused=sorted(unused.keys() - set(heeded or ())),
    )
    warnings = [
        f"{source}: {text.format(remarks[n])}" for n, text in _GUESSES.items() if remarks[n]
    ]
    prose = [n for n in sorted(unused) if unused[n] and heeded is not None and n not in heeded]
    if prose:
        warnings.append(
            f"{source}: the text in {', '.join(prose)} is not used. If it belongs in the "
            "conversation, name it in the source's `fields`, as `context` for one."
        )
    unheeded = [n for n in sorted(grades) if heeded is not None and n not in heeded]
    if unheeded and not (fields and fields.label):
        warnings.append(
            f"{source}: {', '.join(unheeded)} may grade the answers, and is not read as a label. "
            "To choose rows by it, use `fields.label` or a `keep` step."
        )
    return reading, warnings
