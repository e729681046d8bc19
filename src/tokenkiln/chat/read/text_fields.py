"""Where a row's texts lie, in any layout, and changing them in place."""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

import orjson

from tokenkiln.chat.read.cell_turns import holds_messages, is_turns
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import (
    CHOICE_COLUMN,
    CHOICES,
    CONTEXTS,
    INPUTS,
    PAIRS,
    QUESTIONS,
    REASONINGS,
    RESPONSES,
    RESULTS,
    SYSTEMS,
    TOOLS,
    TURNS,
    VARIABLES,
    Meanings,
)
from tokenkiln.chat.read.content import CALL_PARTS, MEDIA_PARTS, RESULT_PARTS
from tokenkiln.chat.read.messages import CALL, ROLE_KEYS, ROLES, SPEAKER
from tokenkiln.chat.read.parse_cell import first_of, parsed
from tokenkiln.chat.read.record_text import LABELS, Record, strings_in
from tokenkiln.records.paths import changed_at, outer, with_outer
from tokenkiln.records.rows import Row, is_message

Change = Callable[[str], str]

_ANSWER = re.compile(r"(?:response|answer|completion)_\d+|response(?:\d|_[ab])|conversation_[ab]")
_SIDES = {name for pair in PAIRS for name in pair} - {"response", "messages"} | {"completions"}
_LISTS = {"history", *CHOICES, *CONTEXTS}
"""Columns whose text may spell a list."""
_CHAT_COLUMNS = {
    *(*QUESTIONS, *INPUTS, *TURNS, "instruction", "user"),
    *(*RESPONSES, *REASONINGS, *SYSTEMS, *_LISTS, *_SIDES),
}
_RENDERED_TOO = {*TOOLS, VARIABLES, "reward_model", *RESULTS}
_CONTENT_KEYS = {
    *("content", "value", "text", "refusal", "parts", "candidates", "summary", *REASONINGS),
}
_NAMES = {*LABELS, "preferenceLabel", "tool_use_id", "toolUseId", "call_id"}
_NO_PROSE = ("label", "key", "signature", "role", "from")
_CALL_KEYS = {*CALL_PARTS, *TOOLS, "tool_calls"}
_KNOWN_KEYS = {*_CONTENT_KEYS, *_CALL_KEYS, *RESULT_PARTS, *MEDIA_PARTS}
_DATA_KEYS = {"arguments", "parameters", "input", "args", "response", "output", "json"}


class Reach(IntEnum):
    """Which of a message's strings count as its text."""

    PROSE = 0
    CONTENT = 1
    """Tools' results too."""
    EVERYTHING = 2
    """Tools and their calls too: all but roles and ids."""


def usual_columns(row: Row, field: str | None, fields: Meanings | None, reach: Reach) -> list[str]:
    """Those that some layout would read, and those that the source names."""

    def is_usual(name: str) -> bool:
        if name in _RENDERED_TOO:
            return reach == Reach.EVERYTHING
        if name == "answerkey":  # which is a letter
            return reach > Reach.PROSE
        is_numbered = _ANSWER.fullmatch(name) or CHOICE_COLUMN.fullmatch(name)
        return name in _CHAT_COLUMNS or bool(is_numbered)

    usual = [
        name for name, value in row.items() if is_usual(name.strip().lower()) or is_turns(value)
    ]
    if not (field or fields):
        return usual
    spelled = {name.strip().lower(): name for name in row}
    given = [field, *(v for k, v in (fields.named() if fields else {}).items() if k != "label")]
    named = [n if n in row else spelled.get(n.strip().lower(), n) for n in filter(None, given)]
    return list(dict.fromkeys([*usual, *(name for name in named if outer(name) not in usual)]))


def read_columns(cells: Cells, usual: list[str], record: Record) -> list[str]:
    """Of the usual columns, those that were read, and those that repeat a turn of the record."""
    read = with_outer([*cells.used, *(name for pair in cells.rivals.values() for name in pair)])
    if all(name in read for name in usual):
        return usual
    turns = {text.strip() for text in strings_in(record)} - {""}

    def repeats(name: str) -> bool:
        texts = texts_of(cells.row, [name], Reach.CONTENT)
        return any(text.strip() in turns for text in texts)

    return [name for name in usual if name in read or repeats(name)]


