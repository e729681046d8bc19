"""The loops over characters and tokens, compiled by numba.

They are few, and call nothing of numpy's, so that a first run waits little for the compiler.
"""
# ruff: noqa: SIM109 (`in` takes longer to compile)

from collections.abc import Callable
from typing import TypeVar

from numba.extending import register_jitable

from tokenkiln.base.compiled import kernel
from tokenkiln.records.ragged import Array

LETTER, NUMBER, PUNCTUATION, SPACE, IN_WORD, ENDS_SENTENCE = 1, 2, 4, 8, 16, 32
OPENS, CLOSES, CLOSES_NUMBER, JOINS, APART = 64, 128, 256, 512, 1024
ALPHABETIC, SYLLABIC, STARTS = 2048, 4096, 8192
UNSPACED = ALPHABETIC | SYLLABIC
"""A character's class has these flags. A mark of an unspaced script has both of the last two."""
TOKENS, WORDS, WORD_CHARACTERS, WITH_LETTER, HASHES, ELLIPSES, SENTENCES, COUNTS = range(8)
"""What is counted in a line."""
LONGEST_RUN, LONGEST_TOP_RUN = 10, 4
MULTIPLIER, HASH_BITS, LENGTH_BITS = 0x1E3779B97F4A7C15, 47, 16
UNIT = -1
_HASH_MASK, _LENGTH_MASK = 2**HASH_BITS - 1, 2**LENGTH_BITS - 1
_LONGEST_SPECIAL, _LONGEST_SPLIT = 9, 2000
_DOT, _HYPHEN, _COMMA, _PLUS, _SLASH, _COLON, _HASH, _ELLIPSIS = map(ord, ".-,+/:#…")
_STAR, _CARET, _QUERY, _AT, _UNDERSCORE, _BRACKET = map(ord, "*^?@_)")
_APOSTROPHE, _CURLY_APOSTROPHE, _QUOTE, _OPENING_QUOTE, _CLOSING_QUOTE = map(ord, "'’\"“”")
_A, _Z, _SMALL_A, _SMALL_S, _SMALL_Z = map(ord, "AZasz")
_Function = TypeVar("_Function")
_inner: Callable[[_Function], _Function] = register_jitable(_nrt=False)
"""For what only kernels call. It allocates nothing, so it need count no references."""


@_inner
def _special(points: Array, start: int, end: int, keys: Array, cuts: Array) -> int:
    if end - start > _LONGEST_SPECIAL:
        return 0
    hashed = 0
    for at in range(start, end):
        hashed = (hashed + points[at]) * MULTIPLIER
    hashed = hashed >> 64 - HASH_BITS & _HASH_MASK
    slot = hashed & len(keys) - 1
    while keys[slot] and keys[slot] != hashed:
        slot = slot + 1 & len(keys) - 1
    return cuts[slot]  # type: ignore[no-any-return]


@_inner
def _closing(points: Array, classes: Array, start: int, end: int, keys: Array, cuts: Array) -> int:
    """Where the mark, the 's or the unit begins that ends a run. At its end, if it has none."""
    at = end - 1
    last = points[at]
    if classes[at] & CLOSES:
        return at
    if at == start:
        return end
    before = points[at - 1]
    if last == _DOT:
        while at > start and points[at - 1] == _DOT:
            at -= 1
        is_initial = _A <= before <= _Z and not (at - start > 1 and _A <= points[at - 2] <= _Z)
        return end if at == end - 1 and (is_initial or before == _SLASH) else at
    if last | 32 == _SMALL_S and (before == _APOSTROPHE or before == _CURLY_APOSTROPHE):
        return at - 1
    if classes[at] & CLOSES_NUMBER:
        return at if classes[at - 1] & NUMBER else end
    while at > start and classes[at - 1] & LETTER:
        at -= 1
    is_after_number = at > start and classes[at - 1] & NUMBER
    return at if is_after_number and _special(points, at, end, keys, cuts) == UNIT else end


