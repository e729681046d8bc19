"""The commonest rows, straight from their texts to the template's: nothing in them needs reading.

They are `messages` alone, each a role and a text, under a template that only copies those.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

from tokenkiln.chat.encode.examples import Examples
from tokenkiln.chat.encode.ids_and_masks import Parted
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, USER
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.reasoning import TAGS
from tokenkiln.chat.templates.control_tokens import SPAN_EDGE, Controls, Spellings
from tokenkiln.chat.templates.rendering import Renderer
from tokenkiln.chat.templates.turns import CONTENT
from tokenkiln.records.rows import Row

_KEYS = ("role", "content")
_ROLE, _CONTENT = map(itemgetter, _KEYS)
_LONGEST = 64  # messages


class Ready(NamedTuple):
    """A record, all but encoded."""

    line: bytes
    group: int
    earlier: list[int]
    """The groups of the prompts that its own begins with."""
    label: bool
    texts: list[Parted]
    notes: tuple[str, ...]


class _Plan(NamedTuple):
    parts: list[str]
    """The template's own text, parted at its control tokens."""
    gaps: list[tuple[int, str, str]]
    """For each text: its part, and what that has before and after it."""
    edges: list[tuple[int, int, int, int]]
    """For each end of a span: how many texts lie before it, and how much of the template's."""
    first: int
    """The first turn that is no system's."""
    answers: list[int]


def shortcut(
    examples: Examples, renderer: Renderer, controls: Controls
) -> Callable[[Row], Ready | None]:
    """What the long way makes of a row, or None if the row must go that way."""
    if examples.train_on == "all" or examples.reader != ChatReader(
        "sft", strip=examples.reader.strip
    ):
        return lambda row: None
    suspects = Spellings([*renderer.spellings, *TAGS, "<tool_call>", "{{"])

    @lru_cache(maxsize=512)
    def plan_for(roles: tuple[str, ...]) -> _Plan | None:
        first = int(roles[0] == SYSTEM)
        if roles[first:] != (USER, ASSISTANT) * (len(roles) // 2) or len(roles) < 2:
            return None
        frame = renderer.frame(tuple((role, False) for role in roles), False)
        if not (
            frame and frame.is_proven and frame.slots == [(n, CONTENT) for n in range(len(roles))]
        ):
            return None
        answers = list(range(first + 1, len(roles), 2))
        trained = map(frame.edges.__getitem__, answers[-1 if examples.train_on == "last" else 0 :])
        at = list(accumulate(map(len, frame.pieces), initial=0))
        edges = [(a, at[a] + start, b, at[b] + end) for (a, start), (b, end) in trained]
        parts = controls.pattern.split(SPAN_EDGE.join(frame.pieces))
        cut = [part.partition(SPAN_EDGE) for part in parts]
        gaps = [(n, before, after) for n, (before, gap, after) in enumerate(cut) if gap]
        return _Plan(parts, gaps, edges, first, answers) if len(gaps) == len(roles) else None

    def prepare(row: Row) -> Ready | None:
        messages = row.get("messages")
        if len(row) > 1 or type(messages) is not list or not 0 < len(messages) <= _LONGEST:
            return None
        try:
            if set(map(tuple, messages)) != {_KEYS}:
                return None
            plan, texts = plan_for(tuple(map(_ROLE, messages))), list(map(_CONTENT, messages))
            is_bare = all(texts) and list(map(str.strip, texts)) == texts
        except TypeError:  # a message that is no object, or a role or content that is no text
            return None
        if not (plan and is_bare) or suspects.occur_in("\n".join(texts)):
            return None
        parts = plan.parts.copy()
        for (number, before, after), text in zip(plan.gaps, texts, strict=True):
            parts[number] = f"{before}{text}{after}"
        at = list(accumulate(map(len, texts), initial=0))
        spans = [(at[a] + start, at[b] + end) for a, start, b, end in plan.edges]
        *earlier, group = [
            xxh3_64_intdigest("\0".join(texts[plan.first : end]).encode()) for end in plan.answers
        ]
        line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
        return Ready(line, group, earlier, False, [Parted(parts, spans)], ())

    return prepare
