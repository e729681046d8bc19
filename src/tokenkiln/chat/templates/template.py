"""A chat template, and fitting a conversation to what it can express."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import Template

from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Conversation,
    Json,
    Message,
)
from tokenkiln.chat.templates.sandbox import compile_template, to_json
from tokenkiln.records.quoting import quoted
from tokenkiln.records.rows import BadRow


@dataclass(frozen=True)
class Abilities:
    """What a template renders by itself. The rest is written into the messages as text."""

    system: bool = True
    tools: bool = True
    tool_calls: bool = True
    parallel_calls: bool = True
    tool_results: bool = True
    reasoning: bool = True
    reasoning_beside_calls: bool = False
    """Gemma 4 renders reasoning there alone."""
    reasoning_content: bool = True
    """Whether it reads reasoning under that key, and not only as `thinking`."""
    arguments_as_text: bool = False
    needs_call_ids: bool = False


@dataclass(frozen=True)
class ChatTemplate:
    source: str
    variables: Mapping[str, Any]
    abilities: Abilities = Abilities()

    def render(
        self,
        conversation: Conversation,
        *,
        prompt: bool = False,
        compiler: Callable[[str], Template] = compile_template,
        **more: Any,
    ) -> str:
        """Render a conversation that has been fitted, or raise BadRow."""
        try:
            return compiler(self.source).render(
                self.variables,
                messages=conversation.messages,
                tools=conversation.tools,
                documents=None,
                add_generation_prompt=prompt,
                **more,
            )
        except MemoryError:
            raise
        except Exception as error:  # a template is a program, and can fail in any way
            # Only the template's own words are safe to publish: others may be the row's.
            why = f"{error!s:.200}" if str(error) in self.source else quoted(error, 200)
            raise BadRow(f"the chat template refuses it: {why}") from None

    def reads(self, name: str) -> bool:
        return name.isidentifier() and name in self.source

    def respells(self, conversation: Conversation) -> bool:
        """Whether `fit` gives the template reasoning or calls in a spelling of its own."""
        can = self.abilities
        wants_thinking, wants_calls = (
            not can.reasoning_content,
            can.needs_call_ids or can.arguments_as_text,
        )
        return (wants_thinking or wants_calls) and any(
            (wants_thinking and "reasoning_content" in m) or (wants_calls and "tool_calls" in m)
            for m in conversation.messages
        )

    def fit(self, conversation: Conversation) -> tuple[Conversation, set[str]]:
        """The conversation as the template takes it, and what had to become plain text."""
        messages, tools = conversation
        can, inlined = self.abilities, set[str]()
        if not tools and can.system and all(len(m) == 2 and m["role"] != TOOL for m in messages):
            return conversation, inlined
        fitted: list[Any] = []
        for at, message in enumerate(messages):
            if message["role"] == ASSISTANT:
                fitted.append(self._fit_answer(message, inlined))
            elif message["role"] == TOOL and not can.tool_results:
                inlined.add("tool_results")
                text = f"<tool_response>\n{message['content']}\n</tool_response>"
                if at and messages[at - 1]["role"] == TOOL:
                    text = f"{fitted.pop()['content']}\n{text}"
                fitted.append({"role": USER, "content": text})
            else:
                fitted.append(dict(message))
        if can.needs_call_ids:
            number_calls(fitted)
        if tools and not can.tools:
            inlined.add("tools")
            system = fitted.pop(0)["content"] if fitted[0]["role"] == SYSTEM else ""
            listed = "\n".join(["<tools>", *map(to_json, tools), "</tools>"])
            text = _paragraphs(system, f"These tools are available:\n{listed}")
            fitted, tools = [{"role": SYSTEM, "content": text}, *fitted], None
        if not can.system and fitted[0]["role"] == SYSTEM:
            inlined.add("system")
            system = fitted.pop(0)["content"]
            asked = fitted.pop(0)["content"] if fitted and fitted[0]["role"] == USER else ""
            fitted.insert(0, {"role": USER, "content": _paragraphs(system, asked)})
        return Conversation(fitted, tools), inlined

    def _fit_answer(self, message: Message, inlined: set[str]) -> Json:
        can, fitted = self.abilities, Json(message)
        fitted.pop("weight", None)
        calls = message.get("tool_calls", [])
        if calls and not (can.tool_calls and (can.parallel_calls or len(calls) == 1)):
            inlined.add("tool_calls")
            del fitted["tool_calls"]
            written = [f"<tool_call>\n{to_json(call['function'])}\n</tool_call>" for call in calls]
            fitted["content"] = "\n".join(filter(None, [message["content"], *written]))
        elif calls:
            fitted["tool_calls"] = [_copy_call(call, can.arguments_as_text) for call in calls]
        can_reason = can.reasoning or (can.reasoning_beside_calls and "tool_calls" in fitted)
        if "reasoning_content" in message and can_reason:
            fitted["thinking"] = message["reasoning_content"]  # as transformers offers it too
        elif "reasoning_content" in message:
            inlined.add("reasoning")
            reasoning = fitted.pop("reasoning_content")
            fitted["content"] = f"<think>\n{reasoning}\n</think>\n\n{fitted['content']}"
        return fitted


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _copy_call(call: Json, arguments_as_text: bool) -> Json:
    function = dict(call["function"])
    if arguments_as_text and not isinstance(function["arguments"], str):
        function["arguments"] = to_json(function["arguments"])
    return call | {"function": function}


def number_calls(messages: list[Any]) -> None:
    """Mistral's templates insist on ids of nine characters, on each call and its result."""
    waiting: dict[str, str] = {}
    number = 0
    for message in messages:
        for call in message.get("tool_calls", ()):
            number += 1
            given = call.get("id", "")
            call["id"] = given if len(given) == 9 else f"call{number:05d}"
            waiting[given or call["id"]] = call["id"]
        if message["role"] == TOOL and waiting:
            given = message.get("tool_call_id", "")
            message["tool_call_id"] = waiting.pop(
                given if given in waiting else next(iter(waiting))
            )
