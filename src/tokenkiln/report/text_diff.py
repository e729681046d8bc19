"""Where two texts differ, as a few runs to show."""

import re
from difflib import SequenceMatcher
from typing import Literal

from tokenkiln.base.differences import shared_start
from tokenkiln.base.scripts import UNSPACED
from tokenkiln.records.rows import Row, as_json, dump_json

Run = tuple[Literal["same", "old", "new"], str]
_WORD = re.compile(rf"{UNSPACED.pattern}| ?\w+|\s+|.", re.DOTALL)
_CONTEXT, _COMPARED, _MOST_RUNS = 60, 1500, 24


def words_of(text: str) -> list[str]:
    """They join to the text. In unspaced scripts, each character is one."""
    return _WORD.findall(text)


def excerpt(text: str, most: int = 600) -> str:
    """Both its ends."""
    if len(text) <= most * 1.2:
        return text
    return f"{text[: most * 2 // 3]} ⋯ {len(text) - most:,} more ⋯ {text[-most // 3 :]}"


def row_text(row: Row) -> str:
    """A column a line."""
    return "\n".join(f"{name}: {as_text(value)}" for name, value in row.items())


def as_text(value: object) -> str:
    return value if isinstance(value, str) else dump_json(value, as_json).decode()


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
    """From the first difference on, for a page or so: the comparison is quadratic."""
    start = max(0, shared_start(old, new) - 2 * _CONTEXT)
    is_cut = max(len(old), len(new)) > start + _COMPARED
    before, after = (words_of(text[start : start + _COMPARED]) for text in (old, new))
    edits = _edits(before, after)
    if is_cut and len(edits) > 2 and edits[-1][0] != "equal":
        edits.pop()  # the cut made it
    runs: list[Run] = []
    for tag, a, a_end, b, b_end in edits:
        gone, come = "".join(before[a:a_end]), "".join(after[b:b_end])
        if tag != "equal":
            runs += [("old", excerpt(gone, 300)), ("new", excerpt(come, 300))]
        elif len(gone) > 2 * _CONTEXT or (start and not a):
            head, tail = (
                gone[:_CONTEXT] if a else "",
                gone[-_CONTEXT:] if a_end < len(before) else "",
            )
            runs.append(("same", f"{head} ⋯ {tail}"))
        else:
            runs.append(("same", gone))
    runs = [run for run in runs if run[1]]
    more: list[Run] = [("same", " ⋯")] if len(runs) > _MOST_RUNS else []
    return runs[:_MOST_RUNS] + more
