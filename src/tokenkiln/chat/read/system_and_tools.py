"""What a row gives beside its turns: a system prompt, tools and a template's values."""

from typing import Any

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import (
    SYSTEMS,
    TOOLS,
    VARIABLES,
)
from tokenkiln.chat.read.content import read_content
from tokenkiln.chat.read.conversation import (
    SYSTEM,
    Conversation,
    Json,
    Message,
)
from tokenkiln.chat.read.parse_cell import as_text, parsed
from tokenkiln.chat.read.tool_use import read_tools
from tokenkiln.records.rows import BadRow, json_kind

_SET_BY_US = ("messages", "add_generation_prompt", "bos_token", "eos_token")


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
