"""The ways in which a row can hold a conversation."""

import re
from contextlib import suppress
from typing import Any

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import (
    CONTEXTS,
    INPUTS,
    QUESTIONS,
    RESPONSES,
    SYSTEMS,
    TOOLS,
    VARIABLES,
    WHOLE_RESPONSES,
)
from tokenkiln.chat.read.content import are_parts, read_content
from tokenkiln.chat.read.contexts import context_text
from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    SYSTEM,
    USER,
    Conversation,
    Json,
    Message,
)
from tokenkiln.chat.read.messages import (
    ROLE_KEYS,
    SPEAKER,
    new_message,
    read_messages,
    read_transcript,
    reasoning_key,
)
from tokenkiln.chat.read.multiple_choice import as_choice, listed_choices
from tokenkiln.chat.read.parse_cell import as_list, as_text, parsed
from tokenkiln.chat.read.tool_use import read_tools
from tokenkiln.records.rows import BadRow, Dropped, Row, is_message, json_kind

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
_SPELLED_TURNS = re.compile(r"""\s*(\[\s*)?\{\s*["'](role|from|content|value)["']\s*:""")
_SET_BY_US = ("messages", "add_generation_prompt", "bos_token", "eos_token")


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
        response = _response(cells, is_expected=True)
    elif len(cells) > 1 and messages and messages[-1]["role"] != ASSISTANT:
        with suppress(BadRow):  # the turns alone are a sound prompt
            response = _response(cells, all(m["role"] != ASSISTANT for m in messages))
    if not response:
        cells.context_turns = 0
        if "reasoning" in cells.named and messages and messages[-1]["role"] == ASSISTANT:
            last = messages[-1]
            last.update(new_message(ASSISTANT, last["content"], _reasoning(cells)))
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


def no_response(cells: Cells) -> BadRow:
    return BadRow(
        f"no assistant's turn in the columns {cells.listing()} "
        "(the source's `fields.response` names its column; `a.b` is a nested one, `a.0` an item)"
    )


def complete(cells: Cells, messages: list[Message]) -> Conversation:
    """Add the row's own system prompt and tools."""
    if len(cells) == 1:
        return Conversation(messages, _tools_in_a_message(cells) or None)
    if system := _system_text(cells.take("system", _system_column(cells))):
        if messages[0]["role"] == SYSTEM:  # most templates take only one
            given, messages = messages[0]["content"], messages[1:]
            is_same = system.strip() == given.strip()
            system = given if is_same else "\n\n".join(filter(None, (system, given)))
        else:
            cells.context_turns += bool(cells.context_turns)
        messages = [Message(role=SYSTEM, content=system), *messages]
    listed = (read_tools(cells.take("tools", name)) for name in TOOLS if cells.get(name))
    tools = next(filter(None, listed), None) or _tools_in_a_message(cells)
    return Conversation(messages, tools or read_tools(_variables(cells).get("tools")) or None)


def template_values(cells: Cells) -> Json:
    """What the row gives to the chat template, as TRL takes it."""
    if VARIABLES not in cells:
        return {}
    values = {k: v for k, v in _variables(cells).items() if v is not None and k != "tools"}
    if reserved := [name for name in _SET_BY_US if name in values]:
        raise BadRow(f"'{VARIABLES}' sets '{reserved[0]}', which is not a row's to set")
    return values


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


def _response(cells: Cells, is_expected: bool) -> list[Message]:
    """An empty turn, where it is expected and its column is there without a value."""
    if (key := cells.find(RESPONSES)) is None:
        if isinstance(steps := cells.get("completions"), list) and "labels" in cells:
            return turns_or_text(_joined_steps(cells, steps), ASSISTANT, "completions")
        is_blank = is_expected and any(name in cells for name in RESPONSES)
        return [Message(role=ASSISTANT, content="")] if is_blank else []
    value = _one_of_the_answers(cells) if key == "answers" else cells[key]
    if key not in WHOLE_RESPONSES and not _is_an_answer(value):
        return []  # a reference for a reward function
    cells.take("response", key)
    for name in WHOLE_RESPONSES:
        rival = cells.get(name)
        if isinstance(rival, str) and isinstance(value, str) and rival.strip() != value.strip():
            cells.rivals["response"] = cells.column(key), cells.column(name)
    messages = turns_or_text(as_choice(cells, value), ASSISTANT, key)
    if not holds_messages(value) and (thought := _reasoning(cells)):
        text = value if isinstance(value, str) and not value.isdigit() else messages[0]["content"]
        return [new_message(ASSISTANT, text, thought)]
    return messages


def _reasoning(cells: Cells) -> str:
    """A list of texts is its steps."""
    value = cells[key] if (key := reasoning_key(cells)) else None
    steps: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(step, str) for step in steps):
        return ""
    cells.take("reasoning", key)
    return "\n".join(steps)


def _one_of_the_answers(cells: Cells) -> Any:
    """SQuAD's are the same answer as several people marked it. xLAM's are the calls to make."""
    value = cells["answers"]
    if isinstance(value, str) and value.startswith(("[", "{")):
        value = parsed(value)
    if isinstance(value, dict) and isinstance(texts := value.get("text"), list):
        return texts[0] if texts else ""
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        if all("answer_start" in each for each in value):
            return value[0].get("text") if value else ""
        if all("name" in each and "arguments" in each for each in value):
            return {"role": ASSISTANT, "tool_calls": value}
    return value


def _is_an_answer(value: Any) -> bool:
    if not isinstance(value, list | dict):
        return True
    items = as_list(value, "the answer")
    is_text = len(items) == 1 and isinstance(items[0], str)
    return is_text or are_parts(items) or any(map(is_message, items))


def _joined_steps(cells: Cells, steps: list[Any]) -> str:
    """TRL's stepwise rows hold an answer as its steps, with a label for each."""
    cells.take("response", "completions")
    return "\n".join(as_text(step, "a step in 'completions'") for step in steps)


def _system_column(cells: Cells) -> str | None:
    """A number there is the id of the system that answered, unless `fields` names the column."""
    name = cells.find(SYSTEMS)
    is_id = name and "system" not in cells.named and _is_number(cells[name])
    return None if is_id else name


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and value.isdecimal())


def _system_text(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("parts") or value.get("content") or [value]
    return read_content(value).text if isinstance(value, list) else as_text(value, "'system'")


def _variables(cells: Cells) -> Json:
    values = parsed(cells.take("template values", cells.find([VARIABLES]))) or {}
    if not isinstance(values, dict):
        raise BadRow(f"'{VARIABLES}' is {json_kind(values)}, not an object")
    return values


def _tools_in_a_message(cells: Cells) -> list[Any]:
    """MiniMind lists them in the system turn."""
    turns = cells.get("conversations") or cells.get("messages")
    if turns and isinstance(turns, list) and isinstance(turns[0], dict) and len(turns[0]) > 2:
        return read_tools(turns[0].get("tools")) or read_tools(turns[0].get("functions"))
    return []
