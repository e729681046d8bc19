"""Giving each source its share of the training tokens.

A source goes in a whole number of times, and then once more up to a cut-off in an order that is a
hash of its records. So no record is seen twice more than another, and a larger total only adds.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tokenkiln.curation.selection import token_counts
from tokenkiln.records.hashing import is_held_out, priorities
from tokenkiln.records.ordering import EncodedShard, occurrences, read_kept
from tokenkiln.records.ragged import Array
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_DIGIT_BITS = 16


@stage("weigh", version=1)
def weigh(out: Path, shards: Sequence[EncodedShard], test_fraction: float) -> Facts:
    """The records and tokens that one source has for the train split."""
    records = tokens = 0
    for _, lengths in _training_records(shards, (), test_fraction):
        records, tokens = records + len(lengths), tokens + int(lengths.sum())
    return {"records": records, "tokens": tokens}


@stage("mix", version=1)
def cut_off(
    out: Path,
    shards: Sequence[EncodedShard],
    counts: Sequence[Entry],
    test_fraction: float,
    wanted: int,
) -> Facts:
    """The priority below which a source's records hold nearest to `wanted` tokens.

    Found 16 bits at a time, from a histogram, so that no pass holds more than one shard.
    """
    below = records = tokens = 0
    if not wanted:
        return {"below": below, "records": records, "tokens": tokens}
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        sizes, weights = np.zeros((2, 2**_DIGIT_BITS), np.int64)
        for places, lengths in _training_records(shards, counts, test_fraction):
            digits = (places - np.uint64(below)) >> np.uint64(shift)
            is_inside = (places >= below) & (digits < len(sizes))
            np.add.at(sizes, digits[is_inside], 1)
            np.add.at(weights, digits[is_inside], lengths[is_inside])
        digit = int(np.searchsorted(np.cumsum(weights), wanted - tokens, "right"))
        is_last = sizes[digit] == 1 or not shift
        if is_last and 2 * (wanted - tokens - weights[:digit].sum()) >= weights[digit]:
            digit += 1  # the record that straddles the mark lies mostly before it
        below += digit << shift
        records, tokens = records + int(sizes[:digit].sum()), tokens + int(weights[:digit].sum())
        if is_last:
            break
    return {"below": below, "records": records, "tokens": tokens}


def _training_records(
    shards: Sequence[EncodedShard], counts: Sequence[Entry], test_fraction: float
) -> Iterator[tuple[Array, Array]]:
    """Their priorities and lengths, a shard at a time."""
    for shard in shards:
        keys = shard.table.keys()
        is_used = read_kept(shard.table, shard.kept) & ~is_held_out(keys, test_fraction)
        places = priorities(keys, occurrences(shard.index, len(keys), counts))
        yield places[is_used], token_counts(shard.table)[is_used]