@_inner
def _is_address(points: Array, classes: Array, start: int, end: int) -> bool:
    """A URL, a domain or an e-mail address."""
    dot, at, is_small = start, start, False
    while at < end:
        point = points[at]
        if point == _SLASH or point == _QUERY or point == _HASH or point == _COLON:
            break
        if point == _DOT:
            dot, is_small = at, True
        elif not _SMALL_A <= point <= _SMALL_Z:
            is_small = False
            is_sign = point == _HYPHEN or point == _UNDERSCORE or point == _AT or point == _PLUS
            if not (is_sign or classes[at] & (LETTER | NUMBER)):
                return False
        at += 1
    if at + 2 < end and points[at] == _COLON and not classes[at + 1] & NUMBER:
        return points[at + 1] == _SLASH  # type: ignore[no-any-return]
    return is_small and dot > start and at - dot > 2


@_inner
def _mark_within(points: Array, classes: Array, start: int, end: int) -> None:
    """Around the hyphens, slashes and dots that join words."""
    at = start
    while at < end:
        point, stop = points[at], at + 1
        if not classes[at] & (LETTER | NUMBER):
            while (point == _DOT or point == _HYPHEN) and stop < end and points[stop] == point:
                stop += 1
            is_cut = classes[at] & APART > 0 or (point == _DOT and stop > at + 1)
            if not is_cut and at > start and stop < end:
                left, right = classes[at - 1], classes[stop]
                if point == _DOT:
                    before, after = points[at - 1], points[stop]
                    is_closed = before == _BRACKET or before == _QUOTE or before == _CLOSING_QUOTE
                    is_cut = (is_closed or _SMALL_A <= before <= _SMALL_Z) and (
                        _A <= after <= _Z or after == _QUOTE or after == _OPENING_QUOTE
                    )
                elif point == _COMMA:
                    is_cut = left & right & LETTER > 0
                elif left & right & NUMBER:
                    is_cut = point == _HYPHEN or point == _PLUS or point == _STAR or point == _CARET
                elif point == _HYPHEN or classes[at] & JOINS:
                    is_cut = left & (LETTER | NUMBER) > 0 and right & LETTER > 0
            if is_cut:
                classes[at] |= STARTS
                if stop < end:
                    classes[stop] |= STARTS
        at = stop


@_inner
def _mark_run(
    points: Array, classes: Array, start: int, end: int, keys: Array, cuts: Array
) -> None:
    """Marks come off both ends of what stands between spaces, and then the rest is split."""
    while start < end:
        classes[start] |= STARTS
        cut = _special(points, start, end, keys, cuts)
        if cut > 0:
            if start + cut < end:
                classes[start + cut] |= STARTS
            return
        dots = start
        while dots < end and points[dots] == _DOT:
            dots += 1
        is_signed = start + 1 < end and classes[start + 1] & NUMBER
        if dots > start + 1:
            start = dots
        elif classes[start] & OPENS or (points[start] == _PLUS and not is_signed):
            start += 1
        else:
            cut = _closing(points, classes, start, end, keys, cuts)
            if cut == end:
                if not _is_address(points, classes, start, end):
                    _mark_within(points, classes, start, end)
                return
            classes[cut] |= STARTS
            end = cut


@kernel
def mark_starts(points: Array, classes: Array, offsets: Array, keys: Array, cuts: Array) -> None:
    """Set STARTS in the class of each token's first character.

    A script without spaces is cut into pieces of its words' usual length, with no dictionary.
    """
    for line in range(len(offsets) - 1):
        start, stop = offsets[line], offsets[line + 1]
        while start < stop:
            shared = classes[start]
            kind, end = shared & (SPACE | UNSPACED), start + 1
            if kind != SPACE:
                while end < stop and classes[end] & (SPACE | UNSPACED) == kind:
                    shared &= classes[end]
                    end += 1
                classes[start] |= STARTS
                if kind:
                    for at in range(end - start):
                        if at % 3 != 1 if kind == SYLLABIC else kind == UNSPACED or at % 4 == 0:
                            classes[start + at] |= STARTS
                elif shared & LETTER:
                    if 5 <= end - start <= 6:  # cannot and gonna are two tokens
                        classes[start + _special(points, start, end, keys, cuts)] |= STARTS
                elif end - start <= _LONGEST_SPLIT:
                    _mark_run(points, classes, start, end, keys, cuts)
            start = end


