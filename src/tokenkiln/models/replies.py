"""What a server's reply means: an answer to store, or a failure of some kind."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from tokenkiln.base.credentials import masked
from tokenkiln.chat.read.reasoning import split_reasoning
from tokenkiln.models.schemas import parse_answer
from tokenkiln.store.answers import Stored

TOO_LONG, REFUSED, CUT_OFF, EMPTY = "prompt_too_long", "refused", "cut_off", "empty_answer"
INVALID, LOOPED = "invalid_json", "looped"
# A server's words only name the reason, once a failure is known to be the row's.
_PAST_CONTEXT = re.compile(
    r"(?i)context[ _-]?(?:length|size|window|limit)|max(?:imum)?[ _]model[ _]len"
    r"|too (?:long|large|many tokens)|exceeds? .{0,40}(?:tokens|length)"
)
_FILTERED = re.compile(r"(?i)content[ _](?:filter|policy|management)|invalid_prompt|moderation")
# Servers spell a `finish_reason` in their own ways.
_WAS_CUT = re.compile(r"(?i)length|max_\w*tokens|context")
_WAS_REFUSED = re.compile(r"(?i)filter|refus|safety|recitation|sensitive|prohibited|block")
_WAS_BROKEN = re.compile(r"(?i)abort|error|cancel|insufficient")
_HALF = re.compile("[\ud800-\udfff]")
_SIDES = ("prompt", "completion")
_APART = {"thinking": "reasoning", "reasoning": "reasoning", "refusal": "refusal"}


class Kind(Enum):
    REQUEST = auto()
    """The server wouldn't take it, or its answer is of no use. Waiting changes nothing."""
    LOAD = auto()
    """It may pass, or be due to other requests."""
    SILENCE = auto()
    CUT_PROMPT = auto()
    """The reply itself shows that this row is to blame."""


@dataclass(frozen=True, slots=True)
class Failure:
    kind: Kind
    words: str
    """The server's own. They may quote the row, so they aren't stored."""
    status: int | None = None
    reason: str | None = None
    retry_after: float = 0
    seconds: float = 0
    """How long an answer was waited for."""

    def rejection(self) -> Stored:
        """What is stored, once it is known to be the row's. A later run asks again unless final."""
        status = f" (HTTP {self.status})" if self.status else ""
        problem = {
            Kind.LOAD: f"its request failed{status}; the next run will try again",
            Kind.SILENCE: "its request timed out; the next run will try again",
        }.get(self.kind)
        return {
            "reason": self.reason,
            "problem": problem or f"the server rejected its request{status}",
            "is_final": problem is None,
        }


def failure_of(status: int, text: str, headers: Mapping[str, str]) -> Failure:
    kind = Kind.REQUEST if status in (400, 403, 413, 422) else Kind.LOAD
    is_long = status == 413 or _PAST_CONTEXT.search(text)
    reason = TOO_LONG if is_long else REFUSED if _FILTERED.search(text) else None
    wait = max(seconds_to_wait(headers) or 0, 0)
    return Failure(kind, f"HTTP {status}: {text:.400}", status, reason, wait)


def cut_prompt() -> Failure:
    return Failure(Kind.CUT_PROMPT, "it cut the prompt short", reason=TOO_LONG)


def least_tokens(messages: list[dict[str, Any]]) -> int:
    """No usual tokenizer joins two words, or more than sixteen characters of unspaced text."""
    return sum(
        max(len(word) // 16, 1) for message in messages for word in message["content"].split()
    )


def outcome_of(content: bytes, validator: Any) -> Stored | Failure:
    """Of a reply that claims success. An answer that was cut off or refused is still one."""
    if (answer := answer_in(content)) is None:
        text = masked(content[:400].decode(errors="replace"))
        return Failure(Kind.LOAD, f"a reply that is no chat completion: {text}")
    if (fault := fault_in(answer)) == LOOPED:
        return Failure(Kind.REQUEST, "its answers go round in loops", reason=LOOPED)
    if fault or "tool_calls" in answer["message"]:
        return answer
    if not (text := text_and_reasoning(answer)[0]).strip():
        return Failure(Kind.REQUEST, "its answers are empty", reason=EMPTY)
    try:
        if validator:
            parse_answer(text, validator)
    except ValueError:
        words = "its answers don't fit `json_schema`, so it may ignore `response_format`"
        return Failure(Kind.REQUEST, words, reason=INVALID)
    return answer


def seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def answer_in(content: bytes) -> Stored | None:
    """None if the reply is no chat completion."""
    try:
        # A token that was cut in two leaves bytes that are not UTF-8, or half of an escaped pair.
        spelled = json.dumps(json.loads(content.decode(errors="replace")), ensure_ascii=False)
        reply = json.loads(_HALF.sub("\ufffd", spelled))
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        end = str(choice.get("finish_reason") or "")
        message = choice.get("message") or {} if _WAS_REFUSED.search(end) else choice["message"]
        answer = {
            "message": {key: value for key, value in _flat(message).items() if value},
            "finish_reason": end,
            "model": str(reply.get("model") or ""),
            "usage": {f"{side}_tokens": int(usage.get(f"{side}_tokens") or 0) for side in _SIDES},
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return None if _WAS_BROKEN.search(end) or reply.get("error") or choice.get("error") else answer


def _flat(message: dict[str, Any]) -> dict[str, Any]:
    """Content in parts becomes the usual fields."""
    if isinstance(parts := message.get("content") or "", str):
        return message
    found = defaultdict[str, str](str, content="")
    for part in parts:
        found[_APART.get(part.get("type"), "content")] += _text_of(part)
    return message | found


def _text_of(part: dict[str, Any]) -> str:
    said = part.get("text") or part.get("thinking") or part.get("refusal") or ""
    return said if isinstance(said, str) else "".join(map(_text_of, said))


def text_and_reasoning(answer: Stored) -> tuple[str, str]:
    """A server with no reasoning parser leaves the tags, or only the closing one, in the text."""
    message = answer["message"]
    text, reasoning = message.get("content", ""), _reasoning(message)
    if text.lstrip().startswith("<think>"):  # unless it closes, it never came to an answer
        thought, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
        reasoning, text = reasoning or thought, text.lstrip()
    elif not reasoning and "</think>" in text:
        reasoning, text = split_reasoning(text) or ("", text)
    return text.lstrip("\n").rstrip(), reasoning.strip()


def _reasoning(message: Mapping[str, Any]) -> str:
    return str(message.get("reasoning_content") or message.get("reasoning") or "")


def fault_in(answer: Stored) -> str | None:
    """The reason to drop it, if it is not a whole answer."""
    if _WAS_CUT.search(answer["finish_reason"]):
        return CUT_OFF
    if _WAS_REFUSED.search(answer["finish_reason"]) or "refusal" in answer["message"]:
        return REFUSED
    return LOOPED if answer["finish_reason"] == "repetition" else None
