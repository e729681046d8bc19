"""An answer that has a column of its own, and its reasoning."""

from typing import Any

from tokenkiln.chat.read.cell_turns import holds_messages, turns_or_text
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import (
    RESPONSES,
    WHOLE_RESPONSES,
)
from tokenkiln.chat.read.content import are_parts
from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    Message,
)
from tokenkiln.chat.read.messages import (
    new_message,
    reasoning_key,
)
from tokenkiln.chat.read.multiple_choice import as_choice
from tokenkiln.chat.read.parse_cell import as_list, as_text, parsed
from tokenkiln.records.rows import BadRow, is_message


def no_response(cells: Cells) -> BadRow:
    return BadRow(
        f"no assistant's turn in the columns {cells.listing()} "
        "(the source's `fields.response` names its column; `a.b` is a nested one, `a.0` an item)"
    )


def read_response(cells: Cells, is_expected: bool) -> list[Message]:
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
    if not holds_messages(value) and (thought := read_reasoning(cells)):
        text = value if isinstance(value, str) and not value.isdigit() else messages[0]["content"]
        return [new_message(ASSISTANT, text, thought)]
    return messages


def read_reasoning(cells: Cells) -> str:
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
