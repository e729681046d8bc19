"""Words and punctuation marks, split as the rules' published thresholds assume.

Those were set with spaCy's English tokenizer: a mark is a token, and so is the 's of "it's". This
has the tables that say so, and `kernels` the loops.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenkiln.base.scripts import ALPHABETS, SYLLABARIES
from tokenkiln.records.ragged import Array
from tokenkiln.steps.web_rules import kernels as k
from tokenkiln.steps.web_rules.lines import SENTENCE_ENDS
from tokenkiln.steps.words import by_category, points_of

_MARKS = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~«»´–—’“”„…∶━►、〈〉《》「」【】％（），：；～"
_EDGES = "][(){}<>,:;!?¿¡_#*&\"'`´‘’‚“”„«»…—–。？！，、；：～·।॥،۔؛؟（）「」『』【】《》〈〉"
_ICONS = ((0x2190, 0x21FF), (0x2500, 0x27BF), (0x2B00, 0x2BFF), (0x1F000, 0x1FAFF))
_MONEY = "$£€¥₹₽"
_HANGUL = (0xAC00, 0xD7A3)  # Korean has spaces, but its words hold several that the rules count
_WHOLE = (
    "Mr. Mrs. Ms. Dr. Prof. St. Jr. Inc. Ltd. Co. Corp. Bros. Gen. Gov. Sen. Rep. Rev. Mt. vs. "
    "e.g. i.e. a.m. p.m. Ph.D. Jan. Feb. Mar. Apr. Jun. Jul. Aug. Sep. Sept. Oct. Nov. Dec. Calif. "
    "and/or ): 's ’s"
)
_UNITS = "m km cm mm g kg mg KB MB GB TB kb mb gb K M G T mph ft in lb oz"
_NEGATED = "do does did ca wo is are was were has have had could should would must need ai"
_SUBJECTS = "i you he she it we they who what that there could would should"


class Tokens(NamedTuple):
    codes: Array
    """An integer for each token, which holds its hash and its length."""
    counts: Array
    """A row for each line. `kernels` names the columns."""


def tokens_of(lines: pa.Array, *, cuts_unspaced: bool) -> Tokens:
    points, offsets = points_of(lines)
    classes = _classes(cuts_unspaced).take(points)
    codes = np.empty(len(points), np.int64)  # only the pages that are written take memory
    counts = np.zeros((len(lines), k.COUNTS), np.int64)
    k.mark_starts(points, classes, offsets, *_special_words())
    return Tokens(codes[: k.count_tokens(points, classes, offsets, codes, counts)], counts)


def codes_of(words: Sequence[str]) -> Array:
    return np.array([_hash(word) << k.LENGTH_BITS | len(word) for word in words], np.int64)


def _hash(word: str) -> int:
    """As in the kernels."""
    hashed = 0
    for sign in word:
        hashed = (hashed + ord(sign)) * k.MULTIPLIER % 2**64
    return hashed >> 64 - k.HASH_BITS


@cache
def _classes(cuts_unspaced: bool) -> Array:
    flags = {"L": k.LETTER, "N": k.NUMBER, "P": k.PUNCTUATION, "Z": k.SPACE}
    classes = by_category(flags, 0) | np.uint16(k.IN_WORD)

    def mark(signs: str, flags: int) -> None:
        classes[list(map(ord, signs))] |= flags

    classes[[*map(ord, _MARKS + SENTENCE_ENDS), *range(32), *range(127, 160)]] &= ~np.uint16(
        k.IN_WORD
    )
    mark("\t\n\v\f\r\x1c\x1d\x1e\x1f\x85", k.SPACE)
    mark(SENTENCE_ENDS, k.ENDS_SENTENCE)
    mark(_EDGES, k.OPENS | k.CLOSES)
    mark(f"{_MONEY}§%=", k.OPENS)
    mark(f"{_MONEY}+%", k.CLOSES_NUMBER)
    mark("–—~:<>=/", k.JOINS)
    mark("©®°™…", k.OPENS | k.CLOSES | k.APART)
    for first, last in _ICONS:
        classes[first : last + 1] |= k.OPENS | k.CLOSES | k.APART
    if cuts_unspaced:
        for ranges, flag in ((ALPHABETS, k.ALPHABETIC), ((*SYLLABARIES, _HANGUL), k.SYLLABIC)):
            for first, last in ranges:
                classes[first : last + 1] |= flag
        mark("。？！，、；：（）「」“”《》・၊။៕។།", k.UNSPACED)
        classes[list(map(ord, "\u200b་፡"))] = k.SPACE
    return classes


@cache
def _special_words() -> tuple[Array, Array]:
    """An open hash table of words, and where each is cut in two: at its end, if it stays whole."""
    whole = [*_WHOLE.split(), *(f"{chr(letter)}." for letter in range(97, 123))]
    whole += map("".join, product(":;", ("", "-"), "()DP"))
    pairs = [("can", "not"), ("gon", "na"), ("got", "ta")]
    for mark in "'’":
        pairs += [(verb, f"n{mark}t") for verb in _NEGATED.split()]
        pairs += product(_SUBJECTS.split(), [mark + end for end in ("m", "re", "ve", "ll", "d")])
    cuts = {word: len(word) for word in whole} | dict.fromkeys(_UNITS.split(), k.UNIT)
    for (start, end), case in product(pairs, (str.lower, str.capitalize, str.upper)):
        cuts[case(start + end)] = len(start)
    keys, values = np.zeros(2**12, np.int64), np.zeros(2**12, np.int64)
    for word, cut in cuts.items():
        slot = _hash(word) % len(keys)
        while keys[slot]:
            slot = (slot + 1) % len(keys)
        keys[slot], values[slot] = _hash(word), cut
    return keys, values
