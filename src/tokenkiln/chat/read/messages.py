"""Reading messages, however a data set spells them."""

import re
from typing import Any

from tokenkiln.chat.read.column_names import REASONINGS
from tokenkiln.chat.read.content import (
    CALL_PARTS,
    RESULT_PARTS,
    Content,
    are_parts,
    is_untrained,
    read_content,
)
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, TOOL, USER, Json, Message
from tokenkiln.chat.read.parse_cell import as_list, as_text, first_of, is_nan
from tokenkiln.chat.read.reasoning import ANY_TAG, split_reasoning
from tokenkiln.chat.read.tool_use import (
    bare_results,
    calls_in_text,
    in_calls_order,
    is_broken_json,
    read_call,
    result_text,
)
from tokenkiln.records.quoting import quoted
from tokenkiln.records.rows import BadRow, Dropped, json_kind

CALL = "call"
ROLES = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human", "prompter"), USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "chatbot"), ASSISTANT),
    **dict.fromkeys(("ai", "bard", "bing"), ASSISTANT),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), TOOL),
    **dict.fromkeys(("tool_response", "function_response", "function-response"), TOOL),
    **dict.fromkeys(("function_call", "function-call", "tool_call"), CALL),
}
ROLE_KEYS = ("role", "from", "author", "speaker")
SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_EXCHANGES = (("human", "assistant"), ("user", "assistant"), ("input", "output"))
_CONTENT_KEYS = ("content", "value", "text", "parts", "refusal")
_SWITCHES = ("on", "off")
_ITEMS = (*CALL_PARTS, *RESULT_PARTS, "reasoning")


def reasoning_key(holder: Json) -> str | None:
    """Some data sets use these keys for a switch, which is no text to train on."""
    for key in REASONINGS:
        value = holder.get(key)
        if value and value is not True and value not in _SWITCHES and not is_nan(value):
            return key
    return None


def read_messages(value: Any, what: str) -> list[Message]:
    messages: list[Message] = []
    has_results = False
    for given in _by_message(as_list(value, f"'{what}'")):
        if not isinstance(given, dict):
            raise BadRow(f"a message in '{what}' is {json_kind(given)}, not an object")
        role, content = given.get("role"), given.get("content")
        if role not in (USER, ASSISTANT):
            role = _role_of(given, what)
        if content is None or is_nan(content):
            content = first_of(given, _CONTENT_KEYS)
            content = "" if content is None and given.get("value") == "" else content
            if (
                content is None
                and role == USER
                and len(given) > 1
                and given.keys().isdisjoint(_CONTENT_KEYS)
            ):
                raise BadRow(f"a message in '{what}' has no `content`")
        if role is None:  # an item of OpenAI's Responses: a part that stands alone
            _add_item(messages, read_content([given]))
            has_results = True
        elif role == CALL:
            _add_item(messages, _calls_of(content), is_untrained(given))
        elif len(given) == 2 and isinstance(content, str) and role != TOOL:
            _add(messages, new_message(role, content))
        else:
            for message in _read_message(role, content, given):
                _add(messages, message)
                has_results = has_results or message["role"] == TOOL
    return in_calls_order(messages) if has_results else messages


def read_transcript(text: str) -> list[Message]:
    """`Human:` and `Assistant:` turns, as in hh-rlhf."""
    parts = SPEAKER.split(text)[1:]
    roles = [USER if speaker == "Human" else ASSISTANT for speaker in parts[::2]]
    return list(map(new_message, roles, parts[1::2]))


def new_message(role: str, content: str, reasoning: str = "") -> Message:
    """Malformed tags stay in the content, so no text is lost."""
    calls: list[Json] = []
    if role == ASSISTANT and "<" in content:
        if ANY_TAG.search(content) and (split := split_reasoning(content)):
            both = dict.fromkeys(filter(None, (reasoning.strip(), split[0])))
            reasoning, content = "\n\n".join(both), split[1]
        if "<tool_call>" in content:
            content, calls = calls_in_text(content)
    message = Message(role=role, content=content)
    if reasoning and not reasoning.isspace():
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = calls
    return message


def _role_of(given: Json, what: str) -> str | None:
    spelled = first_of(given, ROLE_KEYS)
    if spelled is None and given.get("type") in _ITEMS:
        return None
    if (role := ROLES.get(str(spelled).strip().lower())) is None:
        problem = "no role" if spelled is None else f"the unknown role {quoted(spelled, 40)}"
        raise BadRow(f"a message in '{what}' has {problem}; use system, user, assistant, tool")
    return role


