"""Where two texts differ, as a few runs to show."""

import re
from difflib import SequenceMatcher
from typing import Any, Literal

from pydantic import BaseModel

from tokenkiln.ask.row_text import as_text, text_of
from tokenkiln.base.differences import shared_start
from tokenkiln.base.scripts import UNSPACED
from tokenkiln.records.rows import Row
from tokenkiln.sources.row_reader import RowReader

Run = tuple[Literal["same", "old", "new"], str]
_WORD = re.compile(rf"{UNSPACED.pattern}| ?\w+|\s+|.", re.DOTALL)
_CONTEXT, _COMPARED, _MOST_RUNS = 60, 1500, 24


class Change(BaseModel):
    column: str
    before: Any
    after: Any
    difference: list[Run]


def changes(before: Row | str, after: Row | str, reader: RowReader | None) -> list[Change]:
    """Turns are compared as they are read, and not as JSON."""
    if isinstance(before, str) or isinstance(after, str):
        return []
    found = []
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if as_text(old) != as_text(new):
            texts = [text_of(row, reader) or "" for row in (before, after)]
            if not (isinstance(old, list) and texts[0] != texts[1]):
                texts = ["" if value is None else as_text(value) for value in (old, new)]
            found.append(Change(column=name, before=old, after=new, difference=difference(*texts)))
    return found


def words_of(text: str) -> list[str]:
    """They join to the text. In unspaced scripts, each character is one."""
    return _WORD.findall(text)


def excerpt(text: str, most: int = 600) -> str:
    """Both its ends."""
    if len(text) <= most * 1.2:
        return text
    return f"{text[: most * 2 // 3]} ⋯ {len(text) - most:,} more ⋯ {text[-most // 3 :]}"


def _edits(before: list[str], after: list[str]) -> list[tuple[str, int, int, int, int]]:
    """Two that only a space or a stop parts are one."""
    edits: list[tuple[str, int, int, int, int]] = []
    for tag, a, a_end, b, b_end in SequenceMatcher(None, before, after, False).get_opcodes():
        if tag != "equal" and len(edits) > 1 and len("".join(before[edits[-1][1] : a])) < 2:
            _, a, _, b, _ = edits[-2]
            del edits[-2:]
        edits.append((tag, a, a_end, b, b_end))
    return edits


def difference(old: str, new: str) -> list[Run]:
    """What the two share at their ends is skipped. Of the rest, a page or so is compared."""
    start = max(0, shared_start(old, new) - 2 * _CONTEXT)
    old, new = old[start:], new[start:]
    end = max(0, shared_start(old[::-1], new[::-1]) - 2 * _CONTEXT)
    old, new = old[: len(old) - end], new[: len(new) - end]
    old, new = _aligned(old, new)
    before, after = words_of(old[:_COMPARED]), words_of(new[:_COMPARED])
    is_cut = max(len(old), len(new)) > _COMPARED
    edits = _edits(before, after)
    if is_cut and len(edits) > 1 and edits[-1][0] != "equal":
        edits.pop()  # the cut made it
    runs: list[Run] = []
    for tag, a, a_end, b, b_end in edits:
        gone, come = "".join(before[a:a_end]), "".join(after[b:b_end])
        if tag != "equal":
            # The word after a prefix differs only by the space before it.
            last = before[a_end - 1].strip() if gone and come else ""
            kept = last if last and last == after[b_end - 1].strip() else ""
            gone, come = gone.removesuffix(kept), come.removesuffix(kept)
            runs += [("old", excerpt(gone, 300)), ("new", excerpt(come, 300)), ("same", kept)]
        elif len(gone) > 2 * _CONTEXT or (start and not a):
            head = gone[:_CONTEXT] if a else ""
            runs.append(("same", f"{head} ⋯ {gone[-_CONTEXT:] if a_end < len(before) else ''}"))
        else:
            runs.append(("same", gone))
    runs = [run for run in runs if run[1]]
    is_cut = (is_cut or len(runs) > _MOST_RUNS) and not runs[:_MOST_RUNS][-1][1].endswith("⋯ ")
    more: list[Run] = [("same", " ⋯")] if is_cut else []
    return runs[:_MOST_RUNS] + more


def _aligned(old: str, new: str) -> tuple[str, str]:
    """A long passage that only one has is shortened, or it would push the rest out of the page."""

    def shortened(text: str, other: str) -> str:
        for at in range(0, min(len(other) - _CONTEXT, _COMPARED), _CONTEXT):
            if (found := text.find(other[at : at + _CONTEXT]) - at) > _COMPARED // 2:
                return excerpt(text[:found], 240) + text[found:]
        return text

    return shortened(old, new), shortened(new, old)
