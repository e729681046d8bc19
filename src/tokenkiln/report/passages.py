"""Dividing a quoted text so that each turn and value runs in its own direction."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise

Run = tuple[object, str]
"""A kind of mark, and its text."""
# A label, a template's marker with its role, or the end of a line.
_BETWEEN_VALUES = re.compile(
    r"(?m)^[\w .()-]{1,40}: |<\|?[\w/|]{1,40}>(?:[a-z]{1,12}$)?|\[/?[A-Z_]{2,20}\]|\n", re.ASCII
)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U0001efff]")


def values_in(passage: str | Sequence[Run]) -> list[tuple[str, list[Run]]]:
    """Stretches of the runs, each with its direction. One with none follows the page's."""
    runs: list[Run] = [("", passage)] if isinstance(passage, str) else list(passage)
    whole = "".join(text for _, text in runs)
    if not _RIGHT_TO_LEFT.search(whole):
        return [("", runs)]
    cuts = {
        0,
        len(whole),
        *(at for found in _BETWEEN_VALUES.finditer(whole) for at in found.span()),
    }
    starts = [0, *accumulate(len(text) for _, text in runs)]
    return [
        (
            _direction(whole[first:end]),
            [
                (kind, part)
                for (kind, text), start in zip(runs, starts, strict=False)
                if (part := text[max(first - start, 0) : max(end - start, 0)])
            ],
        )
        for first, end in pairwise(sorted(cuts))
    ]


def _direction(text: str) -> str:
    """That of most of its letters, since the first may be a foreign name's."""
    kinds = list(map(unicodedata.bidirectional, text))
    rightward = kinds.count("R") + kinds.count("AL")
    return "" if not rightward else "rtl" if rightward >= kinds.count("L") else "ltr"
