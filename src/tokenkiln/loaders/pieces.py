"""Sequences as rows of addresses, so that an epoch is planned without touching a token."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from tokenkiln.records.ragged import Array, offsets_from

Pieces = Array
"""int64 [sequences, 5], with these columns:"""
RECORD = 0  # the record's number in its source
START = 1  # how far into the record the piece starts
AT = 2  # the address of its first token
LENGTH = 3
END = 4  # if the record was truncated, the address at which it ends; else 0


def whole(records: Array, addresses: Array, lengths: Array | int) -> Pieces:
    pieces = np.zeros((len(records), 5), np.int64)
    pieces[:, RECORD], pieces[:, AT], pieces[:, LENGTH] = records, addresses, lengths
    return pieces


def from_lists(rows: Sequence[Sequence[int]]) -> Pieces:
    return np.array(rows, np.int64).reshape(-1, 5)


def truncated(pieces: Pieces, most: int) -> Pieces:
    pieces, long = pieces.copy(), pieces[:, LENGTH] > most
    pieces[long, END] = pieces[long, AT] + pieces[long, LENGTH]
    pieces[long, LENGTH] = most
    return pieces


def split(pieces: Pieces, most: int) -> Pieces:
    """Only the long ones are looked at, which are mostly few."""
    long = np.flatnonzero(pieces[:, LENGTH] > most)
    more = (pieces[long, LENGTH] - 1) // most
    counts = np.minimum(pieces[:, LENGTH], 1)
    counts[long] += more
    parts = pieces.take(np.repeat(np.arange(len(pieces)), counts), axis=0)
    numbers = places_within(more + 1)
    cut, skipped = np.repeat(offsets_from(counts)[long], more + 1) + numbers, numbers * most
    parts[cut, START] += skipped
    parts[cut, AT] += skipped
    parts[cut, LENGTH] = np.minimum(parts[cut, LENGTH] - skipped, most)
    return parts


def without_lone_tokens(parts: Pieces) -> Pieces:
    """A split record's last token takes its neighbour along: alone, it has nothing to predict."""
    lone = np.flatnonzero(parts[:, LENGTH] == 1)
    lone = lone[(parts[lone, START] > 0) & (parts[lone - 1, LENGTH] > 2)]
    parts = parts.copy()
    parts[lone - 1, LENGTH] -= 1
    parts[lone, START : LENGTH + 1] += (-1, -1, 1)
    return parts


def places_within(lengths: Array) -> Array:
    """0, 1, 2, ... for each length, end to end."""
    offsets = offsets_from(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


class Tape:
    """Token files laid end to end. An address is a place on the tape."""

    def __init__(self, ids: list[Array], masks: list[Array] | None, end_tokens: int) -> None:
        """`end_tokens` is how many tokens close each record; truncation keeps them."""
        self.ids, self.masks, self.end_tokens = ids, masks, end_tokens
        self.starts = [0, *accumulate(map(len, ids))]

    def read(self, pieces: Pieces) -> tuple[Array, Array | None]:
        """The pieces' int64 ids, end to end, and their loss mask if there is one."""
        slices = list(self._slices(pieces))
        ids = np.concatenate([self.ids[file][part] for file, part in slices], dtype=np.int64)
        if self.masks is None:
            return ids, None
        return ids, np.concatenate([self.masks[file][part] for file, part in slices])

    def _slices(self, pieces: Pieces) -> Iterator[tuple[int, slice]]:
        starts = self.starts
        for at, length, end in pieces[:, AT:].tolist():
            kept = min(self.end_tokens, length) if end else 0
            for first, stop in ((at, at + length - kept), (end - kept, end)):
                while first < stop:  # a block can span files
                    file = bisect_right(starts, first) - 1
                    yield file, slice(first - starts[file], stop - starts[file])
                    first = starts[file + 1]
