"""Tools, their calls and their results, as each service and trainer spells them."""

import re
from itertools import groupby
from typing import Any

import orjson

from tokenkiln.chat.read.conversation import TOOL, Json, Message
from tokenkiln.chat.read.parse_cell import as_list, first_of, parsed
from tokenkiln.records.rows import BadRow, json_kind

_SCHEMAS = ("input_schema", "inputSchema")


def read_tools(value: Any) -> list[Json]:
    tools = []
    for given in map(parsed, as_list(value or None, "'tools'")):
        if not isinstance(given, dict):
            raise BadRow(f"a tool is {json_kind(given)}, not an object")
        if listed := first_of(given, ("functionDeclarations", "function_declarations", "tools")):
            tools += read_tools(listed)
        elif isinstance(specification := given.get("toolSpec"), dict):
            tools.append(_as_function(specification))
        else:
            is_bare = "function" not in given and "name" in given
            tools.append(_as_function(given) if is_bare else given)
    return tools


def _as_function(bare: Json) -> Json:
    function = {}
    for key, value in bare.items():
        if key in _SCHEMAS:
            function["parameters"] = value.get("json", value) if isinstance(value, dict) else value
        elif (key, value) != ("type", "function"):
            function[key] = value
    return {"type": "function", "function": function}


def read_call(given: Any) -> Json:
    """Arguments that are no JSON stay text."""
    given = parsed(given)
    function = parsed(given.get("function") or given) if isinstance(given, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("a tool call names no function")
    arguments = first_of(function, ("arguments", "parameters", "input", "args")) or {}
    if isinstance(spelled := parsed(parsed(arguments)), dict | list):
        arguments = spelled
    call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    call_id = first_of(given, ("call_id", "id", "toolUseId"))
    return call if call_id is None else {"id": str(call_id)} | call


def result_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def calls_in_text(content: str) -> tuple[str, list[Json]]:
    """An answer without the <tool_call> blocks that end it, and their calls, if all are sound."""
    start = content.find("<tool_call>")
    try:
        calls = list(map(read_call, _blocks(content[start:], "tool_call")))
    except BadRow:
        return content, []
    return (content[:start].rstrip(), calls) if calls else (content, [])


def is_broken_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and parsed(text) is text


def spells_broken_call(content: str) -> bool:
    """Whether an answer ends in <tool_call> blocks, of which one is JSON gone wrong."""
    start = content.find("<tool_call>")
    return start >= 0 and any(map(is_broken_json, _blocks(content[start:], "tool_call")))


def bare_results(message: Message) -> list[Message]:
    """A result without its <tool_response> tags, which are the template's to write."""
    blocks = _blocks(message["content"], "tool_response")
    return [message | {"content": block} for block in blocks] or [message]


def _blocks(text: str, tag: str) -> list[str]:
    """What the tags enclose, or nothing unless the text is such blocks alone."""
    parts = re.split(f"(</?{tag}>)", text)
    tags = [f"<{tag}>", f"</{tag}>"] * (len(parts) // 4)
    if parts[1::2] != tags or any(map(str.strip, parts[::4])):
        return []
    return [block.strip("\n") for block in parts[2::4]]


def in_calls_order(messages: list[Message]) -> list[Message]:
    """Most templates write no ids, so a result's place is all that says which call it answers."""
    ordered: list[Message] = []
    for is_result, run in groupby(messages, lambda message: message["role"] == TOOL):
        turns = list(run)
        if is_result and len(turns) > 1 and ordered:
            turns = _sorted_results(turns, ordered[-1].get("tool_calls", []))
        ordered += turns
    return ordered


def _sorted_results(results: list[Message], calls: list[Json]) -> list[Message]:
    by_id = [call.get("id") for call in calls], [result.get("tool_call_id") for result in results]
    by_name = (
        [call["function"]["name"] for call in calls],
        [result.get("name") for result in results],
    )
    for asked, answered in (by_id, by_name):
        place = {key: at for at, key in enumerate(asked) if key is not None}
        if len(place) == len(calls) and all(key in place for key in answered):
            order = sorted(range(len(results)), key=lambda at: place[answered[at]])
            return [results[at] for at in order]
    return results
