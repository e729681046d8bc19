"""The conditions of `keep`. A value means what its cell's type needs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from tokenkiln.base.errors import suggestion
from tokenkiln.records.ragged import Array
from tokenkiln.steps.keep_rows.parse_values import (
    in_utc,
    is_missing,
    moments_in,
    numbers_in,
    truth_in,
)
from tokenkiln.steps.patterns import Pattern, check_pattern

_WORDS = {"min": "at least", "max": "at most", "matches": "a match of", "not": "other than"}
_TOLD = 12
_SHAPES = "give a value, a list, {min, max}, {matches: REGEX}, {file: PATH} or {not: CONDITION}."
_CODE = re.compile(r"\s*0\d")  # 007 is no number
_WHOLE_DAY = timedelta(days=1, microseconds=-1)
Bound = Decimal | datetime


class Mismatch(ValueError):
    """A cell and a condition can't be compared."""

    position = 0


@dataclass(frozen=True)
class Test:
    """A row that fails it is dropped for `reason`."""

    column: str
    condition: Any
    reason: str


def check_condition(condition: Any) -> Any:
    """The same in JSON's types, or ValueError."""
    if condition is None:
        raise ValueError(f"null is no condition, so {_SHAPES}")
    if isinstance(condition, list | tuple | set | frozenset):
        if not condition or any(isinstance(value, dict | list) for value in condition):
            raise ValueError(f"a list holds one plain value or more. Otherwise, {_SHAPES}")
        values = list(map(check_condition, condition))
        return values if isinstance(condition, list | tuple) else sorted(values, key=str)
    if not isinstance(condition, dict):
        is_number = isinstance(condition, int | float) and abs(condition) < math.inf
        return condition if is_number else str(condition)
    if not condition:
        raise ValueError(_SHAPES)
    if condition.keys() == {"file"}:
        return condition
    for key in condition:
        if key not in _WORDS:
            raise ValueError(f"unknown key '{key}'. {suggestion(str(key), _WORDS)}")
    if "matches" in condition:
        if isinstance(condition["matches"], dict | list):
            raise ValueError("`matches` takes one regular expression. Put it in single quotes.")
        check_pattern(str(condition["matches"]))
    least, most = bounds_of(condition)
    if least is not None and most is not None:
        if type(least) is not type(most):
            raise ValueError("`min` and `max` must be both numbers, or both dates.")
        if least > most:  # type: ignore[operator]
            raise ValueError("`min` is above `max`, so no row could pass. Swap them.")
    # A null bound is none, and `not: null` asks only for a value.
    given = {key: check_condition(value) for key, value in condition.items() if value is not None}
    return given or {"matches": ""}


def with_files(condition: Any, change: Callable[[str], Any]) -> Any:
    """The same, with each `{file: PATH}` in it changed."""
    if not isinstance(condition, dict):
        return condition
    if "file" in condition:
        return change(str(condition["file"]))
    return {key: with_files(inner, change) for key, inner in condition.items()}


def bounds_of(condition: Any) -> tuple[Bound | None, Bound | None]:
    """A `max` that is a date takes in the whole of that day."""

    def bound(key: str) -> Bound | None:
        if not isinstance(condition, dict) or condition.get(key) is None:
            return None
        text = str(condition[key])
        found: Sequence[Bound] = numbers_in(text.replace("_", "")) or moments_in(text)
        if len(found) != 1:
            raise ValueError(
                f"`{key}` is '{text:.40}'. Write a number, as 1234.5, or a date, as 2024-12-31."
            )
        if isinstance(found[0], datetime) and key == "max" and ":" not in text:
            return found[0] + _WHOLE_DAY
        return found[0]

    return bound("min"), bound("max")


def in_words(condition: Any) -> str:
    """What follows "must be"."""
    if isinstance(condition, list):
        more = f", or one of {len(condition) - _TOLD:,} more" if len(condition) > _TOLD else ""
        return " or ".join(map(_text, condition[:_TOLD])) + more
    if not isinstance(condition, dict):
        return _text(condition)
    if condition == {"matches": ""}:
        return "given"
    return " and ".join(f"{_WORDS[key]} {in_words(bound)}" for key, bound in condition.items())


