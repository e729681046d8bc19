"""A row's conversation as a request, and an answer as its next turn."""

from collections.abc import Iterator
from typing import Any

import orjson

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, TOOL, Message
from tokenkiln.chat.read.layouts import find_turns, no_turns
from tokenkiln.chat.read.messages import read_messages
from tokenkiln.chat.read.parse_cell import parsed
from tokenkiln.chat.read.system_and_tools import complete
from tokenkiln.records.rows import BadRow, Row, is_message

_EXTRA = "extra_content"


def next_turn_request(
    cells: Cells, layout: str | None, field: str | None, system: str | None
) -> dict[str, Any]:
    """A last turn that is the assistant's is left out, and so is answered anew."""
    if not (found := find_turns(cells, layout, field)):
        raise no_turns(cells, layout, field)
    if not found[0]:
        raise BadRow("the conversation has no messages")
    messages, tools = complete(cells, found[0])
    if system is not None:
        spoken = [message for message in messages if message["role"] != SYSTEM]
        messages = [Message(role=SYSTEM, content=system), *spoken]
    while messages and messages[-1]["role"] == ASSISTANT:
        messages = messages[:-1]
    if not any(message["content"].strip() for message in messages if message["role"] != SYSTEM):
        raise BadRow("the conversation has no turn to answer")
    signed = dict(_signatures(list(map(parsed, cells.values()))))
    return {"messages": _for_server(messages, signed)} | ({"tools": tools} if tools else {})


def _signatures(value: Any) -> Iterator[tuple[str, Any]]:
    """By a call's id, what Gemini attached to it and wants back."""
    if isinstance(value, dict) and value.get(_EXTRA) and "id" in value:
        yield value["id"], value[_EXTRA]
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _signatures(inner)


def _for_server(messages: list[Message], signed: dict[str, Any]) -> list[dict[str, Any]]:
    """The protocol wants an id on each call and result, and arguments as text."""
    turns, open_calls = [], list[str]()
    for number, message in enumerate(messages):
        turn: dict[str, Any] = {"role": message["role"], "content": message["content"]}
        if calls := message.get("tool_calls"):
            open_calls = [c.get("id") or f"call{number:03}{at:02}" for at, c in enumerate(calls)]
            turn["tool_calls"] = [
                _call(name, call) | ({_EXTRA: signed[name]} if name in signed else {})
                for name, call in zip(open_calls, calls, strict=True)
            ]
        if message["role"] == TOOL:
            following = open_calls.pop(0) if open_calls else ""
            turn["tool_call_id"] = message.get("tool_call_id") or following
        turns.append(turn)
    return turns


def _call(name: str, call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["function"]["arguments"]
    spelled = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
    return {"id": name, "type": "function", "function": call["function"] | {"arguments": spelled}}


def turns_column(cells: Cells, layout: str | None, field: str | None) -> str | None:
    """The column of the row's list of turns, unless the response has a column of its own."""
    find_turns(cells, layout, field)
    return next((column for column, used in cells.used.items() if used == "messages"), None)


def with_turn(turns: Any, text: str, reasoning: str, calls: list[Any] | None) -> Any:
    """In the layout that the turns have, and as JSON text if they are."""
    listed = parsed(turns) if isinstance(turns, str) else turns
    is_kept = isinstance(listed, list) and all(is_message(t) and "parts" not in t for t in listed)
    listed = list(listed if is_kept else read_messages(turns, "conversation"))
    while listed and read_messages(listed[-1:], "conversation")[0]["role"] == ASSISTANT:
        listed.pop()
    is_sharegpt = listed[-1].get("from") is not None
    turn: Row = (
        {"from": "gpt", "value": text} if is_sharegpt else {"role": ASSISTANT, "content": text}
    )
    turn |= {"reasoning_content": reasoning} if reasoning else {}
    listed.append(turn | ({"tool_calls": calls} if calls else {}))
    return orjson.dumps(listed).decode() if isinstance(turns, str) else listed
