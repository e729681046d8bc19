"""A row under its columns' plain names, with a record of how it was read."""

import re
from collections.abc import Iterable
from typing import Any

from tokenkiln.chat.read.column_names import (
    NO_COLUMN,
    RESPONSES,
    TOOLS,
    TURNS,
    USUAL_COLUMNS,
    Meanings,
)
from tokenkiln.chat.read.conversation import SYSTEM, USER
from tokenkiln.chat.read.parse_cell import is_nan
from tokenkiln.records.paths import value_at
from tokenkiln.records.quoting import quoted
from tokenkiln.records.rows import Row, without_nulls

_PRINTED_NAN = ("nan", "NaN", "<NA>")
_COLUMN_NAME = re.compile(r"[\w.:-]{1,40}(?: [\w.:-]{1,20}){0,2}")


class Cells(dict[str, Any]):
    """`Question ` is under `question`, and a value that is missing, however spelled, is None."""

    __slots__ = ("context_turns", "layout", "named", "remarks", "rivals", "row", "spelled", "used")

    def __init__(self, row: Row, fields: Meanings | None = None) -> None:
        self.row = row
        self.spelled: dict[str, str] = {}
        """The columns whose names are not plain."""
        self.named: set[str] = set()
        """The meanings that `fields` decides."""
        self.used: dict[str, str] = {}
        """The meaning of each column that was read."""
        self.rivals: dict[str, tuple[str, str]] = {}
        """For a meaning, two columns that are both likely."""
        self.remarks: set[str] = set()
        """The names of the guesses that were made."""
        self.layout = ""
        self.context_turns = 0
        """How many turns the layout gives as the prompt, answers among them."""
        for column, value in row.items():
            if (name := column.strip().lower()) == column or name not in row:
                self._put(name, column, value)
        if came_through_arrow(self):
            self.update({name: without_nulls(value) for name, value in self.items()})
        if isinstance(request := self.get("input"), dict) and "messages" in request:
            column = self.column("input")  # OpenAI's pairs hold a whole request there
            for name in ("messages", "tools"):
                self._put(name, f"{column}.{name}", request.get(name))
            del self["input"]
        if fields is not None:
            self._apply(fields)

    @classmethod
    def of(cls, row: Row, fields: Meanings | None = None) -> "Cells":
        return row if isinstance(row, Cells) else cls(row, fields)

    def column(self, name: str) -> str:
        return self.spelled.get(name, name)

    def find(self, names: Iterable[str]) -> str | None:
        """The first of these that has a value."""
        for name in names:
            if self.get(name) is not None:
                return name
        return None

    def take(self, meaning: str, name: str | None) -> Any:
        """A value, which then counts as used."""
        if name is None:
            return None
        self.used.setdefault(self.spelled.get(name, name), meaning)
        return self.get(name)

    def add(self, column: str) -> str:
        """The name under which a column that the recipe names, perhaps a nested one, is found."""
        if (name := column.strip().lower()) not in self or column in self.row:
            self._put(name, column, value_at(self.row, column))
        return name

    def listing(self) -> str:
        """The columns, for an error. A row's keys may be its text."""
        return quoted(", ".join(list(self.row)[:12]), 200) if self.row else "(none)"

    def _put(self, name: str, column: str, value: Any) -> None:
        if isinstance(value, str):
            # An answer may well be NaN, but only a missing one is printed in small letters.
            if value in _PRINTED_NAN and (value == "nan" or name not in (*RESPONSES, "chosen")):
                self.remarks.add("nan_as_missing")
                value = None
            self[name] = value or None
        else:
            self[name] = None if is_nan(value) else value
        if name != column:
            self.spelled[name] = column

    def _apply(self, fields: Meanings) -> None:
        given = {meaning: column for meaning, column in fields if column is not None}
        found = {}
        for meaning, column in given.items():
            name = column.strip().lower()
            if column != NO_COLUMN and name in self:
                found[meaning] = self.column(name), self[name]
            elif column != NO_COLUMN and (value := value_at(self.row, column)) is not None:
                found[meaning] = column, value
        for meaning, column in given.items():
            for name in (column.strip().lower(), *USUAL_COLUMNS[meaning]):
                self.pop(name, None)
                self.spelled.pop(name, None)
        for meaning, (column, value) in found.items():
            self._put(USUAL_COLUMNS[meaning][0], column, value)
        self.named = set(given)


def came_through_arrow(cells: Cells) -> bool:
    """Whether it has a null that only Arrow writes, which gives each object its neighbours' keys.

    That is a user's turn with null calls, or a tool with a parameter whose schema is null.
    """
    for name in TURNS:
        if isinstance(turns := cells.get(name), list):
            for turn in turns[:2]:
                is_users = isinstance(turn, dict) and turn.get("role") in (USER, SYSTEM)
                if is_users and turn.get("tool_calls", ()) is None:
                    return True
    return len(cells) > 1 and any(_has_null_parameter(cells.get(name)) for name in TOOLS)


def _has_null_parameter(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_null_parameter, value))
    if not isinstance(value, dict):
        return False
    if isinstance(listed := value.get("properties"), dict) and None in listed.values():
        return True
    return any(map(_has_null_parameter, value.values()))


def is_column_name(name: str) -> bool:
    return bool(_COLUMN_NAME.fullmatch(name.strip()))