def _by_message(items: list[Any]) -> list[Any]:
    """Turns may also come as whole exchanges, or as a list of roles beside a list of texts."""
    if not items or not isinstance(first := items[0], dict):
        return items
    if isinstance(roles := first.get("role") or first.get("from"), str):
        return items
    if isinstance(roles, list) and len(items) == 1:
        if not all(
            isinstance(cells, list) and len(cells) == len(roles) for cells in first.values()
        ):
            raise BadRow("the lists of roles and of texts differ in length")
        return [{key: cells[at] for key, cells in first.items()} for at in range(len(roles))]
    for asked, answered in _EXCHANGES:
        if all(isinstance(item, dict) and asked in item for item in items):
            keys = {SYSTEM: SYSTEM, asked: USER, answered: ASSISTANT}
            if answered in first:
                return [
                    {"role": role, "content": item[key]}
                    for item in items
                    for key, role in keys.items()
                    if key in item and (item[key] or role != SYSTEM)
                ]
    return items


def _read_message(role: str, value: Any, given: Json) -> list[Message]:
    """Several, where a user's turn holds tools' results."""
    if role == TOOL and isinstance(value, list | dict):
        is_data = not (are_parts(value) or "parts" in given)
        value = result_text(value) if is_data else value
    if isinstance(value, list) or are_parts([value]):
        content = read_content(parts := as_list(value, "a message's content"))
    else:
        content, parts = Content([as_text(value, "a message's content")]), []
    if given.get("images") or given.get("audio"):  # as Ollama and OpenAI attach them
        raise Dropped("media")
    if given.get("channel") == "analysis":  # Harmony's reasoning
        content.thoughts, content.texts = content.texts, []
    if key := reasoning_key(given):
        content.thoughts.insert(0, as_text(given[key], "a message's reasoning"))
    calls = as_list(given.get("tool_calls") or None, "'tool_calls'")
    calls = calls or as_list(given.get("function_call") or None, "'function_call'")
    content.calls[:0] = map(read_call, calls)
    reasoning = "\n".join(dict.fromkeys(filter(None, content.thoughts)))
    if role != ASSISTANT and (content.calls or reasoning):
        raise BadRow(f"a {role} message has reasoning or tool calls, which are the assistant's")
    if content.results and not (content.text or content.calls or reasoning):
        return content.results
    message = new_message(role, content.text, reasoning)
    if content.calls:
        message["tool_calls"] = content.calls
    if name := as_text(given.get("name"), "a message's name"):
        message["name"] = name
    if call_id := as_text(given.get("tool_call_id"), "'tool_call_id'"):
        message["tool_call_id"] = call_id
    says_nothing = value is None and not (content.calls or reasoning)
    if role == ASSISTANT and (says_nothing or _has_no_loss(given, parts)):
        message["weight"] = 0
    return [*content.results, *(bare_results(message) if role == TOOL else [message])]


def _has_no_loss(given: Json, parts: list[Any]) -> bool:
    """Axolotl can also flag each part of a turn, or each range of its characters."""
    ranges = as_list(given.get("train_detail"), "'train_detail'")
    flags = {is_untrained(each) for each in ranges or parts if isinstance(each, dict)}
    if len(flags) > 1 and not is_untrained(given):
        raise Dropped("partly_trained_turn")
    return is_untrained(given) or flags == {True}


def _calls_of(value: Any) -> Content:
    reasoning = ""
    if isinstance(value, str) and (split := split_reasoning(value)):
        reasoning, value = split
    if isinstance(value, str) and is_broken_json(value):
        raise Dropped("broken_tool_call")
    if not (calls := list(map(read_call, as_list(value, "a tool call")))):
        raise BadRow("a tool call is empty")
    return Content(thoughts=[reasoning], calls=calls)


def _add(messages: list[Message], message: Message) -> None:
    """Reasoning that stood alone belongs to the answer after it."""
    if messages and "reasoning_content" in (last := messages[-1]):
        is_alone = not last["content"] and len(last) == 3
        if is_alone and message["role"] == ASSISTANT and "reasoning_content" not in message:
            last.update(message)
            return
    messages.append(message)


def _add_item(messages: list[Message], content: Content, has_no_loss: bool = False) -> None:
    """A call that is a turn of its own continues the assistant's turn just before it, if any."""
    reasoning = "".join(content.thoughts)
    if reasoning or (content.calls and not (messages and messages[-1]["role"] == ASSISTANT)):
        messages.append(new_message(ASSISTANT, "", reasoning))
    if content.calls:
        if not (messages[-1]["content"] or "tool_calls" in messages[-1]):
            messages[-1].pop("weight", None)  # it had none only for want of anything to say
        messages[-1].setdefault("tool_calls", []).extend(content.calls)
    if has_no_loss:
        messages[-1]["weight"] = 0
    messages += content.results
