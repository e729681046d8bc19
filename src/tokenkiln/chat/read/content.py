"""A message's content as a list of parts: OpenAI's, Anthropic's, Bedrock's and Gemini's."""

from dataclasses import dataclass, field
from typing import Any

from tokenkiln.chat.read.column_names import REASONINGS
from tokenkiln.chat.read.conversation import TOOL, Json, Message
from tokenkiln.chat.read.parse_cell import as_list, as_text, first_of
from tokenkiln.chat.read.tool_use import read_call, result_text
from tokenkiln.records.quoting import quoted
from tokenkiln.records.rows import BadRow, Dropped, json_kind

TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text")
CALL_PARTS = ("tool_call", "tool_use", "toolUse", "functionCall", "function_call")
RESULT_PARTS = (
    *("tool_result", "toolResult", "functionResponse", "function_response"),
    "function_call_output",
)
MEDIA_PARTS = (
    *("image", "image_url", "input_image", "audio", "audio_url", "input_audio", "video"),
    *("video_url", "file", "input_file", "document", "fileData", "file_data", "inlineData"),
    "inline_data",
)
_UNTYPED = (*CALL_PARTS, *RESULT_PARTS, *MEDIA_PARTS, "reasoningContent", "json")
_TRAINS = ("weight", "loss_weight", "loss", "loss_scale", "loss_mask", "step_loss_mask")
_TRAINS_TOO = ("train", "training", "trainable")
_NO, _YES = (0, "0", "false", "False"), (1, "1", "true", "True")


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.texts))


def are_parts(content: Any) -> bool:
    return isinstance(content, list) and any(
        isinstance(part, dict) and (part.get("type") in (*TEXT_PARTS, *MEDIA_PARTS))
        for part in content
    )


def is_untrained(holder: Json) -> bool:
    """Whether a message or a part has any trainer's flag that says so."""
    return first_of(holder, (*_TRAINS, *_TRAINS_TOO)) in _NO or holder.get("masked") in _YES


def read_content(parts: list[Any]) -> Content:
    content = Content()
    for given in parts:
        part = {"text": given} if isinstance(given, str) else given
        if not isinstance(part, dict):
            raise BadRow(f"a part of a message's content is {json_kind(part)}, not an object")
        kind = part.get("type") or next((key for key in _UNTYPED if part.get(key)), "text")
        if not isinstance(kind, str):
            raise BadRow("a part of a message's content has a type that is no name")
        value = first_of(part, ("text", "value", "content", kind))
        if kind in TEXT_PARTS:
            texts = content.thoughts if part.get("thought") is True else content.texts
            texts.append(as_text(value, "a text part"))
        elif kind in (*REASONINGS, "reasoningContent"):
            content.thoughts.append(_thought(value or part.get("summary")))
        elif kind in CALL_PARTS:
            content.calls += map(read_call, as_list(value or part, "a tool call"))
        elif kind in RESULT_PARTS:
            content.results.append(_result(part.get(kind, part)))
        elif kind == "json":
            content.texts.append(result_text(value))
        elif kind in MEDIA_PARTS:
            raise Dropped("media")
        elif kind != "redacted_thinking":  # which is a cipher
            raise BadRow(f"a message has a part of the unknown type {quoted(kind, 40)}")
    return content


def _thought(value: Any) -> str:
    if isinstance(value, dict):
        value = [value.get("reasoningText") or value]
    return read_content(value).text if isinstance(value, list) else as_text(value, "reasoning")


def _result(given: Any) -> Message:
    if not isinstance(given, dict):
        raise BadRow(f"a tool's result is {json_kind(given)}, not an object")
    value = given.get("content")
    if isinstance(value, list):
        text = read_content(value).text
    else:
        value = first_of(given, ("content", "response", "output"))
        text = "" if value is None else result_text(value)
    message = Message(role=TOOL, content=text)
    if name := as_text(given.get("name"), "a result's name"):
        message["name"] = name
    if call_id := first_of(given, ("tool_use_id", "toolUseId", "call_id", "id")):
        message["tool_call_id"] = str(call_id)
    return message
