"""A hash of every run of so many words, in one compiled pass over UTF-8.

Words are those of `steps.words`: case, punctuation and spacing don't count.
"""

from functools import cache

import numpy as np

from tokenkiln.base.compiled import kernel
from tokenkiln.records.ragged import Array
from tokenkiln.steps.words import IDEOGRAPH, MARK, character_kinds

_CASED_BELOW = 0x2000
_BASE, _STIR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_BEFORE, _KIND = np.indices((IDEOGRAPH + 1, IDEOGRAPH + 1))
_IS_START = (
    (_KIND >= MARK)
    & ((_BEFORE < MARK) | (_KIND == IDEOGRAPH) | ((_BEFORE == IDEOGRAPH) & (_KIND != MARK)))
).astype(np.uint64)
_IN_WORD = -(_KIND[0] >= MARK).astype(np.uint64)
"""All bits or none, for each kind of character."""


class Windows:
    """Of some stretches of `data`, each given by its first byte and its end."""

    def __init__(self, data: Array, stretches: Array, words: int) -> None:
        most = (len(data) + len(stretches)) // 2 + 2  # pages that stay untouched take no memory
        hashes, starts = np.empty(most, np.uint64), np.empty(most, np.uint32)
        self.firsts = np.zeros(len(stretches) + 1, np.int64)
        """Each stretch's first word, and then the number of words."""
        _find_words(
            data, stretches, character_kinds(), _small_letters(), hashes, starts, self.firsts
        )
        self.starts = starts[: self.firsts[-1]]
        """Where each word starts, in characters from the start of its stretch."""
        self.hashes = hashes[1 : self.firsts[-1] + 1]
        """Of the window that starts at each word. 0 where the stretch ends too soon."""
        _roll(self.hashes, self.firsts, words, np.uint64(pow(int(_BASE), words - 1, 2**64)))


@cache
def _small_letters() -> Array:
    return np.array([ord(chr(point).upper()[0].lower()[0]) for point in range(_CASED_BELOW)])


@kernel
def _find_words(
    data: Array,
    stretches: Array,
    kinds: Array,
    small: Array,
    hashes: Array,
    starts: Array,
    firsts: Array,
) -> None:
    """Where words start is too random to predict, so nothing branches on it.

    `hashes` has a spare place in front. Indexes are unsigned, which spares numba's checks.
    """
    one = np.uint64(1)
    count, word = np.uint64(0), np.uint64(0)
    for number in range(len(stretches)):
        at, end = np.uint64(stretches[number, 0]), np.uint64(stretches[number, 1])
        characters, before = 0, np.uint64(0)
        while at < end:
            point = np.uint64(data[at])
            at += one
            if point >= 0x80:
                more = 1 + (point >= 0xE0) + (point >= 0xF0)
                point &= np.uint64(0x3F >> more)
                for _ in range(more):
                    point = point << np.uint64(6) | np.uint64(data[at] & 0x3F)
                    at += one
            kind = np.uint64(kinds[point])
            letter = np.uint64(small[point]) if point < _CASED_BELOW else point
            is_start = _IS_START[before, kind]
            starts[count] = characters
            count += is_start
            longer = (word & (is_start - one) ^ letter) * _STIR
            hashes[count] = word = word ^ (word ^ longer) & _IN_WORD[kind]
            characters, before = characters + 1, kind
        firsts[number + 1] = count


@kernel
def _roll(hashes: Array, firsts: Array, words: int, leaving: np.uint64) -> None:
    """Turns the words' hashes into the windows', in place."""
    for number in range(len(firsts) - 1):
        first, end, window = firsts[number], firsts[number + 1], np.uint64(0)
        for at in range(first, end):
            hashes[at] = (hashes[at] ^ hashes[at] >> np.uint64(31)) * _STIR
            window = window * _BASE + hashes[at]
            start = at - words + 1
            if start >= first:
                oldest = hashes[start]
                hashes[start] = window
                window -= oldest * leaving
        hashes[max(first, end - words + 1) : end] = 0
