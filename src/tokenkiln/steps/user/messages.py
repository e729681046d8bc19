"""The `messages` that a function is given, and the columns that take what it makes of them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tokenkiln.chat.read.cell_turns import is_turns
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, Message
from tokenkiln.chat.read.messages import read_messages
from tokenkiln.chat.read.parse_cell import parsed
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.record_text import OTHER, Record, strings_in
from tokenkiln.chat.read.text_fields import Reach, change_row
from tokenkiln.records.paths import placed
from tokenkiln.records.rows import BadRow, Dropped, Row, without_nulls

_ROLES = ("system", "developer", "user", "assistant", "tool")
_NO_TURNS = ("tools", "label", "answer", "template values")
_PART_TYPES = ("text", "refusal", "image_url", "input_audio", "file")


def is_plain(reader: ChatReader, row: Row) -> bool:
    """Whether the column `messages` is the whole conversation, and in OpenAI's form."""
    if not _is_openai(row["messages"]):
        return False
    if reader.text_columns(row) == ["messages"]:
        return True
    with suppress(BadRow, Dropped):  # other columns may only repeat a turn
        reader.everything(cells := reader.cells(row))
        return [name for name, use in cells.used.items() if use not in _NO_TURNS] == ["messages"]
    return True


def messages_of(reader: ChatReader, row: Row) -> list[Message]:
    """As the row has them, with nothing cleaned or added. Of a pair, the preferred side."""
    column = parsed(row.get("messages"))  # a CSV file's cell
    is_whole = is_plain(reader, row | {"messages": column})
    messages: list[Message] = column if is_whole else _read(reader, _cells(reader, row))["messages"]
    return messages


def columns_holding(reader: ChatReader, row: Row, turns: Any) -> Row | None:
    """The columns that change when these become the row's messages. None if it can't hold them."""
    wanted = read_messages(turns, "messages")
    before = _read(reader, cells := _cells(reader, row))
    columns = reader.text_columns(row)

    def read(changes: Row) -> Record:
        with suppress(BadRow, Dropped):
            return _read(reader, _cells(reader, row | changes))
        return {}

    texts = dict(zip(strings_in(before["messages"]), strings_in(turns), strict=False))
    changed = change_row(row, columns, lambda text: texts.get(text, text), Reach.EVERYTHING)
    changes = {name: value for name, value in changed.items() if value != row[name]}
    found = read(changes).get("messages", [])
    # A function that builds each message anew doesn't mean to have the prompt trained on.
    if wanted in (
        found,
        [*_unweighted(found[: cells.context_turns]), *found[cells.context_turns :]],
    ):
        return changes
    for changes in _new_columns(row, cells, columns, before, turns, wanted):
        after = read(changes)
        if after.get("messages") == wanted and after.get("rejected") == before.get("rejected"):
            has_lost_tools = "tools" in before and "tools" not in after
            return changes | {"tools": before["tools"]} if has_lost_tools else changes
    return None


def _new_columns(
    row: Row, cells: Cells, columns: list[str], before: Record, given: Any, turns: list[Message]
) -> Iterator[Row]:
    """The turns in the row's list of them, in a new list, or as a prompt and its answer."""
    by_meaning = {meaning: column for column, meaning in reversed(cells.used.items())}
    reference = by_meaning.get("answer") if OTHER in before else None  # which is no turn
    emptied = dict.fromkeys(name for name in columns if name in row and name != reference)
    for name in (*columns, "messages"):
        if name == "messages" or is_turns(row.get(name)):
            yield emptied | placed(row, name, given)
    trained = (at for at, m in enumerate(turns) if m["role"] == ASSISTANT and m.get("weight") != 0)
    start = next(trained, len(turns))
    parts = {"prompt": turns[:start], "response": turns[start:]}
    if "rejected" in before:
        if _speakers(turns) != _speakers(before["messages"]):
            return  # the rejected answer would be to another question
        parts = {"prompt": turns[:-1], "chosen": turns[-1:], "rejected": before["rejected"]}
    for meaning, part in parts.items():
        emptied = emptied | placed(row | emptied, by_meaning.get(meaning, meaning), part)
    yield emptied


def _cells(reader: ChatReader, row: Row) -> Cells:
    return reader.cells({name: without_nulls(value) for name, value in row.items()})


def _read(reader: ChatReader, cells: Cells) -> Record:
    """Answers within the prompt are marked, so that they stay untrained in any other column."""
    record = reader.everything(cells)
    for message in record["messages"][: 0 if "rejected" in record else cells.context_turns]:
        if message["role"] == ASSISTANT:
            message["weight"] = 0
    return record


def _speakers(messages: list[Message]) -> list[str]:
    return [message["role"] for message in messages if message["role"] != SYSTEM]


def _unweighted(messages: list[Message]) -> list[Any]:
    return [{key: value for key, value in m.items() if key != "weight"} for m in messages]


def _is_openai(turns: Any) -> bool:
    return isinstance(turns, list) and all(
        isinstance(turn, dict)
        and turn.get("role") in _ROLES
        and turn.get("parts") is None
        and all(
            isinstance(part, dict) and part.get("type") in _PART_TYPES
            for part in (turn["content"] if isinstance(turn.get("content"), list) else ())
        )
        for turn in turns
    )
