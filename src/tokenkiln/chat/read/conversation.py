"""The one model of a conversation: OpenAI's form, which chat templates and trainers take."""

from collections.abc import Callable
from typing import Any, NamedTuple, NotRequired, TypedDict

Json = dict[str, Any]
SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"


class Message(TypedDict):
    role: str
    content: str
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[Json]]
    """Each is {"type": "function", "function": {"name", "arguments"}}, perhaps with an "id"."""
    name: NotRequired[str]
    tool_call_id: NotRequired[str]
    weight: NotRequired[int]
    """0 on an assistant's turn that is context only."""


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[Json] | None = None

    def answers(self, start: int = 0) -> list[int]:
        """The positions, from `start`, of the assistant's turns that may carry loss."""
        return [
            at
            for at, message in enumerate(self.messages)
            if message["role"] == ASSISTANT and at >= start and "weight" not in message
        ]

    def with_strings(self, change: Callable[[str], str]) -> "Conversation":
        """A copy with every string changed, those in tools and their calls included."""
        return Conversation(each_string(self.messages, change), each_string(self.tools, change))


def each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [each_string(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): each_string(item, change) for key, item in value.items()}
    return value
