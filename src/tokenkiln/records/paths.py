"""Columns by their dotted paths: a.b is nested and a.0 an item, unless a column has that name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tokenkiln.records.rows import Row


def with_outer(columns: Iterable[str]) -> set[str]:
    """These names, and the columns in which they may be nested."""
    return {name for column in columns for name in (column, outer(column))}


def outer(column: str) -> str:
    return column.partition(".")[0]


def value_at(row: Row, column: str, default: Any = None) -> Any:
    if column in row:
        return row[column]
    value: Any = row
    for step in column.split("."):
        if (key := _key_in(value, step)) is None:
            return default
        value = value[key]
    return value


def placed(row: Row, column: str, value: Any) -> Row:
    """The column that changes when this one gets the value. Objects on the way are made."""
    name, *path = [column] if column in row else column.split(".")
    return {name: _placed_in(row.get(name), path, value)}


def _placed_in(holder: Any, steps: list[str], value: Any) -> Any:
    if not steps:
        return value
    if isinstance(holder, list) and isinstance(at := _key_in(holder, steps[0]), int):
        return [*holder[:at], _placed_in(holder[at], steps[1:], value), *holder[at + 1 :]]
    holder = holder if isinstance(holder, dict) else {}
    return holder | {steps[0]: _placed_in(holder.get(steps[0]), steps[1:], value)}


def changed_at(row: Row, columns: Iterable[str], change: Callable[[str, Any], Any]) -> Row:
    """A copy with `change(column, value)` applied. A name on a list reaches each of its items."""
    row = dict(row)
    for column in columns:
        name, *path = [column] if column in row else column.split(".")
        if name in row:
            row[name] = _changed_in(row[name], path, partial(change, column))
    return row


def _changed_in(holder: Any, steps: list[str], change: Callable[[Any], Any]) -> Any:
    if not steps:
        return change(holder)
    if (key := _key_in(holder, steps[0])) is not None:
        copy = list(holder) if isinstance(holder, list) else dict(holder)
        copy[key] = _changed_in(holder[key], steps[1:], change)  # type: ignore[index]
        return copy
    if isinstance(holder, list | tuple) and not steps[0].isdecimal():
        return type(holder)(_changed_in(item, steps, change) for item in holder)
    return holder


def _key_in(holder: Any, step: str) -> str | int | None:
    if isinstance(holder, list):
        return int(step) if step.isdecimal() and int(step) < len(holder) else None
    return step if isinstance(holder, dict) and step in holder else None
