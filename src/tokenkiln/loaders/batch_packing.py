"""Grouping sequences into batches, from their lengths alone."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tokenkiln.loaders.options import Packing
from tokenkiln.loaders.pieces import AT, END, LENGTH, START, Pieces, places_within
from tokenkiln.loaders.shuffling import order_of
from tokenkiln.records.ragged import Array, offsets_from

_BINS_FOR_A_RARE_PIECE = 16


@dataclass(frozen=True)
class Packer:
    method: Packing | Literal["rows"]
    capacity: int
    """Of a batch: in sequences for `rows`, else in tokens, and a multiple of the divisor."""
    divisor: int = 1

    def pack(
        self, pieces: Pieces, key: int, *, by_length: bool = False
    ) -> tuple[Pieces, list[int]]:
        """The pieces in their batches' order, and the batches' bounds.

        The last batch is the one to top up when more pieces come. `by_length` is the order of
        saved states that were begun in it, which brings a record's copies together.
        """
        if not len(pieces):
            return pieces, [0]
        if self.method == "in_order_split":
            pieces = self._split_to_fill(pieces)
        costs = self._costs(pieces)
        if self.method != "best_fit":
            return pieces, _greedy_bounds(costs, self.capacity)
        bins, room = _best_fit(pieces[:, LENGTH], costs, self.capacity, by_length)
        turns = order_of(len(room), key)  # or every window would run from long to short
        turns[np.argmax(room)] = len(room)
        sizes = np.bincount(turns[bins])
        order = np.argsort(turns[bins], kind="stable")
        return pieces[order], offsets_from(sizes[sizes > 0]).tolist()

    def is_full(self, batch: Pieces) -> bool:
        return int(self._costs(batch).sum()) == self.capacity

    def _costs(self, pieces: Pieces) -> Array:
        if self.method == "rows":
            return np.ones(len(pieces), np.int64)
        return np.asarray(-(-pieces[:, LENGTH] // self.divisor) * self.divisor)

    def _split_to_fill(self, pieces: Pieces) -> Pieces:
        """Laid end to end, the pieces are cut at each multiple of the capacity."""
        offsets = offsets_from(self._costs(pieces))
        starts, firsts = offsets[:-1], offsets[:-1] // self.capacity
        counts = (offsets[1:] - 1) // self.capacity - firsts + 1
        parts = np.repeat(pieces, counts, axis=0)
        cuts = np.repeat(firsts * self.capacity - starts, counts)
        cuts += places_within(counts) * self.capacity
        skipped, ends = np.maximum(cuts, 0), cuts + self.capacity
        parts[ends < parts[:, LENGTH], END] = 0
        parts[:, LENGTH] = np.minimum(ends, parts[:, LENGTH]) - skipped
        parts[:, START] += skipped
        parts[:, AT] += skipped
        return parts


def _greedy_bounds(costs: Array, capacity: int) -> list[int]:
    totals, bounds = offsets_from(costs).tolist(), [0]
    while bounds[-1] < len(costs):
        bounds.append(bisect_right(totals, totals[bounds[-1]] + capacity) - 1)
    return bounds


def _best_fit(
    lengths: Array, costs: Array, capacity: int, by_length: bool
) -> tuple[Array, list[int]]:
    """Long ones first, each into the fullest bin that has room. Gives their bins, and bins' room.

    Copies have one length, so pieces are sorted only by its power of two, and those of a rare
    length share no bin.
    """
    order = np.argsort(-(costs if by_length else np.frexp(costs)[1]), kind="stable")
    _, kinds, counts = np.unique(lengths, return_inverse=True, return_counts=True)
    most = 0 if by_length else costs.sum() // capacity // _BINS_FOR_A_RARE_PIECE
    rare = np.where((counts[kinds] > 1) & (counts[kinds] <= most), lengths, 0)
    shift, least = len(costs).bit_length(), int(costs.min())
    number_bits = (1 << shift) - 1
    room: list[int] = []
    open_bins: list[int] = []  # sorted; room and number in one int, which compares fastest
    holders: dict[int, set[int]] = defaultdict(set)
    chosen = []
    to_come = int(costs.sum())
    for cost, length in zip(costs[order].tolist(), rare[order].tolist(), strict=True):
        place = bisect_left(open_bins, cost << shift)
        to_come -= cost
        if length:
            first, taken = place, holders[length]
            while place < len(open_bins) and open_bins[place] & number_bits in taken:
                place += 1
            if place == len(open_bins) and to_come < capacity * (place - first + 1):
                place = first  # too little is left to fill one more bin
        if place < len(open_bins):
            number = open_bins.pop(place) & number_bits
        else:
            number = len(room)
            room.append(capacity)
        room[number] = left = room[number] - cost
        if left >= least:
            insort(open_bins, left << shift | number)
        if length:
            taken.add(number)
        chosen.append(number)
    bins = np.empty(len(costs), np.int64)
    bins[order] = chosen
    return bins, room