def passing(condition: Any, cells: Sequence[Any]) -> Array:
    """Whether each cell meets it. A list does if any of its items does.

    A null meets only a `not`.
    """
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    pairs = [(at, item) for at, items in enumerate(lists) for item in items if not _is_null(item)]
    owners, items = np.array([at for at, _ in pairs], np.int64), [item for _, item in pairs]
    is_known = np.array([not _is_null(cell) for cell in cells], bool)

    def each(judge: Callable[[Any], bool | None]) -> Array:
        verdicts = []
        try:
            for item in items:
                verdicts.append(judge(item))
        except Mismatch as error:
            error.position = int(owners[len(verdicts)])
            raise
        is_known[owners[np.array([verdict is None for verdict in verdicts], bool)]] = False
        return np.array(verdicts, bool)

    def in_any(is_met: Array) -> Array:
        return np.bincount(owners[is_met], minlength=len(cells)) > 0

    def holds(wanted: Any) -> Array:
        if not isinstance(wanted, dict):
            return in_any(each(_Among(wanted if isinstance(wanted, list) else [wanted])))
        checks = [each(_Between(*bounds_of(wanted)))] if wanted.keys() & {"min", "max"} else []
        if "matches" in wanted:
            from tokenkiln.records.columns import of_texts

            checks.append(
                Pattern(str(wanted["matches"])).found_in(of_texts(list(map(_text, items))))
            )
        is_met = in_any(np.asarray(np.all(checks, axis=0))) if checks else np.ones(len(cells), bool)
        return is_met & ~holds(wanted["not"]) if "not" in wanted else is_met

    return np.asarray(np.where(is_known, holds(condition), _takes_null(condition)))


def _takes_null(condition: Any) -> bool:
    is_not = isinstance(condition, dict) and condition.keys() == {"not"}
    return is_not and not _takes_null(condition["not"])


class _Among:
    def __init__(self, values: Sequence[Any]) -> None:
        self._texts = set(map(_text, values))
        self._numbers = {
            numbers[0] for numbers in map(numbers_in, self._texts) if len(numbers) == 1
        }
        self._amounts = {n for t in self._texts if not _CODE.match(t) for n in numbers_in(t)[:1]}
        self._truths = set(map(truth_in, self._texts)) - {None}
        self._spelt_truths = {truth_in(t) for t in self._texts if t.lower() in ("true", "false")}
        dated = [text for text in self._texts if not numbers_in(text)]
        self._days = {m.date() for text in dated if ":" not in text for m in moments_in(text)[:1]}
        self._moments = {m for text in dated if ":" in text for m in moments_in(text)[:1]}

    def __call__(self, cell: Any) -> bool:
        if isinstance(cell, str):
            return cell in self._texts or self._is_spelt_otherwise(cell)
        if isinstance(cell, bool):
            return cell in self._truths
        if isinstance(cell, int | float | Decimal):
            return _number(cell) in self._numbers or cell in self._truths
        if isinstance(cell, date):
            return self._is_then(_moment(cell))
        if isinstance(cell, dict):
            raise Mismatch("it is an object; name one of its keys, as in a.b")
        return _text(cell) in self._texts

    def _is_spelt_otherwise(self, cell: str) -> bool:
        """As in a CSV file. One side must say true or false, since `no` is Norwegian too."""
        says_so = cell.strip().lower() in ("true", "false")
        if truth_in(cell) in (self._truths if says_so else self._spelt_truths):
            return True
        if self._amounts and not _CODE.match(cell) and (numbers := numbers_in(cell)):
            return _agreed(cell, [number in self._amounts for number in numbers])
        if (self._days or self._moments) and (moments := moments_in(cell)):
            return _agreed(cell, list(map(self._is_then, moments)))
        return False

    def _is_then(self, moment: datetime) -> bool:
        return moment in self._moments or moment.date() in self._days


class _Between:
    def __init__(self, least: Any, most: Any) -> None:
        self._least, self._most = least, most
        self._is_dated = isinstance(most if least is None else least, datetime)

    def __call__(self, cell: Any) -> bool | None:
        readings: Sequence[Bound] = ()
        if isinstance(cell, str):
            if is_missing(cell):
                return None
            readings = moments_in(cell) if self._is_dated else numbers_in(cell)
        elif isinstance(cell, date) and self._is_dated:
            readings = [_moment(cell)]
        elif isinstance(cell, int | float | Decimal) and not self._is_dated:
            readings = [_number(cell)]
        if not readings:
            raise Mismatch(f"{_text(cell)!r:.60} is not a {'date' if self._is_dated else 'number'}")
        return _agreed(cell, list(map(self._holds, readings)))

    def _holds(self, value: Bound) -> bool:
        is_enough = self._least is None or value >= self._least
        return bool(is_enough and (self._most is None or value <= self._most))


def _agreed(cell: Any, verdicts: list[bool]) -> bool:
    if len(set(verdicts)) > 1:
        raise Mismatch(f"{cell!r:.60} can be read in two ways; write it as 1234.5 or 2024-12-31")
    return verdicts[0]


def _is_null(cell: Any) -> bool:
    return cell is None or cell != cell


def _text(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _number(cell: float | Decimal) -> Decimal:
    """A float is what it prints as, so that 0.1 is no more than 0.1."""
    return Decimal(repr(cell)) if isinstance(cell, float) else Decimal(cell)


def _moment(cell: date) -> datetime:
    return in_utc(cell if isinstance(cell, datetime) else datetime.combine(cell, time()))
