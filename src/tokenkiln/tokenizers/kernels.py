"""WordPiece, Unigram and BPE over arrays, compiled by numba. Each settles ties as the libraries do.

Each takes words (`text`, `offsets`) and a trie of the vocabulary, and gives ids and offsets.
"""

import numpy as np
from numba import njit

from tokenkiln.base.compiled import kernel
from tokenkiln.records.ragged import Array

SPACE, NONE = 32, -1
_BITS = 20
NO_ID, ROOT = 2**_BITS - 1, 2**23 - 1
"""A trie's slot has 23 bits for its parent, and 20 each for its symbol and its id."""
LEFT, RIGHT, RANK, LENGTH, SHORTER, IS_ODD = range(6)
"""Of a BPE token: its last merge, its symbols' count, the longest token that begins it, and whether
any of its merges outranks an earlier one."""


@njit(inline="always")
def _slot(keys: Array, first: int, second: int) -> int:
    """Where a pair is in an open hash table, or would go."""
    key = first << 32 | second
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(keys) - 1)
    while keys[slot] != NONE and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@kernel
def fill_table(keys: Array, values: Array, rows: Array) -> None:
    for row in range(len(rows)):
        slot = _slot(keys, rows[row, 0], rows[row, 1])
        keys[slot], values[slot] = rows[row, 0] << 32 | rows[row, 1], rows[row, 2]


@njit(inline="always")
def _child(trie: Array, node: int, symbol: int) -> int:
    """A node is a slot that holds its parent, its symbol and its id, so a step reads one word."""
    key = node << _BITS | symbol
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(trie) - 1)
    while trie[slot] != NONE and trie[slot] >> _BITS != key:
        slot = (slot + 1) & (len(trie) - 1)
    return slot


@kernel
def fill_trie(trie: Array, text: Array, offsets: Array, ids: Array) -> int:
    """The last piece's node."""
    for piece in range(len(ids)):
        node = ROOT
        for symbol in text[offsets[piece] : offsets[piece + 1]]:
            parent, node = node, _child(trie, node, symbol)
            if trie[node] == NONE:
                trie[node] = (parent << _BITS | symbol) << _BITS | NO_ID
        if node != ROOT and ids[piece] != NO_ID:
            trie[node] = trie[node] & ~NO_ID | ids[piece]
    return node


@kernel
def spell(
    codes: Array, offsets: Array, is_plain: Array, spellings: Array, bounds: Array, spacing: Array
) -> tuple[Array, Array, Array]:
    """Which words are plain, and their symbols. `spacing` is the lexicon's."""
    space, collapses, keeps_end = spacing[0], spacing[1], spacing[2]
    size = 0
    for code in codes:
        size += bounds[code + 1] - bounds[code]
    text, ends = np.empty(size, np.int32), np.zeros(len(offsets), np.int64)
    is_taken, taken = np.ones(len(offsets) - 1, np.bool_), 0
    for word in range(len(is_taken)):
        first = count = ends[taken]
        for at in range(offsets[word], offsets[word + 1]):
            is_taken[word] &= is_plain[codes[at]]
            for place in range(bounds[codes[at]], bounds[codes[at] + 1]):
                symbol = spellings[place]
                if not (
                    collapses and symbol == space and count > first and text[count - 1] == space
                ):
                    text[count], count = symbol, count + 1
        is_taken[word] &= keeps_end or (count > first and text[count - 1] != space)
        if is_taken[word]:
            ends[taken + 1], taken = count, taken + 1
    return is_taken, text[: ends[taken]], ends[: taken + 1]


@kernel
def word_piece(text: Array, offsets: Array, trie: Array, settings: Array) -> tuple[Array, Array]:
    """The longest piece first. A run that has no such pieces, or is too long, is unknown."""
    unknown, continuing, longest = settings[0], settings[1], settings[2]
    ids, ends, count = np.empty(len(text), np.uint32), np.zeros(len(offsets), np.int64), 0
    for word in range(len(offsets) - 1):
        start = offsets[word]
        while start < offsets[word + 1]:
            stop = start
            while stop < offsets[word + 1] and text[stop] != SPACE:
                stop += 1
            at, before = start, count
            while at < stop:
                node, found, end = ROOT if at == start else continuing, NONE, at
                for place in range(at, stop):
                    node = _child(trie, node, text[place])
                    if trie[node] == NONE:
                        break
                    if trie[node] & NO_ID != NO_ID:
                        found, end = trie[node] & NO_ID, place + 1
                if found == NONE or stop - start > longest:
                    ids[before], count = unknown, before + 1
                    break
                ids[count], count, at = found, count + 1, end
            start = stop + 1
        ends[word + 1] = count
    return ids[:count], ends


