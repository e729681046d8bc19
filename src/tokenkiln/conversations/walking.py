"""Where a row's texts lie, in any layout, and changing them in place."""

import re
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum
from typing import Any

import orjson

from tokenkiln.conversations.content import CALL_PARTS, MEDIA_PARTS, RESULT_PARTS
from tokenkiln.conversations.layouts import holds_messages
from tokenkiln.conversations.meanings import (
    CHOICE_COLUMN,
    CHOICES,
    CONTEXTS,
    INPUTS,
    PAIRS,
    QUESTIONS,
    REASONINGS,
    RESPONSES,
    RESULTS,
    RIVALS,
    SYSTEMS,
    TOOLS,
    TURNS,
    VARIABLES,
    Meanings,
)
from tokenkiln.conversations.messages import CALL, ROLE_KEYS, ROLES, SPEAKER
from tokenkiln.conversations.spelled import first_of, parsed
from tokenkiln.conversations.wording import LABELS
from tokenkiln.records.rows import Row, is_message

Change = Callable[[str], str]

_ANSWER = re.compile(r"(?:response|answer|completion)_\d+|response(?:\d|_[ab])|conversation_[ab]")
_SIDES = {name for pair in PAIRS for name in pair} - {"response", "messages"} | {"completions"}
_QUESTIONS = {*QUESTIONS, *INPUTS}
_WHOLE_LAYOUTS = {*TURNS, "instruction"}
_LISTS = {"history", *CHOICES, *CONTEXTS}
"""Columns whose text may spell a list."""
_CHAT_COLUMNS = {*_QUESTIONS, *_WHOLE_LAYOUTS, *RESPONSES, *REASONINGS, *SYSTEMS, *_LISTS, "user"}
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


def prose_columns(names: Collection[str], fields: Meanings | None = None) -> set[str]:
    """The text columns of the layout that these names make up, if any, as they are spelled."""
    plain = {name: name.strip().lower() for name in names}
    given = _named_columns(names, fields)
    known = {*plain.values(), *given}
    sides = {name for name in known if name in _SIDES or _ANSWER.fullmatch(name)}
    for pair in ({"chosen", "rejected"}, {"response_0", "response_1"}):
        if pair <= sides:  # the others are the candidates that the pair was chosen from
            sides = pair
    is_exchange = known & _QUESTIONS and (sides or known.intersection(RESPONSES))
    is_pair = any(set(pair) <= known for pair in (*PAIRS, RIVALS[-1]))
    is_gemini = "contents" in known and known & {*SYSTEMS, "completions"}  # documents have it too
    is_whole = is_gemini or known & (_WHOLE_LAYOUTS - {"contents"})
    if is_exchange or is_pair or is_whole or {"user", "assistant"} <= known:
        wanted = {*_CHAT_COLUMNS, *sides} - {"answerkey"}  # which is a letter
        wanted.update(filter(CHOICE_COLUMN.fullmatch, known))
    else:
        wanted = {"prompt"}
    return {name for name in names if plain[name] in wanted} | set(given.values())


def is_conversation(names: Iterable[str]) -> bool:
    """A prompt alone may as well be a document."""
    return bool(prose_columns({name.strip().lower() for name in names}) - {"prompt"})


def conversation_columns(
    row: Row, fields: Meanings | None = None, reach: Reach = Reach.CONTENT
) -> list[str]:
    """Each column that some layout would read."""

    def is_read(name: str) -> bool:
        if name in _RENDERED_TOO:
            return reach == Reach.EVERYTHING
        is_listed = name in _CHAT_COLUMNS or name in _SIDES
        return is_listed or bool(_ANSWER.fullmatch(name) or CHOICE_COLUMN.fullmatch(name))

    usual = [
        name
        for name, value in row.items()
        if is_read(name.strip().lower())
        or (isinstance(value, list) and any(map(is_message, value)))
    ]
    named = _named_columns(row, fields).values()
    return list(dict.fromkeys([*usual, *(n for n in named if n.partition(".")[0] not in usual)]))


def change_row(row: Row, columns: Iterable[str], change: Change, reach: Reach = Reach.PROSE) -> Row:
    """The row with `change` applied to each of its texts, always in the same order."""
    row = dict(row)
    for column in columns:
        name, *path = [column] if column in row else column.split(".")
        if name in row:
            is_list = [name, *path][-1].strip().lower() in _LISTS
            row[name] = _change_at(row[name], path, is_list, change, reach)
    return row


def texts_of(row: Row, columns: Iterable[str], reach: Reach = Reach.PROSE) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    change_row(row, columns, note, reach)
    return texts


def _named_columns(names: Collection[str], fields: Meanings | None) -> dict[str, str]:
    """The columns of text that `fields` names, by meaning, as the row spells them."""
    if fields is None:
        return {}
    spelled = {name.strip().lower(): name for name in names}
    return {
        meaning: column if column in names else spelled.get(column.strip().lower(), column)
        for meaning, column in fields.named().items()
        if meaning != "label"
    }


def _change_at(value: Any, path: list[str], is_list: bool, change: Change, reach: Reach) -> Any:
    if not path:
        if not isinstance(value, str):
            return _change(value, change, reach)
        if SPEAKER.match(value):
            return _change_transcript(value, change)
        spelled = parsed(value) if holds_messages(value) or (is_list and value[:1] == "[") else None
        items = spelled if isinstance(spelled, list) else [spelled]
        if (is_list and items is spelled) or (items and all(map(is_message, items))):
            return _respelled(value, spelled, _change(spelled, change, reach))
        return change(value)
    if isinstance(value, list):
        path = path[path[0].isdecimal() :]
        return [_change_at(item, path, is_list, change, reach) for item in value]
    if isinstance(value, dict) and path[0] in value:
        return value | {path[0]: _change_at(value[path[0]], path[1:], is_list, change, reach)}
    return value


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
