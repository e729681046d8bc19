"""Finding the column that holds the text."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.cell_turns import is_turns
from tokenkiln.chat.read.column_names import VERDICTS, is_conversation
from tokenkiln.chat.read.labels import is_verdict
from tokenkiln.chat.read.record_text import has_words
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import BadRow, Row, json_kind
from tokenkiln.records.views import Holds

TEXT_FIELDS = ("text", "content", "sequence")
_USUAL_COLUMNS = {
    *TEXT_FIELDS,
    *("id", "label", "title", "url", "system", "messages", "chosen", "rejected"),
    *("prompt", "response", "question", "answer", "instruction", "input", "output"),
}
SURVEYED_ROWS = 1000
_IDENTIFIER = re.compile(r"(?i:(.*[-_ ])?(id|uu?id|guid|url|hash))|.*[a-z]I[dD]")
_NOT_WORDS = re.compile(r"(?i)[\W\d_]*|\s*(true|false|nan|null|#?n/?a|-?[\d.]+e[-+]?\d+)\s*")


def is_usual_header(cells: Iterable[str]) -> bool:
    """Whether a row has two usual names of columns, or is the lone name of a text column."""
    names = [cell.lower() for cell in cells if cell]
    is_lone_text = len(names) == 1 and names[0] in TEXT_FIELDS
    return is_lone_text or len(_USUAL_COLUMNS.intersection(names)) > 1


def survey_columns(rows: Iterable[Row], *, untyped: bool) -> dict[str, Holds]:
    """What each column holds. In `untyped` rows (CSV), numbers and dates are strings too."""
    found: dict[str, set[Holds]] = {}
    is_envelope, number = False, 0
    for number, row in enumerate(rows):
        is_envelope |= number == 0 and any(map(_is_list_of_records, row.values()))
        for name, value in row.items():
            kinds = found.setdefault(name, set())
            if value is not None and (value != "" or not untyped or name in TEXT_FIELDS):
                kinds.add(_held(name, value, untyped))
    columns = {name: widest(kinds) for name, kinds in found.items()}
    if number + 1 >= SURVEYED_ROWS:  # a column that is empty so far may hold the text later
        columns |= {name: "nested" for name, kinds in found.items() if not kinds}
    empty = (name for name, kinds in found.items() if not kinds)
    columns |= {name: "verdicts" for name in empty if name.strip().lower() in VERDICTS}
    if is_envelope:  # {"version": "1.0", "data": [...]} is no corpus of one "1.0"
        others = (k for k, v in columns.items() if v == "text" and k.lower() not in TEXT_FIELDS)
        columns |= dict.fromkeys(others, "other")
    return columns


def widest(kinds: Collection[Holds]) -> Holds:
    """What a column holds, if its values are of these kinds."""
    order: tuple[Holds, ...] = ("turns", "text", "nested", "other", "verdicts")
    return next((kind for kind in order if kind in kinds), "other")


def _held(name: str, value: Any, untyped: bool) -> Holds:
    if isinstance(value, str) and name in TEXT_FIELDS:
        return "text"
    if name.strip().lower() in VERDICTS and (value == "" or is_verdict(value)):
        return "verdicts"
    if is_turns(value):
        return "turns"
    if isinstance(value, str):
        return "other" if untyped and _NOT_WORDS.fullmatch(value) else "text"
    return "nested" if isinstance(value, list | dict) and has_words(value) else "other"


def _is_list_of_records(value: Any) -> bool:
    is_list = isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict)
    return is_list and not value[0].keys() & {"role", "from"}


def text_field(columns: Mapping[str, Holds], chosen: str | None, file: str) -> str:
    """The chosen column; else text, content or sequence; else the only column of strings."""
    if chosen is not None:
        return chosen
    if not columns:  # no readable row: each is reported as bad, which says more than we can here
        return TEXT_FIELDS[0]
    textual = [name for name, holds in columns.items() if holds == "text"]
    by_plain_name = {name.strip().lower(): name for name in textual}
    for usual in TEXT_FIELDS:
        if usual in textual:
            return usual
        if usual in by_plain_name:
            return by_plain_name[usual]
    for usual in TEXT_FIELDS:
        if usual in columns:  # never text so far: bad rows, rather than a corpus of ids or URLs
            return usual
    nested = [f"one in {name}" for name, holds in columns.items() if holds == "nested"]
    if len(textual) == 1 and not nested:
        if len(columns) == 1 or not _IDENTIFIER.fullmatch(textual[0].strip()):
            return textual[0]
    elif textual:
        raise RecipeError(
            f"{file}: the text column is ambiguous: it could be "
            f"{', '.join([*textual, *nested][:20])}. "
            "Set the source's `field` to one of them (a.b for a nested one)."
        )
    raise RecipeError(
        f"{file}: no column holds text; it has {', '.join(list(columns)[:20])}. "
        "Set the source's `field` (a.b for a nested one), or use a chat flow for conversations. "
        "If one object wraps a list of the records, set `records` to the list's key."
    )


def is_chat(columns: Mapping[str, Holds]) -> bool:
    return not has_text(columns) and holds_conversation(columns)


def has_text(columns: Mapping[str, Holds]) -> bool:
    return any(v == "text" and k.strip().lower() in TEXT_FIELDS for k, v in columns.items())


def holds_conversation(columns: Mapping[str, Holds]) -> bool:
    return is_conversation(columns) or "turns" in columns.values()


def reading_of(columns: Mapping[str, Holds]) -> object:
    """Equal for files whose rows are read by the same columns, whatever others they have."""
    return _reading_of(tuple(columns.items()))


@lru_cache(256)
def _reading_of(pairs: tuple[tuple[str, Holds], ...]) -> object:
    columns, field = dict(pairs), ""
    with suppress(RecipeError):
        field = "" if is_chat(columns) else text_field(columns, None, "")
    return field, is_chat(columns), holds_conversation(columns), "verdicts" in columns.values()


def text_of(row: Row, field: str) -> str:
    """The row's text, or BadRow."""
    value = row[field] if field in row else value_at(row, field, row)
    if type(value) is str:
        return value
    if value is row:
        raise BadRow(f"no field '{field}' (the source's `field`).{_hint(field, tuple(row)[:20])}")
    raise BadRow(f"the field '{field}' is {json_kind(value)}, not text")


@lru_cache(64)  # a misspelt `field` asks the same for every row
def _hint(field: str, keys: tuple[str, ...]) -> str:
    """A bad row's keys may be its text, so only one that resembles the field is named."""
    near = get_close_matches(field, keys, n=1, cutoff=0.7)
    return f" Did you mean '{near[0]}'?" if near else ""