def change_row(row: Row, columns: Iterable[str], change: Change, reach: Reach = Reach.PROSE) -> Row:
    """The row with `change` applied to each of its texts, always in the same order."""

    def in_cell(column: str, value: Any) -> Any:
        if not isinstance(value, str):
            return _change(value, change, reach)
        if SPEAKER.match(value):
            return _change_transcript(value, change)
        is_list = column.rpartition(".")[2].strip().lower() in _LISTS
        spelled = parsed(value) if holds_messages(value) or (is_list and value[:1] == "[") else None
        items = spelled if isinstance(spelled, list) else [spelled]
        if (is_list and items is spelled) or (items and all(map(is_message, items))):
            return _respelled(value, spelled, _change(spelled, change, reach))
        return change(value)

    return changed_at(row, columns, in_cell)


def texts_of(row: Row, columns: Iterable[str], reach: Reach = Reach.PROSE) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    change_row(row, columns, note, reach)
    return texts


def _respelled(text: str, spelled: Any, changed: Any) -> str:
    return text if changed == spelled else orjson.dumps(changed).decode()


def _change_transcript(text: str, change: Change) -> str:
    markers = [match[0] for match in SPEAKER.finditer(text)]
    turns = SPEAKER.split(text)[2::2]
    return "".join(marker + change(turn) for marker, turn in zip(markers, turns, strict=True))


def _change(value: Any, change: Change, reach: Reach, in_tool: bool = False) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_change(item, change, reach, in_tool) for item in value]
    if not isinstance(value, dict):
        return value
    speaker = first_of(value, ROLE_KEYS)
    role = ROLES.get(str(speaker[0] if isinstance(speaker, list) and speaker else speaker).lower())
    kind = value.get("type")
    is_part = role is not None or isinstance(kind, str)
    is_part = is_part or (reach < Reach.EVERYTHING and is_message(value))
    in_tool = in_tool or kind in (*CALL_PARTS, *RESULT_PARTS) or "function" in value
    changed = dict(value)
    for key, inner in value.items():
        if key in ROLE_KEYS and role is not None:
            continue
        if key in _NAMES and key not in ROLE_KEYS and (is_part or in_tool):
            continue
        if reach < _least_reach(key, role, kind, is_part, in_tool):
            continue
        is_unknown = reach == Reach.EVERYTHING and is_part and not (in_tool or key in _KNOWN_KEYS)
        if is_unknown or (in_tool and key in _DATA_KEYS) or (role == CALL and key in _CONTENT_KEYS):
            changed[key] = _change_data(inner, change, reach)
        else:
            is_tools = in_tool or key in _CALL_KEYS or key in RESULT_PARTS
            changed[key] = _change(inner, change, reach, is_tools)
    return changed


def _least_reach(key: str, role: str | None, kind: Any, is_part: bool, in_tool: bool) -> Reach:
    """The reach that takes in one key of an object."""
    if key in _CALL_KEYS or key in _NAMES or key in _NO_PROSE or key in MEDIA_PARTS:
        return Reach.EVERYTHING
    if kind in CALL_PARTS or kind in MEDIA_PARTS:
        return Reach.EVERYTHING
    if (is_part or in_tool) and key not in _CONTENT_KEYS and not (in_tool and key in _DATA_KEYS):
        return Reach.EVERYTHING
    is_result = role in ("tool", CALL) or key in RESULT_PARTS or kind in RESULT_PARTS
    return Reach.CONTENT if is_result else Reach.PROSE


def _change_data(value: Any, change: Change, reach: Reach) -> Any:
    """Every string of a call's arguments or a result, whatever its key. JSON stays JSON."""
    if isinstance(value, str):
        if value[:1] in "[{" and isinstance(spelled := parsed(value), list | dict):
            return _respelled(value, spelled, _change_data(spelled, change, reach))
        return change(value)
    if isinstance(value, list):
        return [_change_data(item, change, reach) for item in value]
    if isinstance(value, dict):
        changed: dict[str, Any] = {}
        for key, item in value.items():
            name = change(key) if reach == Reach.EVERYTHING else key
            while name in changed:  # two keys have become one
                name += "_"
            changed[name] = _change_data(item, change, reach)
        return changed
    return value
