"""Finding the assistant's turns in the text of any template.

A mark is put at the end of each text, so each message can be found however the template rewrites
it. From the mark before it, a turn starts where the generation prompt would stop. From its own
last mark, it ends where the template's text starts to depend on what follows.

That takes a few renderings for each answer. In a long conversation they are of its opening and the
last exchange alone, so time grows with its length.
"""

import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from os.path import commonprefix
from typing import Any

from tokenkiln.chat.read.conversation import ASSISTANT, USER, Conversation, Message
from tokenkiln.chat.templates.capabilities import LONG_SAMPLES
from tokenkiln.chat.templates.control_tokens import MARK_STEM, TAG, Controls
from tokenkiln.chat.templates.template import ChatTemplate, number_calls
from tokenkiln.records.rows import BadRow

Span = tuple[int, int]
CONTENT, REASONING, CALLS = _KINDS = range(3)
MARK = re.compile(rf"{MARK_STEM}(\d+)~")
_OPEN_TAG = re.compile(r"(<[^<>\s]*|\[/?[A-Z_]*)\Z")
_SHORT = 8  # messages
_CONTEXT = 100  # characters
_UNITS = re.compile(r"[^\n<>]+|.", re.DOTALL)


def mark(message: int, kind: int) -> str:
    return f"{MARK_STEM}{message * len(_KINDS) + kind}~"


def unmark(number: str) -> tuple[int, int]:
    """The message and the kind of text that a mark's number stands for."""
    return divmod(int(number), len(_KINDS))


@dataclass(frozen=True)
class Turns:
    """A conversation rendered with marks."""

    text: str
    spans: dict[int, Span]
    """Of each assistant's turn in `text`, by its position among the messages."""
    omitted: frozenset[str]
    """What the template left out: `reasoning`, `text_beside_calls`, or a whole `turn`."""


def with_marks(conversation: Conversation) -> Conversation:
    marked: list[Any] = []
    for at, given in enumerate(conversation.messages):
        message = given.copy()
        if message.get("reasoning_content", "").strip():
            message["reasoning_content"] = _ending_in(given["reasoning_content"], at, REASONING)
        if calls := message.get("tool_calls"):
            function = calls[-1]["function"]
            last = calls[-1] | {"function": function | {"name": function["name"] + mark(at, CALLS)}}
            message["tool_calls"] = [*calls[:-1], last]
        if message["content"].strip() or not calls:
            message["content"] = _ending_in(message["content"], at, CONTENT)
        marked.append(message)
    return Conversation(marked, conversation.tools)


def _ending_in(text: str, message: int, kind: int) -> str:
    core = text.rstrip()  # inside the white space, which a template may trim
    return core + mark(message, kind) + text[len(core) :]


class TurnFinder:
    def __init__(self, template: ChatTemplate, controls: Controls) -> None:
        self._template = template
        self._eos: str | None = template.variables.get("eos_token")
        self._tag_next = re.compile(rf"\s*(?:{controls.pattern.pattern}|{TAG.pattern})")

    def find(self, marked: Conversation, *, prompt: bool) -> Turns:
        """With `prompt`, the text ends in the generation prompt, and no spans are sought."""
        is_long = len(marked.messages) > _SHORT and not prompt
        return self._find(marked, prompt=prompt, is_local=is_long and self._is_local)

    @cached_property
    def _is_local(self) -> bool:
        """Whether a turn's edges show without the middle of its history, as in most templates."""
        for probe in map(with_marks, LONG_SAMPLES):
            with suppress(BadRow):
                whole = self._find(probe, prompt=False, is_local=False)
                if whole != self._find(probe, prompt=False, is_local=True):
                    return False
        return True

    def _find(self, marked: Conversation, *, prompt: bool, is_local: bool) -> Turns:
        if self._template.abilities.needs_call_ids:  # once, so that every excerpt has the same
            marked = marked.with_strings(str)
            number_calls(marked.messages)
        messages, tools = marked
        text = self._template.render(self._template.fit(marked)[0], prompt=prompt)
        places: list[list[Span]] = [[] for _ in messages]
        for number, span in {m[1]: m.span() for m in reversed([*MARK.finditer(text)])}.items():
            places[unmark(number)[0]].append(span)
        nowhere = (len(text), len(text))
        before = [
            *accumulate((max(place, default=(0, 0)) for place in places), max, initial=(0, 0))
        ]
        firsts = (min(place, default=nowhere) for place in reversed(places))
        later = [*accumulate(firsts, min, initial=nowhere)][-2::-1]
        answers = [] if prompt else [n for n, m in enumerate(messages) if m["role"] == ASSISTANT]
        spans = {}
        for previous, at in zip([*answers[:1], *answers], answers, strict=False):
            if not places[at]:
                continue
            history = messages[: answers[0]] + messages[previous:at] if is_local else messages[:at]
            start = self._start(Conversation(history, tools), at, text, before[at])
            # Gemma 4 writes the text beside a call after its result, which must stay untrained.
            last = max([place for place in places[at] if place < later[at]] or places[at])
            answered = Conversation([*history, messages[at]], tools)
            end = self._end(answered, at, at + 1 == len(messages), text, last)
            spans[at] = (min(start, min(places[at])[0]), end)
        return Turns(text, spans, _omissions(marked, text))

    def _start(self, history: Conversation, at: int, text: str, before: Span) -> int:
        anchor = text[slice(*before)]
        opening = self._after(anchor, history, prompt=True)
        if opening is None or opening == self._after(anchor, history):
            # It has no generation prompt, so take what it writes before any answer.
            answer = Message(role=ASSISTANT, content=mark(at, CONTENT))
            answered = self._after(anchor, Conversation([*history.messages, answer], history.tools))
            opening = (answered or "").split(answer["content"])[0]
        return before[1] + len(_shared(opening, text[before[1] : before[1] + len(opening) + 1]))

    def _end(self, answered: Conversation, at: int, is_last: bool, text: str, last: Span) -> int:
        if is_last:
            answered.messages.append(Message(role=USER, content="."))
        later = (m.start() for m in MARK.finditer(text, last[1]) if unmark(m[1])[0] != at)
        rest = text[last[1] : next(later, len(text))]
        otherwise = self._after(text[slice(*last)], answered)
        if otherwise is None:
            ends = [rest.index(token) + len(token) for token in self._end_tokens if token in rest]
            return last[1] + min(ends, default=len(rest) if is_last else 0)
        closing = _shared(otherwise, rest)
        if self._eos and self._eos in closing:
            return last[1] + closing.index(self._eos) + len(self._eos)
        # The end token itself may depend on what follows: gpt-oss has another for the last turn.
        tag = self._tag_next.match(rest, len(closing.rstrip()))
        is_open = not closing.rstrip().endswith(self._end_tokens)
        if tag and is_open and (not closing.strip() or tag[0].strip() in self._end_tokens):
            return last[1] + tag.end()
        return last[1] + len(closing.rstrip() or closing)

    @cached_property
    def _end_tokens(self) -> tuple[str, ...]:
        """The tokenizer's, and the tag that follows a plain answer."""
        roles = (USER, ASSISTANT, USER)
        chat = [Message(role=role, content=mark(at, CONTENT)) for at, role in enumerate(roles)]
        tag = self._tag_next.match(self._after(mark(1, CONTENT), Conversation(chat)) or "")
        return tuple(filter(None, [self._eos, tag[0].strip() if tag else None]))

    def _after(
        self, anchor: str, conversation: Conversation, *, prompt: bool = False
    ) -> str | None:
        """What follows a mark in another conversation's text, if it has a text with that mark."""
        if not conversation.messages:
            return None
        try:
            text = self._template.render(self._template.fit(conversation)[0], prompt=prompt)
        except BadRow:
            return None
        return text[text.index(anchor) + len(anchor) :] if anchor in text else None


