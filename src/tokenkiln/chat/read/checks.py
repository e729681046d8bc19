"""What keeps a conversation from being trained on."""

import re
from typing import Any

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.conversation import ASSISTANT, USER, Conversation, Message
from tokenkiln.chat.read.parse_cell import parsed
from tokenkiln.chat.read.tool_use import spells_broken_call
from tokenkiln.records.rows import Dropped

MEDIA = re.compile(r"(?:decoded_)?(?:image|img|video|audio)(?:_?\d|_url|_path|_file|_name)?s?")
_PLACEHOLDER = re.compile(r"<\|?(?:image|video|audio)[ _]?\d*\|?>|<img>")
_MEDIA_FILE = re.compile(
    r"(?i)\Adata:|\.(?:jpe?g|png|gif|webp|bmp|tiff?|mp[34]|avi|mov|webm|mkv|wav|flac|ogg|m4a)\b"
)


class TwoReadings(Exception):
    """A row can be read in two ways, and only the recipe can say which is meant."""


def check_reading(cells: Cells, conversation: Conversation, *meanings: str) -> None:
    for meaning in meanings:
        if meaning in cells.rivals:
            first, second = cells.rivals[meaning]
            other = f", with `context: {second}` if both are" if meaning == "prompt" else ""
            raise TwoReadings(
                f"both '{first}' and '{second}' may be the {meaning}. Say which in the source's "
                f"`fields`, such as `fields: {{{meaning}: {first}}}`{other}."
            )
    if has_media(cells, conversation.messages):
        raise Dropped("media")


def check_turns(conversation: Conversation, *, is_example: bool = True) -> Conversation:
    """Drop what no model should learn. Only an example to avoid may have a broken call."""
    has_question = is_blank = False
    for message in conversation.messages:
        has_text = bool(message["content"]) and not message["content"].isspace()
        if "tool_calls" in message:
            calls = message["tool_calls"]
            if is_example and any(isinstance(c["function"]["arguments"], str) for c in calls):
                raise Dropped("broken_tool_call")
        elif message["role"] == USER:
            has_question, is_blank = has_question or has_text, is_blank or not has_text
        elif not has_text and message["role"] == ASSISTANT and "weight" not in message:
            raise Dropped("empty_answer")
        elif is_example and message["role"] == ASSISTANT and spells_broken_call(message["content"]):
            raise Dropped("broken_tool_call")
    if is_blank and not has_question:
        raise Dropped("blank")
    return conversation


def has_media(cells: Cells, messages: list[Message]) -> bool:
    """A column named `image` may as well hold a container's name."""
    values = [
        media for name in cells if MEDIA.fullmatch(name) and (media := _as_value(cells[name]))
    ]
    if not values:
        return False
    return any(not isinstance(value, str) or _MEDIA_FILE.search(value) for value in values) or any(
        _PLACEHOLDER.search(message["content"]) for message in messages
    )


def _as_value(value: Any) -> Any:
    value = parsed(value) if isinstance(value, str) and value.startswith("[") else value
    return None if isinstance(value, int | float) else value
