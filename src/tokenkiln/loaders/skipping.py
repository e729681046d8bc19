"""Getting far into an epoch quickly: by counting batches of one size, or by compiled packing."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.epochs import EpochPlan, EpochPosition
from tokenkiln.loaders.mapped import MappedBlocks, MappedRecords, chunk_sizes
from tokenkiln.loaders.pieces import LENGTH
from tokenkiln.loaders.source import Cursor
from tokenkiln.records.ragged import Array

_SCAN_SPEEDUP = 16
"""About how much faster lengths are read in the stored order than in the epoch's."""
_PIECES_WORTH_NUMBA = 800_000
"""Compiled packing saves a second on about as many, which is what numba takes to start."""


def compiled_if_far(plan: EpochPlan, batches: float = inf) -> EpochPlan:
    """The same plan, in the form that is the faster over so many batches."""
    if not isinstance(plan.source, MappedRecords) or not (total := plan.source.tape.starts[-1]):
        return plan
    tokens = min(total, batches * plan.packer.capacity)
    pieces = tokens / min(total / plan.source.count, plan.max_seq_length)
    return replace(plan, is_compiled=pieces > _PIECES_WORTH_NUMBA)


def skip_windows(plan: EpochPlan, start: EpochPosition, most: int) -> tuple[EpochPosition, int]:
    """A position that is `most` batches on or fewer, and how many. It may be `start` itself."""
    if plan.packer.method == "rows":
        size = plan.packer.capacity
    elif plan.options.blocks:
        size = plan.packer.capacity // plan.packer.padded(plan.max_seq_length)
    else:
        return start, 0
    cursor, pieces, found = start.cursor, len(start.carried), None
    for count, after in _piece_counts(plan, cursor, most * size):
        pieces += count
        ended = (pieces - 1) // size  # a window's last batch is carried, even if it is full
        if (skipped := ended - start.taken // size) > most:
            break
        if (carried := pieces - ended * size) <= count:
            found = cursor, carried, skipped
        cursor = after
    if not found:
        return start, 0
    cursor, carried, skipped = found
    chunk = next(plan.chunks(cursor))
    return EpochPosition(chunk.after, plan.fitted(chunk, Counts())[-carried:].copy()), skipped


def _piece_counts(plan: EpochPlan, cursor: Cursor, wanted: int) -> Iterator[tuple[int, Cursor]]:
    """How many pieces each chunk gives, and the cursor after it."""
    source, key = plan.source, plan.order_key
    if isinstance(source, MappedBlocks):
        return chunk_sizes(source.count, cursor, key)
    if isinstance(source, MappedRecords) and source.count < wanted * _SCAN_SPEEDUP:
        return chunk_sizes(source.count, cursor, key, _extra_pieces(plan, source))
    return (
        (int(np.sum(_pieces_of(plan, chunk.records[:, LENGTH]))), chunk.after)
        for chunk in plan.chunks(cursor)
    )


def _extra_pieces(plan: EpochPlan, source: MappedRecords) -> Iterator[tuple[Array, Array]]:
    """The records that give no piece or several, and how many more than one."""
    for first, lengths in source.lengths():
        unusual = np.flatnonzero((lengths == 0) | (lengths > plan.max_seq_length))
        more = _pieces_of(plan, lengths[unusual].astype(np.int64)) - 1
        yield first + unusual[more != 0], more[more != 0]


def _pieces_of(plan: EpochPlan, lengths: Array) -> Array:
    if plan.options.overlong == "truncate":
        return np.minimum(lengths, 1)
    return -(-lengths // plan.max_seq_length)
