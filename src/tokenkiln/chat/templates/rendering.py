"""A conversation to text in which every control token is the template's, and its trained spans."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from tokenkiln.chat.read.conversation import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Conversation,
    Json,
    Message,
    each_string,
)
from tokenkiln.chat.templates.control_tokens import (
    SPAN_EDGE,
    Controls,
    Spellings,
    reserved_spellings,
)
from tokenkiln.chat.templates.passthrough_check import Opened, Sealed, compile_sealed
from tokenkiln.chat.templates.sandbox import SHOW_SPANS, to_json
from tokenkiln.chat.templates.template import ChatTemplate
from tokenkiln.chat.templates.turns import (
    CONTENT,
    MARK,
    Span,
    TurnFinder,
    spans_in,
    unmark,
    with_marks,
)
from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.tokenizers.encoder import Encoder

FITTED, TOOLS = "fitted messages", "tools"
_LONGEST_FRAME = 64  # messages
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_Shape = tuple[tuple[str, bool], ...]
"""Each message's role, and whether it has reasoning."""


@dataclass(frozen=True)
class ChatFormat:
    """All that turns a conversation into ids."""

    template: ChatTemplate
    controls: Controls
    encoder: Encoder
    text_markers: tuple[str, ...]
    """The template's turn markers that the tokenizer lacks, and so can't tell from text."""
    first_prefix: str
    """A space, for a tokenizer that puts one before a whole text but not after a control token."""
    drop_unsupported: bool


class Rendered(NamedTuple):
    text: str
    spans: list[Span]


class Frame(NamedTuple):
    """The template's own text for one shape of conversation, with a slot for each message."""

    pieces: list[str]
    slots: list[tuple[int, int]]
    edges: dict[int, list[tuple[int, int]]]
    """Where each answer starts and ends: a piece, and an offset in it."""
    omitted: frozenset[str]
    is_proven: bool
    """Whether it holds, without rendering, for any texts that a `Sealed` stands for."""