@kernel
def unigram(
    text: Array,
    offsets: Array,
    trie: Array,
    scores: Array,
    settings: Array,
) -> tuple[Array, Array]:
    """Viterbi's best path through each run that a space begins. Unknown neighbours fuse."""
    ids, ends, count = np.empty(len(text), np.uint32), np.zeros(len(offsets), np.int64), 0
    best = np.zeros(len(text) + 1)
    came_from, piece = np.full(len(text) + 1, NONE), np.zeros(len(text) + 1, np.int64)
    unknown, penalty = settings[0], scores.min() - 10.0
    for word in range(len(offsets) - 1):
        start = offsets[word]
        while start < offsets[word + 1]:
            stop = start + 1
            while stop < offsets[word + 1] and text[stop] != SPACE:
                stop += 1
            best[start] = 0.0
            for at in range(start, stop):
                node, has_single = ROOT, False
                for place in range(at, stop):
                    node = _child(trie, node, text[place])
                    if trie[node] == NONE:
                        break
                    if trie[node] & NO_ID != NO_ID:
                        has_single |= place == at
                        score = scores[trie[node] & NO_ID] + best[at]
                        if came_from[place + 1] == NONE or score > best[place + 1]:
                            best[place + 1], came_from[place + 1] = score, at
                            piece[place + 1] = trie[node] & NO_ID
                score = penalty + best[at]
                if not has_single and (came_from[at + 1] == NONE or score > best[at + 1]):
                    best[at + 1], came_from[at + 1], piece[at + 1] = score, at, unknown
            before, at = count, stop
            while at > start:
                if not (piece[at] == unknown and count > before and ids[count - 1] == unknown):
                    ids[count], count = piece[at], count + 1
                at = came_from[at]
            for step in range((count - before) // 2):
                ids[before + step], ids[count - 1 - step] = (
                    ids[count - 1 - step],
                    ids[before + step],
                )
            start = stop
        ends[word + 1] = count
    return ids[:count], ends


@kernel
def _merge(ids: Array, keys: Array, merges: Array) -> tuple[int, int, int, int]:
    """Plain BPE, in place: how many ids are left, and the last merge's parts and rank.

    The leftmost pair of least rank merges first. A merge is its rank << 32 | its id.
    """
    count, left, right, rank = len(ids), NONE, NONE, NONE
    while True:
        chosen, best = NONE, NONE
        for at in range(count - 1):
            merge = merges[_slot(keys, ids[at], ids[at + 1])]
            if merge != NONE and (best == NONE or merge >> 32 < best >> 32):
                chosen, best = at, merge
        if chosen == NONE:
            return count, left, right, rank
        left, right, rank = ids[chosen], ids[chosen + 1], best >> 32
        ids[chosen], count = best & 0xFFFFFFFF, count - 1
        for at in range(chosen + 1, count):
            ids[at] = ids[at + 1]


@kernel
def last_merges(symbols: Array, offsets: Array, keys: Array, merges: Array) -> Array:
    """For each token: whether its symbols merge into one, and the last merge's parts and rank."""
    found = np.zeros((len(offsets) - 1, 4), np.int32)
    for token in range(len(found)):
        of_token = symbols[offsets[token] : offsets[token + 1]].astype(np.int64)
        count, found[token, 1], found[token, 2], found[token, 3] = _merge(of_token, keys, merges)
        found[token, 0] = count == 1
    return found


@njit(inline="always")
def _stay_apart(left: int, right: int, tokens: Array, keys: Array, merges: Array) -> int:
    """Undo two tokens' merges, the latest first, and see if a pair across them came before any.

    NONE where ranks alone don't tell the order.
    """
    if tokens[left, IS_ODD] or tokens[right, IS_ODD]:
        return NONE
    undone = 2**31
    while True:
        across = merges[_slot(keys, left, right)]
        if across != NONE and across >> 32 <= undone:
            return NONE if across >> 32 == undone else 0
        if tokens[left, RANK] > tokens[right, RANK]:
            undone, left = tokens[left, RANK], tokens[left, RIGHT]
        elif tokens[right, RANK] > tokens[left, RANK]:
            undone, right = tokens[right, RANK], tokens[right, LEFT]
        else:
            return 1 if tokens[left, RANK] == NONE else NONE


@kernel
def byte_pairs(
    symbols: Array,
    offsets: Array,
    trie: Array,
    tokens: Array,
    keys: Array,
    merges: Array,
) -> tuple[Array, Array]:
    """BPE gives the one row of tokens in which each two neighbours, alone, encode as themselves.

    So take the longest token that fits the one before, and step back from a dead end. That takes
    linear time, which matters where pieces span words.
    """
    ids, ends, count = np.empty(len(symbols), np.uint32), np.zeros(len(offsets), np.int64), 0
    is_dead = np.zeros(len(symbols) + 1, np.bool_)
    for word in range(len(offsets) - 1):
        at, stop, first, token = offsets[word], offsets[word + 1], count, NONE
        while at < stop:
            if token == NONE:
                node = ROOT
                for place in range(at, stop):
                    node = _child(trie, node, symbols[place])
                    if trie[node] == NONE:
                        break
                    if trie[node] & NO_ID != NO_ID:
                        token = trie[node] & NO_ID
            end = at + tokens[token, LENGTH]
            fits = 0 if is_dead[end] else 1
            if fits and count > first:
                before = np.int64(ids[count - 1])
                fits = _stay_apart(before, token, tokens, keys, merges)
                if fits == NONE:
                    pair = symbols[at - tokens[before, LENGTH] : end].astype(np.int64)
                    fits = int(_merge(pair, keys, merges)[0] == 2 and pair[0] == before)
            if fits:
                ids[count], count, at, token = token, count + 1, end, NONE
            elif tokens[token, SHORTER] != NONE:
                token = tokens[token, SHORTER]
            elif count == first:
                raise ValueError("These merges give no row of tokens.")
            else:
                is_dead[at], count, token = True, count - 1, ids[count - 1]
                at -= tokens[token, LENGTH]
        ends[word + 1] = count
    return ids[:count], ends
