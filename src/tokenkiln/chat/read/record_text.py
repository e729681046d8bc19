"""The text of a record, be it a document, a conversation or a preference pair."""

from collections.abc import Iterator, Sequence
from typing import Any

from xxhash import xxh3_64

from tokenkiln.chat.read.column_names import VARIABLES
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, Message

Record = dict[str, Any]
OTHER, UNUSABLE = "other_texts", "is_unusable"
"""A record's keys for what only another flow trains on, and for a row that its own flow can't."""
LABELS = frozenset({"role", "from", "type", "id", "tool_call_id"})


def strings_in(value: Any, key: str = "") -> Iterator[str]:
    """Every string at any depth. Roles and ids are left out."""
    if isinstance(value, str):
        if key not in LABELS:
            yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from strings_in(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from strings_in(inner, key)


def whole_text(record: Any) -> str:
    """All that the model will see."""
    if isinstance(record, dict) and isinstance(text := record.get("text"), str):
        return "\n".join([text, *strings_in(record.get(OTHER))])
    return "\n".join(strings_in(record))


def messages_in(record: Record) -> list[Message]:
    """A conversation's turns, in any flow's record. Of a pair, the preferred side."""
    parts = (record.get(name, []) for name in ("prompt", "messages", "chosen", "completion"))
    return [message for part in parts for message in part]


def question_of(prompt: Sequence[Message]) -> bytes:
    """Records that ask the same share a split."""
    return "\0".join([m["content"] for m in prompt if m["role"] != SYSTEM]).encode()


def earlier_questions(prompt: Sequence[Message]) -> list[int]:
    """For each answer within a prompt, the hash of `question_of` the turns before it."""
    hashes, running, separator = [], xxh3_64(), b""
    for message in prompt:
        if message["role"] == ASSISTANT and separator:
            hashes.append(running.intdigest())
        if message["role"] != SYSTEM:
            running.update(separator + message["content"].encode())
            separator = b"\0"
    return hashes


def has_words(value: Any) -> bool:
    return any(text.strip() for text in strings_in(value))


def has_prose(value: Any) -> bool:
    """More than an id, a date or a category."""
    return any(
        text.count(" ") >= 4 or (len(text) >= 20 and not text.isascii())
        for text in strings_in(value)
    )


def own_text(record: Record, *, with_rejected: bool = False) -> str:
    """The text without system prompts and tool lists, which many records share."""
    if isinstance(text := record.get("text"), str):
        return text
    left_out = {"tools", "system", VARIABLES, OTHER, *([] if with_rejected else ["rejected"])}
    parts = [
        part
        for name, value in record.items()
        if name not in left_out
        for part in (value if isinstance(value, list) else [value])
        if not (isinstance(part, dict) and part.get("role") in ("system", "developer"))
    ]
    return whole_text(parts)