def _shared(first: str, second: str) -> str:
    """Their common beginning, without a tag or a word in which they part."""
    shared = commonprefix([first, second[: len(first)]])  # noqa: RUF071 (not paths)
    if shared in (first, second):
        return shared
    if second[len(shared)].isalnum():
        shared = re.sub(r"(?<!\w)\w+\Z", "", shared) or shared
    return _OPEN_TAG.sub("", shared)


def _omissions(marked: Conversation, text: str) -> frozenset[str]:
    shown, omitted = set(map(unmark, MARK.findall(text))), set()
    for at, message in enumerate(marked.messages):
        has_calls = "tool_calls" in message
        if MARK.search(message.get("reasoning_content", "")) and (at, REASONING) not in shown:
            omitted.add("reasoning")
        if has_calls and (at, CALLS) not in shown:
            omitted.add("turn")
        if MARK.search(message["content"]) and (at, CONTENT) not in shown:
            omitted.add("text_beside_calls" if has_calls else "turn")
    return frozenset(omitted)


def spans_in(text: str, turns: Turns) -> dict[int, Span]:
    """The turns' spans in the text that was rendered without marks."""
    bare = MARK.sub("", turns.text)
    marks = list(MARK.finditer(turns.text))
    ends, removed = [m.end() for m in marks], [0, *accumulate(len(m[0]) for m in marks)]
    edges = [e - removed[bisect_right(ends, e)] for span in turns.spans.values() for e in span]
    if bare != text:  # the template reacted to a mark, as it may to an empty message with one
        edges = _aligned(edges, bare, text)
    return dict(zip(turns.spans, zip(edges[::2], edges[1::2], strict=True), strict=True))


def _aligned(edges: list[int], source: str, target: str) -> list[int]:
    """The same places in a text that differs a little. Only the stretches that do are compared."""
    places, old, new = {0: 0}, 0, 0
    for edge in sorted(edges):
        if target.startswith(source[old:edge], new):
            new += edge - old
        else:
            same = len(commonprefix([source[old:edge], target[new : new + edge - old]]))  # noqa: RUF071
            old, new = old + same, new + same
            near = target[new : new + edge - old + 2 * _CONTEXT]
            new += _place(edge - old, source[old : edge + _CONTEXT], near)
        old, places[edge] = edge, new
    return [places[edge] for edge in edges]


def _place(edge: int, source: str, target: str) -> int:
    old, new = _UNITS.findall(source), _UNITS.findall(target)
    old_at, new_at = ([0, *accumulate(map(len, units))] for units in (old, new))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    _, start, _, new_start, new_stop = next(b for b in blocks if edge <= old_at[b[2]])
    return min(new_at[new_start] + edge - old_at[start], new_at[new_stop])
