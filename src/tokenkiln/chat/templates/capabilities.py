"""Learning what a template can express, by rendering made-up conversations with it."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Conversation,
    Message,
)
from tokenkiln.chat.templates.template import Abilities, ChatTemplate
from tokenkiln.records.rows import BadRow

_SYSTEM = Message(role=SYSTEM, content="kilnsystem")
_QUESTION = Message(role=USER, content="kilnquestion")
_ANSWER = Message(role=ASSISTANT, content="kilnanswer")
_THOUGHT = Message(role=ASSISTANT, content="kilnanswer", reasoning_content="kilnthought")
_FUNCTION = {"name": "kilncall", "arguments": {"value": "kilnargument"}}
_CALL = Message(
    role=ASSISTANT, content="", tool_calls=[{"type": "function", "function": _FUNCTION}]
)
_THOUGHT_CALL = _CALL | {"reasoning_content": "kilnthought"}
_RESULT = Message(role=TOOL, content="kilnresult")
_PARAMETERS = {"type": "object", "properties": {"value": {"type": "string", "description": "A"}}}
_TOOL = {"name": "kilntool", "description": "A tool.", "parameters": _PARAMETERS}
_TOOLS = [{"type": "function", "function": _TOOL}]

SIMPLEST = Conversation([_QUESTION, _ANSWER])
PLAIN = Conversation([_SYSTEM, _QUESTION, _ANSWER, _QUESTION, _ANSWER])
FULL = Conversation([_SYSTEM, _QUESTION, _CALL, _RESULT, _THOUGHT], _TOOLS)
_STEPS = [_CALL, _RESULT, _THOUGHT_CALL, _RESULT] * 2
LONG_SAMPLES = (
    Conversation([_SYSTEM, *[_QUESTION, _ANSWER, _QUESTION, _THOUGHT] * 3]),
    Conversation([_SYSTEM, *[_QUESTION, *_STEPS, _THOUGHT] * 2], _TOOLS),
)


def find_abilities(template: ChatTemplate) -> Abilities:
    """Raises BadRow if the template can't render even a question and its answer."""
    simplest = template.render(SIMPLEST)
    if _QUESTION["content"] not in simplest or _ANSWER["content"] not in simplest:
        raise BadRow("it leaves out the messages' content")

    def shows(conversation: Conversation, *words: str, can: Abilities = template.abilities) -> bool:
        text = sample(replace(template, abilities=can), conversation)
        return all(word in text for word in words)

    # A template that renders no calls would show a result under a role that it doesn't know.
    can = Abilities(tool_calls=False, tool_results=False)
    for needs_ids, as_text in product((False, True), repeat=2):
        style = Abilities(needs_call_ids=needs_ids, arguments_as_text=as_text)
        if shows(Conversation([_QUESTION, _CALL], _TOOLS), "kilncall", "kilnargument", can=style):
            whole = Conversation([_QUESTION, _CALL, _RESULT, _ANSWER], _TOOLS)
            can = replace(style, tool_results=shows(whole, "kilnresult", can=style))
            other = {"type": "function", "function": _FUNCTION | {"name": "kilnother"}}
            both = Message(role=ASSISTANT, content="", tool_calls=[*_CALL["tool_calls"], other])
            twice = Conversation([_QUESTION, both], _TOOLS)
            can = replace(can, parallel_calls=shows(twice, "kilncall", "kilnother", can=style))
            break
    thought_first, unfitted = Conversation([_QUESTION, _THOUGHT_CALL], _TOOLS), ""
    with suppress(BadRow):
        unfitted = template.render(Conversation([_QUESTION, _THOUGHT]))
    return replace(
        can,
        system=shows(PLAIN, "kilnsystem"),
        tools=shows(Conversation([_QUESTION, _ANSWER], _TOOLS), "kilntool"),
        reasoning=shows(Conversation([_QUESTION, _THOUGHT]), "kilnthought"),
        reasoning_beside_calls=can.tool_calls and shows(thought_first, "kilnthought", can=can),
        reasoning_content="kilnthought" in unfitted,
    )


def sample(template: ChatTemplate, conversation: Conversation) -> str:
    """What the template makes of a conversation; nothing, if it refuses."""
    try:
        return template.render(template.fit(conversation)[0])
    except BadRow:
        return ""
