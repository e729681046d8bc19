"""Which columns of a data set hold its prose, and where in their values it is."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import orjson

from tokenkiln.chat.layouts import LAYOUTS, RESPONSES
from tokenkiln.chat.messages import REASONING_KEYS
from tokenkiln.errors import RecipeError, suggestion
from tokenkiln.sources.rows import Row

Change = Callable[[str], str]

_ANSWER = re.compile(r"chosen|rejected|(?:response|answer|completion)_\d+")
_QUESTIONS = set(LAYOUTS["prompt_response"])
_WHOLE_LAYOUTS = {name for names in LAYOUTS.values() for name in names} - _QUESTIONS
_BESIDE_A_LAYOUT = {"system", "system_prompt", "history", "context", "chosen", "rejected"}
_CHAT_COLUMNS = {*_QUESTIONS, *_WHOLE_LAYOUTS, *RESPONSES, *REASONING_KEYS, *_BESIDE_A_LAYOUT}
_CONTENT_KEYS = ("content", "value", "text", "refusal", *REASONING_KEYS)
_TOOL_ROLE = re.compile(r"(?i)tool|function|observation|ipython")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking")


def choose_columns(present: Collection[str], chosen: Sequence[str] | None, file: str) -> list[str]:
    if not present:  # no readable row: each is reported as bad, which says more than we can here
        return []
    if chosen:
        for name in chosen:
            if name not in present and name.partition(".")[0] not in present:
                raise RecipeError(
                    f"{file} has no column '{name}', which `columns` names. "
                    + suggestion(name, present)
                )
        return list(dict.fromkeys(chosen))
    if detected := _detect(set(present)):
        return [name for name in present if name in detected]
    raise RecipeError(
        f"{file}: can't tell which columns to translate; it has {', '.join(list(present)[:40])}. "
        "List them in `columns`."
    )


def _detect(names: set[str]) -> set[str]:
    for layout in ({"prompt", "chosen", "rejected"}, {"prompt", "response_0", "response_1"}):
        if layout <= names:
            return layout
    if "prompt" in names and (answers := set(filter(_ANSWER.fullmatch, names))):
        return {"prompt", *answers}
    is_exchange = names & _QUESTIONS and names.intersection(RESPONSES)
    if is_exchange or names & _WHOLE_LAYOUTS or {"chosen", "rejected"} <= names:
        return names & _CHAT_COLUMNS
    return names & {"prompt"}


def change_row(row: Row, columns: Sequence[str], change: Change) -> Row:
    """The row with `change` applied to each of its texts, always in the same order."""
    for column in columns:
        row = _change_at(row, [column] if column in row else column.split("."), change)
    return row


def texts_of(row: Row, columns: Sequence[str]) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    change_row(row, columns, note)
    return texts


def _change_at(value: Any, path: list[str], change: Change) -> Any:
    if not path:
        if isinstance(value, str) and (messages := _spelled_messages(value)):
            return orjson.dumps(_change(messages, change)).decode()
        return _change(value, change)
    if isinstance(value, list):
        return [_change_at(item, path, change) for item in value]
    if isinstance(value, dict) and path[0] in value:
        return value | {path[0]: _change_at(value[path[0]], path[1:], change)}
    return value


def _spelled_messages(text: str) -> list[Any] | None:
    """A conversation written as JSON in a string, as a CSV file has to hold it."""
    try:
        value = orjson.loads(text) if text.startswith("[") else None
    except orjson.JSONDecodeError:
        return None
    return value if value and all(map(is_message, value)) else None


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def _change(value: Any, change: Change) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_change(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    keys: Collection[str] = value
    if is_message(value):
        is_tool = _TOOL_ROLE.match(str(value.get("role") or value.get("from")))
        keys = () if is_tool else _CONTENT_KEYS
    elif "type" in value:  # a part of a message's content, which may be an image or a tool's
        keys = _CONTENT_KEYS if value["type"] in _TEXT_PARTS else ()
    return {key: _change(inner, change) if key in keys else inner for key, inner in value.items()}
