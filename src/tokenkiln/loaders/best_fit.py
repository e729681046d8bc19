"""Best-fit packing. Its loop runs as Python for a trainer, and compiled to plan far ahead."""

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tokenkiln.records.ragged import Array

_BINS_FOR_A_RARE_PIECE = 16


def best_fit(
    lengths: Array, costs: Array, capacity: int, *, by_length: bool, compiled: bool
) -> tuple[Array, list[int]]:
    """Long ones first, each into the fullest bin that has room. Gives their bins, and bins' room.

    Copies have one length, so pieces are sorted only by its power of two, and those of a rare
    length share no bin.
    """
    order = np.argsort(-(costs if by_length else np.frexp(costs)[1].astype(np.int8)), kind="stable")
    counts, total = np.bincount(lengths)[lengths], int(costs.sum())
    most = 0 if by_length else total // capacity // _BINS_FOR_A_RARE_PIECE
    rare = np.where((counts > 1) & (counts <= most), lengths, 0)
    sizes = capacity, total, int(costs.min()), len(costs).bit_length()
    if compiled:
        chosen, room = _compiled_fill()(costs[order], rare[order], *sizes)
    else:
        chosen, room = _fill(costs[order].tolist(), rare[order].tolist(), *sizes)
    bins = np.empty_like(chosen)
    bins[order] = chosen
    return bins, room


def _fill(
    costs: Sequence[int], rare: Sequence[int], capacity: int, to_come: int, least: int, shift: int
) -> tuple[Array, list[int]]:
    """A bin's number takes an int's low `shift` bits, which compares faster than a pair."""
    number_bits = (1 << shift) - 1
    room: list[int] = []
    # These two begin with a 0 that nothing matches, so that numba knows their types.
    open_bins = [0]  # sorted, each as its room and its number
    holders = {0}  # each as a rare length and the number of a bin that has it
    chosen = np.empty(len(costs), np.int64)
    for piece, cost in enumerate(costs):
        place, length = bisect_left(open_bins, cost << shift), rare[piece] << shift
        to_come -= cost
        if length:
            first = place
            while place < len(open_bins) and length | open_bins[place] & number_bits in holders:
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
            holders.add(length | number)
        chosen[piece] = number
    return chosen, room


@cache
def _compiled_fill() -> Callable[..., tuple[Array, list[int]]]:
    from numba.extending import overload

    from tokenkiln.base.compiled import kernel

    def find(values: Any, value: Any) -> Any:
        low, high = 0, len(values)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if values[middle] < value else (low, middle)
        return low

    def insert(values: Any, value: Any) -> None:
        values.insert(bisect_left(values, value), value)

    # numba has no `bisect` of its own.
    overload(bisect_left, strict=False)(lambda values, value: find)
    overload(insort, strict=False)(lambda values, value: insert)
    return kernel(_fill)