@kernel
def count_tokens(points: Array, classes: Array, offsets: Array, codes: Array, counts: Array) -> int:
    """Fill `codes` and `counts`. A sentence starts a line, and with a word after a full stop."""
    total = 0
    for line in range(len(offsets) - 1):
        at, stop, row, is_ended = offsets[line], offsets[line + 1], counts[line], False
        row[SENTENCES] = 1
        while at < stop:
            start, some, every = at, classes[at], classes[at]
            at += 1
            if some & SPACE:
                continue
            hashed = points[start] * MULTIPLIER
            while at < stop and not classes[at] & (SPACE | STARTS):
                hashed = (hashed + points[at]) * MULTIPLIER
                some, every = some | classes[at], every & classes[at]
                at += 1
            length = at - start if at - start < _LENGTH_MASK else _LENGTH_MASK
            codes[total] = (hashed >> 64 - HASH_BITS & _HASH_MASK) << LENGTH_BITS | length
            total += 1
            row[TOKENS] += 1
            row[WITH_LETTER] += some & LETTER
            if some & IN_WORD:
                row[WORDS] += 1
                row[WORD_CHARACTERS] += length
            if some & PUNCTUATION:
                dots = 0
                for within in range(start, at):
                    dots = dots % 3 + 1 if points[within] == _DOT else 0
                    row[HASHES] += points[within] == _HASH
                    row[ELLIPSES] += dots == 3 or points[within] == _ELLIPSIS
            if length == 1 and some & ENDS_SENTENCE:
                is_ended = True
            elif is_ended and not every & PUNCTUATION:
                row[SENTENCES] += 1
                is_ended = False
    return total


@kernel
def count_runs(codes: Array, offsets: Array, stop_words: Array, work: Array, found: Array) -> None:
    """For each text, `found[0]` is how many of the stop words it has, and `found[n]` is characters.

    Up to 4, those in its commonest run of n tokens. Beyond, those in the runs that repeat an
    earlier one, of which no two share a token. `work` has six rows, each four times any text.
    """
    starts, hashes, slots, keys, tallies, is_seen = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    for text in range(len(offsets) - 1):
        first, end = offsets[text], offsets[text + 1]
        for word in stop_words:
            for at in range(first, end):
                if codes[at] == word:
                    found[text, 0] += 1
                    break
        left = end - first
        for at in range(left):
            starts[at], hashes[at] = first + at, codes[first + at]
        for n in range(2, LONGEST_RUN + 1):
            while left and starts[left - 1] + n > end:
                left -= 1
            size = 1
            while size < 2 * left:
                size *= 2
            for slot in range(size):
                tallies[slot] = 0
            for at in range(left):
                hashed = ((hashes[at] ^ hashes[at] >> 29) * MULTIPLIER) + codes[starts[at] + n - 1]
                slot = hashed * MULTIPLIER >> 32 & size - 1
                while tallies[slot] and keys[slot] != hashed:
                    slot = slot + 1 & size - 1
                hashes[at], slots[at], keys[slot], is_seen[slot] = hashed, slot, hashed, 0
                tallies[slot] += 1
            # Only a run that recurs can start a longer one that does, so few are left for long.
            most, top, free, kept = 1, first, first, 0
            for at in range(left):
                start, slot = starts[at], slots[at]
                if tallies[slot] == 1:
                    continue
                starts[kept], hashes[kept] = start, hashes[at]
                kept += 1
                if tallies[slot] > most:
                    most, top = tallies[slot], start
                if n > LONGEST_TOP_RUN and start >= free:
                    if is_seen[slot]:
                        free = start + n
                        for token in range(start, free):
                            found[text, n] += codes[token] & _LENGTH_MASK
                    is_seen[slot] = 1
            left = kept
            if n <= LONGEST_TOP_RUN and first + n <= end:
                for token in range(top, top + n):
                    found[text, n] += most * ((codes[token] & _LENGTH_MASK) + (token > top))
