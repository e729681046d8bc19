"""Giving each source its share of the training tokens.

A source goes in a whole number of times, and then once more up to a cut-off in an order that is a
hash of its records. So no record is seen twice more than another. The record that straddles the
cut-off may be a whole book, so shorter ones from just past it fill the gap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenkiln.records.external_sort import EncodedShard, occurrences
from tokenkiln.records.hashing import is_held_out, priorities
from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_DIGIT_BITS = 16
_FILLERS = 1024


@stage("weigh", version=1)
def weigh(out: Path, shards: Sequence[EncodedShard], test_fraction: float) -> Facts:
    """The records and tokens that one source has for the train split."""
    records = tokens = 0
    for _, lengths in _training_records(shards, (), test_fraction):
        records, tokens = records + len(lengths), tokens + int(lengths.sum())
    return {"records": records, "tokens": tokens}


@stage("mix", version=2)
def cut_off(
    out: Path,
    shards: Sequence[EncodedShard],
    counts: Sequence[Entry],
    test_fraction: float,
    wanted: int,
) -> Facts:
    """The records that hold nearest to `wanted` tokens: those `below` a priority, and `fillers`.

    That is found 16 bits at a time, from a histogram, so that no pass holds more than one shard.
    """
    below = records = tokens = 0
    if not wanted:
        return {"below": below, "fillers": [], "records": records, "tokens": tokens}
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        sizes, weights = np.zeros((2, 2**_DIGIT_BITS), np.int64)
        for places, lengths in _training_records(shards, counts, test_fraction):
            digits = (places - np.uint64(below)) >> np.uint64(shift)
            is_inside = (places >= below) & (digits < len(sizes))
            np.add.at(sizes, digits[is_inside], 1)
            np.add.at(weights, digits[is_inside], lengths[is_inside])
        digit = int(np.searchsorted(np.cumsum(weights), wanted - tokens, "right"))
        below += digit << shift
        records, tokens = records + int(sizes[:digit].sum()), tokens + int(weights[:digit].sum())
        if sizes[digit] == 1:
            break
    following = _first_from(below, _training_records(shards, counts, test_fraction))
    fillers = _fill(wanted - tokens, following)
    records, tokens = records + len(fillers), tokens + sum(fillers.values())
    return {"below": below, "fillers": sorted(fillers), "records": records, "tokens": tokens}


def _first_from(least: int, batches: Iterator[tuple[Array, Array]]) -> dict[int, int]:
    """The lengths of the first records from this priority on, by priority."""
    found: list[tuple[int, int]] = []
    for places, lengths in batches:
        later = np.flatnonzero(places >= least)
        first = later[np.argsort(places[later])[:_FILLERS]]
        found += zip(places[first].tolist(), lengths[first].tolist(), strict=True)
        found = sorted(found)[:_FILLERS]
    return dict(found)


def _fill(gap: int, lengths: dict[int, int]) -> dict[int, int]:
    """Each that still fits, and perhaps one more; or a single record, if that comes closer."""
    fitting, left = {}, gap
    for place, length in lengths.items():
        if length <= left:
            fitting[place], left = length, left - length
    others = [{place: length} for place, length in lengths.items() if place not in fitting]
    choices = [fitting, *(fitting | other for other in others), *others]
    return min(choices, key=lambda chosen: abs(gap - sum(chosen.values())))


def _training_records(
    shards: Sequence[EncodedShard], counts: Sequence[Entry], test_fraction: float
) -> Iterator[tuple[Array, Array]]:
    """Their priorities and lengths, a shard at a time."""
    for shard in shards:
        keys = shard.table.keys()
        is_used = shard.is_kept(keys) & ~is_held_out(keys, test_fraction)
        places = priorities(keys, occurrences(shard.index, len(keys), counts))
        yield places[is_used], shard.table.token_counts()[is_used]


@dataclass(frozen=True)
class UnsampledRows:
    """A shard of a source that goes in less than once."""

    view: View
    shard: EncodedShard
    counts: Sequence[Entry]
    test_fraction: float

    def indexes(self) -> Array:
        shard, keys = self.shard, self.shard.table.keys()
        ranks = priorities(keys, occurrences(shard.index, len(keys), self.counts))
        is_training = shard.is_kept(keys) & ~is_held_out(keys, self.test_fraction)
        return keys["row"][is_training & ~shard.is_extra(ranks)]
