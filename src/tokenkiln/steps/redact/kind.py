"""How a kind of personal data is found: by its shape, and then by a check of each match.

Patterns see a text in which every script's digits, and all full-width letters, are ASCII.
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex

WORD = r"[\p{Latin}0-9_]"
"""What a value can't adjoin. Other letters may, since Chinese sets no space around one."""
FIRST = rf"(?<!{WORD}|(?<!\p{{L}})[.]|\b[0-9]{{2}}:|{WORD}-|[#$€£+\\])"
LAST = rf"(?!{WORD}|[.:-][0-9])"
"""Around digits that are no part of a longer number, an amount or a code."""
_HYPHENS, _DASHES, _SPACES = "‐‑‒−－", "–—―ーｰ", "\u00a0\u2009\u202f\u3000"
DIGIT, HYPHEN, GAP = r"\p{Nd}", f"[{_HYPHENS}{_DASHES}-]", f"[ {_SPACES}{_HYPHENS}{_DASHES}-]"
"""For sieves, which see the text as it is."""
_DASH_IN_A_NUMBER = regex.compile(rf"[{_DASHES}](?<=[0-9)].)(?=[0-9])")
_SEEN = 60


@dataclass(frozen=True)
class Kind:
    pattern: str
    sieve: str
    """For RE2. It is found wherever the pattern is."""
    length: Callable[[Any], int] = lambda match: len(match[0])
    """How much of a match is a value: 0, if it only looks like one."""
    looks_within: bool = True
    """Whether a value may begin inside a match that is none."""

    def spans(self, text: str) -> list[tuple[int, int]]:
        folded = text if text.isascii() else _DASH_IN_A_NUMBER.sub("-", text.translate(_to_ascii()))
        search, spans, position = _compiled(self.pattern).search, [], 0
        while match := search(folded, position):
            if length := self.length(match):
                spans.append((match.start(), position := match.start() + length))
            else:
                position = match.start() + 1 if self.looks_within else match.end()
        return spans

    def hidden(self, placeholder: str, text: str) -> str:
        cuts = [0, *(cut for span in self.spans(text) for cut in span), len(text)]
        return placeholder.join(text[cuts[at] : cuts[at + 1]] for at in range(0, len(cuts), 2))


def before(match: Any) -> str:
    return str(match.string[max(0, match.start() - _SEEN) : match.start()])


def after(match: Any) -> str:
    return str(match.string[match.end() : match.end() + _SEEN])


@cache
def _compiled(pattern: str) -> Any:
    return regex.compile(pattern)


@cache
def _to_ascii() -> list[str]:
    """By code point, one for one, so that places stay."""
    table = list(map(chr, range(0x10000)))
    for sign in filter(str.isdecimal, table):
        table[ord(sign)] = str(unicodedata.decimal(sign))
    for sign in filter(lambda sign: sign.isalpha() or sign in "@.+()_'", table[33:127]):
        table[ord(sign) + 0xFEE0] = sign
    for signs, plain in ((_HYPHENS, "-"), (_SPACES, " ")):
        for sign in signs:
            table[ord(sign)] = plain
    return table
