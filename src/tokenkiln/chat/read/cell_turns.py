"""Whether one cell holds turns or a text, and its messages in either case."""

import re
from typing import Any

from tokenkiln.chat.read.content import are_parts
from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    Message,
)
from tokenkiln.chat.read.messages import (
    ROLE_KEYS,
    new_message,
    read_messages,
)
from tokenkiln.chat.read.parse_cell import as_text, parsed
from tokenkiln.records.rows import BadRow, is_message

_SPELLED_TURNS = re.compile(r"""\s*(\[\s*)?\{\s*["'](role|from|content|value)["']\s*:""")


def is_turns(value: Any) -> bool:
    """Whether it is a list of messages, or begins to spell one as a CSV file's cell would."""
    if isinstance(value, str):
        return value.startswith("[") and bool(_SPELLED_TURNS.match(value))
    return isinstance(value, list) and bool(value) and is_message(value[0])


def holds_messages(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, list | dict)
    if value.startswith("[") and any(key in value for key in ('"role"', '"from"', "'role'")):
        return True
    return bool(_SPELLED_TURNS.match(value))


def turns_or_text(value: Any, role: str, column: str) -> list[Message]:
    if isinstance(value, list) and value and (are_parts(value) or set(map(type, value)) == {str}):
        if role == ASSISTANT and len(value) > 1 and not are_parts(value):
            raise BadRow(f"'{column}' is a list of several answers; {_name_one(column + '.0')}")
        return read_messages({"role": role, "content": value}, column)
    if isinstance(value, dict) and value and value.keys().isdisjoint((*ROLE_KEYS, "type", "user")):
        raise BadRow(f"'{column}' is an object, not text; {_name_one(column + '.KEY')}")
    if holds_messages(value):
        try:
            return read_messages(value, column)
        except BadRow:
            # A string may only look like messages. One that begins as they do was cut short.
            if not isinstance(value, str) or (
                value.startswith(("[{'role'", "[{'content'", '[{"role"')) and parsed(value) is value
            ):
                raise
    text = str(value).lower() if isinstance(value, bool) else as_text(value, f"'{column}'")
    return [new_message(role, text)]


def _name_one(example: str) -> str:
    return f"name the text in the source's `fields`, such as `{example}`"