class Renderer:
    """Adds to `notes` the name of whatever the template couldn't express.

    `needs` gains what else than the template it took to render the rows: FITTED, TOOLS, or the
    name of a row's own template value.
    """

    def __init__(self, chat: ChatFormat, notes: set[str]) -> None:
        self._chat, self._template, self._notes = chat, chat.template, notes
        self.needs: set[str] = set()
        self._reserved = Spellings(reserved_spellings(chat.controls))
        self.spellings = [*reserved_spellings(chat.controls), *chat.text_markers]
        """A text with none of these goes into the template as it is."""
        self._markers = Spellings(chat.text_markers)
        self.controls = Spellings(chat.controls.ids)
        self._finder = TurnFinder(chat.template, chat.controls)
        self._has_tags = bool(_GENERATION_TAG.search(chat.template.source))
        self.frame = lru_cache(maxsize=512)(self._make_frame)
        self._variant = lru_cache(maxsize=32)(self._with_values)

    def render(
        self,
        conversation: Conversation,
        trained: Sequence[int] = (),
        *,
        prompt: bool = False,
        values: Json | None = None,
    ) -> Rendered:
        """`trained` are positions of assistant's turns. Raises BadRow or Dropped."""
        if values and (read := {k: v for k, v in values.items() if self._template.reads(k)}):
            return self._variant(to_json(read)).render(conversation, trained, prompt=prompt)
        conversation, has_tools = self._escaped(conversation)
        messages, frame = conversation.messages, None
        if not has_tools and len(messages) <= _LONGEST_FRAME:
            shape = tuple([(m["role"], "reasoning_content" in m) for m in messages])
            frame = self.frame(shape, prompt)
        if frame and frame.is_proven and (filled := _filled(frame, messages, trained)):
            return filled
        fitted, inlined = self._fit(conversation)
        switches: dict[str, Any] = {SHOW_SPANS: self._has_tags}
        try:
            text = self._template.render(fitted, prompt=prompt, **switches)
        except BadRow:
            if _out_of_order(fitted.messages):  # sound, but not for Mistral's or Gemma's template
                raise Dropped("turns_out_of_order") from None
            raise
        tagged: list[Span] = []
        if self._has_tags:
            pieces = text.split(SPAN_EDGE)
            text, edges = "".join(pieces), list(accumulate(map(len, pieces)))
            tagged = list(zip(edges[:-1:2], edges[1::2], strict=False))
        found = self._by_frame(frame, messages, text)
        if found is None:
            turns = self._finder.find(with_marks(conversation), prompt=prompt)
            found = spans_in(text, turns), turns.omitted
        spans, omitted = found
        if inlined or omitted:
            self._note(inlined, omitted)
        if tagged and trained:
            return Rendered(text, _of_turns(tagged, spans, trained))
        return Rendered(text, [spans[at] for at in trained])

    def plain(self, text: str) -> Rendered:
        """Text with no template around it."""
        return Rendered(self._reserved.escape(text), [])

    def _with_values(self, spelled: str) -> "Renderer":
        if self._markers.occur_in(spelled):
            raise Dropped("spells_turn_marker")
        values = each_string(json.loads(spelled), self._reserved.escape)
        template = replace(self._template, variables={**self._template.variables, **values})
        variant = Renderer(replace(self._chat, template=template), self._notes)
        variant.needs = self.needs
        self.needs.update(values)
        return variant

    def _fit(self, conversation: Conversation) -> tuple[Conversation, set[str]]:
        fitted, inlined = self._template.fit(conversation)
        if inlined or self._template.respells(conversation):
            self.needs.add(FITTED)
        if fitted.tools:
            self.needs.add(TOOLS)
        return fitted, inlined

    def _escaped(self, conversation: Conversation) -> tuple[Conversation, bool]:
        messages = conversation.messages
        has_tools = bool(conversation.tools) or any(
            len(m) > 2 and len(m) > 2 + ("reasoning_content" in m) + ("weight" in m)
            for m in messages
        )
        if has_tools:
            typed = to_json(conversation)
        else:
            typed = "\n".join([m["content"] + m.get("reasoning_content", "") for m in messages])
        if self._markers.occur_in(typed):
            raise Dropped("spells_turn_marker")
        if has_tools or self._reserved.occur_in(typed):
            conversation = conversation.with_strings(self._reserved.escape)
        return conversation, has_tools

    def _note(self, inlined: set[str], omitted: frozenset[str]) -> None:
        if "turn" in omitted:
            raise Dropped("turn_not_rendered")
        if self._chat.drop_unsupported:
            raise Dropped("unsupported")
        self._notes.update(f"{name}_as_text" for name in inlined)
        self._notes.update(f"{name}_left_out" for name in omitted)

    def _by_frame(
        self, frame: Frame | None, messages: list[Message], text: str
    ) -> tuple[dict[int, Span], frozenset[str]] | None:
        """The quick way: if the text is a known frame filled with these messages, so are spans."""
        if frame is None or not text.startswith(frame.pieces[0]):
            return None
        starts, at = [0], len(frame.pieces[0])
        for (number, kind), piece in zip(frame.slots, frame.pieces[1:], strict=True):
            message = messages[number]
            value = message["content"] if kind == CONTENT else message["reasoning_content"]
            if not text.startswith(value + piece, at):
                value = value.strip()
                if not text.startswith(value + piece, at):
                    return None
            starts.append(at + len(value))
            at += len(value) + len(piece)
        if at != len(text):
            return None
        spans = {
            turn: (starts[first] + start, starts[last] + end)
            for turn, ((first, start), (last, end)) in frame.edges.items()
        }
        return spans, frame.omitted

    def _make_frame(self, shape: _Shape, prompt: bool) -> Frame | None:
        filler = "\ufdd2"
        messages = [
            Message(role=role, content=filler, reasoning_content=filler)
            if reasons and role == ASSISTANT
            else Message(role=role, content=filler)
            for role, reasons in shape
        ]
        marked = with_marks(Conversation(messages))
        try:
            turns = self._finder.find(marked, prompt=prompt)
        except BadRow:
            return None
        slot = re.compile(filler + MARK.pattern)

        def place(edge: int) -> tuple[int, int]:
            before = slot.split(turns.text[:edge])
            return len(before) // 2, len(before[-1].removesuffix(filler))

        parts = slot.split(turns.text)
        edges = {turn: list(map(place, span)) for turn, span in turns.spans.items()}
        is_proven = not (self._has_tags or turns.omitted) and self._copies(marked, prompt)
        return Frame(parts[::2], list(map(unmark, parts[1::2])), edges, turns.omitted, is_proven)

    def _copies(self, conversation: Conversation, prompt: bool) -> bool:
        """Whether the template takes these messages as they are, and never reads their texts."""
        sealed: list[Any] = [
            {key: text if key == "role" else Sealed(str(text)) for key, text in message.items()}
            for message in conversation.messages
        ]
        fitted, inlined = self._fit(conversation)
        try:
            return not inlined and self._template.render(
                self._template.fit(Conversation(sealed))[0], prompt=prompt, compiler=compile_sealed
            ) == self._template.render(fitted, prompt=prompt)
        except (Opened, BadRow):
            return False


def _filled(frame: Frame, messages: list[Message], trained: Sequence[int]) -> Rendered | None:
    """The quickest way, with no Jinja. None if the frame's proof doesn't cover a text."""
    parts = [frame.pieces[0]]
    for (number, kind), piece in zip(frame.slots, frame.pieces[1:], strict=True):
        message = messages[number]
        value = message["content"] if kind == CONTENT else message["reasoning_content"]
        if not value or value[0].isspace() or value[-1].isspace():
            return None
        parts += value, piece
    starts, spans = [0, *accumulate(map(len, parts))], []
    for turn in trained:
        (first, start), (last, end) = frame.edges[turn]
        spans.append((starts[2 * first] + start, starts[2 * last] + end))
    return Rendered("".join(parts), spans)


def _out_of_order(messages: list[Message]) -> bool:
    roles = [m["role"] for m in messages if m["role"] != TOOL and "tool_calls" not in m]
    roles = roles[roles[:1] == [SYSTEM] :]
    return any(role != (USER, ASSISTANT)[at % 2] for at, role in enumerate(roles))


def _of_turns(tagged: list[Span], turns: dict[int, Span], trained: Sequence[int]) -> list[Span]:
    """The template's own spans, less those of the turns that aren't trained."""
    if len(trained) == len(turns):
        return tagged
    starts, ends = zip(*(turns[at] for at in trained), strict=True)
    return [(a, b) for a, b in tagged if bisect_right(ends, a) < bisect_left(starts, b)]
