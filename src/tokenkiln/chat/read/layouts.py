"""The ways in which a row can hold a conversation."""

from contextlib import suppress
from typing import Any

from tokenkiln.chat.read.cell_turns import holds_messages, is_turns, turns_or_text
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import (
    CONTEXTS,
    INPUTS,
    QUESTIONS,
    RESPONSES,
)
from tokenkiln.chat.read.contexts import context_text
from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    USER,
    Conversation,
    Message,
)
from tokenkiln.chat.read.messages import (
    SPEAKER,
    new_message,
    read_messages,
    read_transcript,
)
from tokenkiln.chat.read.multiple_choice import listed_choices
from tokenkiln.chat.read.parse_cell import as_list, as_text, parsed
from tokenkiln.chat.read.responses import read_reasoning, read_response
from tokenkiln.chat.read.system_and_tools import complete
from tokenkiln.records.rows import BadRow, Dropped, Row

LAYOUTS = {
    "openai": ("messages",),
    "sharegpt": ("conversations", "conversation"),
    "minimind": ("conversations",),
    "gemini": ("contents",),
    "alpaca": ("instruction",),
    "prompt_response": (*QUESTIONS, *INPUTS),
}
"""The columns that give each layout away, in the order of detection."""
_LISTED = ("openai", "sharegpt", "minimind", "gemini")
_ASKING = ("instruction", *QUESTIONS, *INPUTS)


def read_conversation(row: Row, layout: str | None, field: str | None) -> Conversation:
    """Detection is by row, so a file may mix layouts. `field` names the column of the turns."""
    cells = Cells.of(row)
    found = find_turns(cells, layout, field)
    if found is None:
        raise no_turns(cells, layout, field)
    messages, is_whole = found
    response = []
    if is_whole and "response" in cells.named and cells.get("response") is not None:
        while messages and messages[-1]["role"] == ASSISTANT:  # the named column takes its place
            messages.pop()
    if not is_whole:
        response = read_response(cells, is_expected=True)
    elif len(cells) > 1 and messages and messages[-1]["role"] != ASSISTANT:
        with suppress(BadRow):  # the turns alone are a sound prompt
            response = read_response(cells, all(m["role"] != ASSISTANT for m in messages))
    if not response:
        cells.context_turns = 0
        if "reasoning" in cells.named and messages and messages[-1]["role"] == ASSISTANT:
            last = messages[-1]
            last.update(new_message(ASSISTANT, last["content"], read_reasoning(cells)))
    elif is_whole:
        cells.context_turns = len(messages)
    if not (messages := messages + response):
        raise BadRow("the conversation has no messages")
    return complete(cells, messages)


def find_turns(
    cells: Cells, layout: str | None, field: str | None
) -> tuple[list[Message], bool] | None:
    """A row's turns, and whether they are all: if not, the response has a column of its own."""
    key = None if field is None else cells.add(field)
    if "prompt" in cells.named:
        layout, key = "prompt_response", "prompt"
    for name in [layout] if layout else LAYOUTS:
        for candidate in [key] if key else LAYOUTS[name]:
            if (value := cells.get(candidate)) is None:
                continue
            cells.layout = name
            if name not in _LISTED:
                return _prompt(cells, candidate, is_chosen=key is not None), False
            if layout or not (key or name == "gemini") or holds_messages(value):
                cells.take("messages", candidate)
                value = value if candidate in ("messages", "contents") else _in_turn(value)
                messages = read_messages(value, candidate)
                if "context" in cells.named:
                    _add_to_question(cells, messages, [], candidate)
                return messages, True
    column = None if key else _unusual_column(cells)
    return None if column is None else find_turns(cells, layout, cells.column(column))


def no_turns(cells: Cells, layout: str | None, field: str | None) -> BadRow | Dropped:
    if "prompt" in cells.named:
        missing = BadRow(f"`fields.prompt` names none of the columns {cells.listing()}")
        return Dropped("blank") if "prompt" in cells else missing
    if not (layout or field) and any(name in cells for name in _ASKING) and cells.find(RESPONSES):
        return Dropped("blank")
    usual = dict.fromkeys(LAYOUTS[layout] if layout else (keys[0] for keys in LAYOUTS.values()))
    return BadRow(
        f"no conversation in the columns {cells.listing()}; expected "
        f"{field or ', '.join(usual)} (name others in the source's `fields`)"
    )


def _in_turn(value: Any) -> Any:
    """Bare texts, as LIMA and UltraChat have them, are the user's and the assistant's by turns."""
    if not isinstance(value, list) or len(value) < 2 or not all(type(v) is str for v in value):
        return value
    if holds_messages(value[0]):
        return list(map(parsed, value))
    return [{"role": (USER, ASSISTANT)[at % 2], "content": text} for at, text in enumerate(value)]


def _unusual_column(cells: Cells) -> str | None:
    """The column of the turns or the prompt, where its content leaves no doubt."""
    if isinstance(cells.get(USER), str) and ASSISTANT in cells:
        return USER
    listed = [
        name
        for name, value in cells.items()
        if is_turns(value) and name not in ("history", *RESPONSES)
        if not any(side in name for side in ("chosen", "rejected", "preferred"))
    ]
    return listed[0] if len(listed) == 1 else None


def _prompt(cells: Cells, key: str, *, is_chosen: bool) -> list[Message]:
    value, history = cells.take("prompt", key), _history(cells)
    if isinstance(value, str) and value.rstrip().endswith("Assistant:") and SPEAKER.match(value):
        messages = read_transcript(value)[:-1]
    else:
        messages = turns_or_text(value, USER, key)
    others = [
        name
        for name in (() if is_chosen else QUESTIONS)
        if name != key and isinstance(value, str) and isinstance(other := cells.get(name), str)
        if other.strip() not in value and value.strip() not in other
    ]
    if others and key != "instruction":
        cells.rivals["prompt"] = cells.column(key), cells.column(others[0])
    _add_to_question(cells, messages, others[:1], key)
    if len(messages) > 1:
        cells.context_turns = len(history) + len(messages)
    return history + messages


def _add_to_question(cells: Cells, messages: list[Message], names: list[str], key: str) -> None:
    """What the question is about follows it, each on a line of its own."""
    question = next((m for m in reversed(messages) if m["role"] == USER), None)
    if question is None:
        return
    texts = [question["content"]]
    for name in (*names, "input", *CONTEXTS):
        if name != key and (text := context_text(cells, name)):
            cells.take("context", name)
            is_quoted = len(text) > 40 and text in question["content"]
            texts += [] if is_quoted and name != "input" else [text]
    if (choices := listed_choices(cells)) not in question["content"]:
        texts.append(choices)
    question["content"] = "\n".join(dict.fromkeys(filter(None, texts)))


def _history(cells: Cells) -> list[Message]:
    history, messages = as_list(cells.take("history", cells.find(["history"])), "'history'"), []
    if history and isinstance(history[0], dict):
        return read_messages(history, "history")
    for pair in history:
        if not isinstance(pair, list) or len(pair) != 2:
            raise BadRow("an item of 'history' is not a pair of a question and its answer")
        for role, text in zip((USER, ASSISTANT), pair, strict=True):
            messages.append(new_message(role, as_text(text, "a turn in 'history'")))
    return messages
