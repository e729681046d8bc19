"""Grouping sequences into batches, from their lengths alone."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from tokenkiln.loaders.best_fit import best_fit
from tokenkiln.loaders.options import Packing
from tokenkiln.loaders.pieces import AT, END, LENGTH, START, Pieces, places_within
from tokenkiln.loaders.shuffling import order_of
from tokenkiln.records.ragged import Array, offsets_from

_Lengths = TypeVar("_Lengths", int, Array)


@dataclass(frozen=True)
class Packer:
    method: Packing | Literal["rows"]
    capacity: int
    """Of a batch: in sequences for `rows`, else in tokens, and a multiple of the divisor."""
    divisor: int = 1

    def pack(
        self, pieces: Pieces, key: int, *, by_length: bool = False, compiled: bool = False
    ) -> tuple[Pieces, list[int]]:
        """The pieces in their batches' order, and the batches' bounds.

        The last batch is the one to top up when more pieces come. `by_length` is the order of
        saved states that were begun in it, which brings a record's copies together. `compiled`
        changes only the speed.
        """
        if not len(pieces):
            return pieces, [0]
        if self.method == "rows":
            return pieces, [*range(0, len(pieces), self.capacity), len(pieces)]
        if self.method == "in_order_split":
            pieces = self._split_to_fill(pieces)
        costs = self._costs(pieces)
        if self.method != "best_fit":
            return pieces, _greedy_bounds(costs, self.capacity)
        bins, room = best_fit(
            pieces[:, LENGTH], costs, self.capacity, by_length=by_length, compiled=compiled
        )
        turns = order_of(len(room), key)  # or every window would run from long to short
        turns[np.argmax(room)] = len(room)
        turns = turns.astype(np.min_scalar_type(len(room)))[bins]  # narrow ints sort by radix
        sizes, order = np.bincount(turns), np.argsort(turns, kind="stable")
        return pieces.take(order, axis=0), offsets_from(sizes[sizes > 0]).tolist()

    def is_full(self, batch: Pieces) -> bool:
        return int(self._costs(batch).sum()) == self.capacity

    def padded(self, lengths: _Lengths) -> _Lengths:
        rounded: _Lengths = -(-lengths // self.divisor) * self.divisor
        return rounded

    def _costs(self, pieces: Pieces) -> Array:
        if self.method == "rows":
            return np.ones(len(pieces), np.int64)
        return np.asarray(self.padded(pieces[:, LENGTH]))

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
    totals, bounds, end, count = offsets_from(costs).tolist(), [0], 0, len(costs)
    while end < count:
        end = bisect_right(totals, totals[end] + capacity, end) - 1
        bounds.append(end)
    return bounds
