"""The rows' own columns in a table's view. A query reads them only for the rows that it needs.

Rows need not be alike, so a column's type follows the values that have been read. When one
widens it, the query runs again.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tokenkiln.ask.row_text import as_text
from tokenkiln.chat.read.reader import SIDE
from tokenkiln.records.columns import of_texts, to_numbers
from tokenkiln.records.rows import Row, as_json, dump_json

Found = dict[int, tuple[Row | str | None, str | None]]
"""Rows and their texts, by index."""
_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", dict: "JSON", list: "JSON"}


def name_in_sql(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text_in_sql(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


class RowColumns:
    """A row is found by a group and an index in it."""

    def __init__(self, function: str, read: Callable[[int, Sequence[int]], Found]) -> None:
        self._function, self._read = function, read
        self.types: dict[str, str | None] = {}
        self.rows = lru_cache(8)(self._rows)  # each column asks for the same ones

    def text_sql(self, keys: str) -> str:
        return f"{self._function}({keys}, 'text') AS text"

    def columns_sql(self, keys: str, reserved: Iterable[str], listed: Iterable[str]) -> list[str]:
        """Those that are `listed` are in the view already. A `reserved` name gets `row_`."""
        taken = {name.lower() for name in (*reserved, "row")}
        skipped, columns = {"", "text", SIDE, *listed} - taken, []
        taken |= {name.lower() for name in skipped}
        for name, kind in self.types.items():
            if (shown := name) in skipped or "\0" in name or f"row_{name}" in skipped:
                continue
            while shown.lower() in taken:
                shown = f"row_{shown}"
            taken.add(shown.lower())
            cell = f"{self._function}({keys}, {text_in_sql('.' + name)})"
            columns.append(f"{cell}::{kind or 'VARCHAR'} AS {name_in_sql(shown)}")
        return [*columns, f"{self._function}({keys}, 'row')::JSON AS \"row\""]

    def cells(self, groups: pa.Array, indexes: pa.Array, names: pa.Array) -> pa.Array:
        """`text`, `row`, or a full stop and the name of a column. As strings, for SQL to cast."""
        name, numbers, places = names[0].as_py(), to_numbers(groups), to_numbers(indexes)
        found = {
            group: self.rows(group, tuple(places[numbers == group].tolist()))
            for group in np.unique(numbers).tolist()
        }
        pairs = zip(numbers.tolist(), places.tolist(), strict=True)
        rows = [found[group].get(index, (None, None)) for group, index in pairs]
        if name == "text":
            return of_texts([text for _, text in rows])
        is_json = name == "row" or self.types[name[1:]] == "JSON"
        values = (row if name == "row" else _cell(row, name[1:]) for row, _ in rows)
        return of_texts([None if value is None else _spelled(value, is_json) for value in values])

    def _rows(self, group: int, indexes: tuple[int, ...]) -> Found:
        found = self._read(group, indexes)
        kinds = dict.fromkeys(
            (name, _sql_type(value))
            for row, _ in found.values()
            for name, value in (row.items() if isinstance(row, dict) else ())
            if value is not None
        )
        for name, kind in kinds:
            self.types[name] = _wider(self.types.get(name) or kind, kind)
        return found


def _cell(row: Row | str | None, name: str) -> Any:
    return row.get(name) if isinstance(row, dict) else None


def _spelled(value: Any, is_json: bool) -> str:
    if is_json:
        return dump_json(value, as_json).decode()
    return as_text(value) if isinstance(value, bool | bytes) else str(value)


def _sql_type(value: Any) -> str:
    is_long = type(value) is int and abs(value) >= 2**63
    return "VARCHAR" if is_long else _SQL_TYPES.get(type(value), "VARCHAR")


def _wider(first: str, second: str) -> str:
    both = {first, second}
    if len(both) == 1 or "JSON" in both:
        return "JSON" if "JSON" in both else first
    return "DOUBLE" if both == {"BIGINT", "DOUBLE"} else "VARCHAR"
