"""Telling an evaluation row's question from its answers, and from what all its rows share."""

from collections.abc import Iterator
from typing import Any

from tokenkiln.chat.read.record_text import LABELS

_QUESTION_KEYS = frozenset(
    {"question", "question_stem", "prompt", "query", "problem", "instruction", "input", "inputs"}
    | {"turns", "text", "sentence", "goal", "ctx"}
)
# ARC's choices and SQuAD's answers lie under `text` too.
_ANSWER_KEYS = frozenset({"answer", "answers", "choices", "options", "endings"})
_SHARED_KEYS = frozenset({"system", "system_prompt", "tools", "functions"})
_ASKERS, _SYSTEM = ("user", "human", "prompter"), ("system", "developer")
_QUESTION_MARKS = ("?", "？", "؟")


def searched_texts(row: Any) -> list[tuple[str, bool]]:
    """Each string, and whether it is a question. In a row with none, the longest stands in."""
    found = [(text, asks) for text, asks in _walk(row, "", None) if text.strip()]
    if any(asks for _, asks in found):
        return found
    longest = max((len(text) for text, _ in found), default=0)
    return [(text, len(text) == longest) for text, _ in found]


def _walk(value: Any, key: str, asks: bool | None) -> Iterator[tuple[str, bool]]:
    """`asks` is set inside a turn or an answer, where the keys no longer decide."""
    if isinstance(value, str):
        if asks is None:
            asks = key in _QUESTION_KEYS or value.rstrip().endswith(_QUESTION_MARKS)
        if key not in LABELS:
            yield value, asks
    elif isinstance(value, dict):
        for name, inner in value.items():
            if (plain_name := str(name).lower()) not in _SHARED_KEYS:
                yield from _walk(inner, plain_name, False if plain_name in _ANSWER_KEYS else asks)
    elif isinstance(value, list):
        roles = list(map(_role, value))
        is_dialogue = any(role in _ASKERS for role in roles)
        for inner, role in zip(value, roles, strict=True):
            if not (is_dialogue and role):
                yield from _walk(inner, key, asks)
            elif role not in _SYSTEM:
                yield from _walk(inner, key, role in _ASKERS)


def _role(turn: Any) -> str:
    return str(turn.get("role") or turn.get("from") or "").lower() if isinstance(turn, dict) else ""
