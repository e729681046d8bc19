"""Giving each source, or each value of a column, its share of the training tokens.

Its records go in a whole number of times, and then once more up to a cut-off in an order that is a
hash of them. A later phase moves that cut-off on. So no record is seen twice more than another.
The record that straddles the cut-off may be a whole book, so shorter ones from just past it fill
the gap. A column's many small values go without that: a hash rounds each up or down, and the
errors cancel.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tokenkiln.mixture.sizes import SHOWN, Sizes, ValueRange
from tokenkiln.mixture.values import ValuedShard
from tokenkiln.records.external_sort import EncodedShard, mapped, occurrences
from tokenkiln.records.hashing import TRAIN, mix, priorities
from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_CUT = np.dtype([("value", "<u8"), ("epochs", "<i8"), ("below", "<u8"), ("tokens", "<i8")])
"""What the phases so far have taken of a value: whole epochs, and the priorities below one."""
_FILLER = np.dtype([("value", "<u8"), ("priority", "<u8"), ("tokens", "<i8")])
_DIGIT_BITS, _FILLERS = 8, 1024
_SMALL_SHARE, _SMALL_RECORDS = 0.001, 2**14

Slices = Callable[[], Iterable[tuple[Array, Array]]]
"""One value's records, as sorted slices of priorities with their tokens' offsets."""


@dataclass(frozen=True)
class Quota:
    """A phase's tokens, and how they are shared."""

    phase: int
    tokens: int
    shares: Mapping[int, float]
    """By value. Without any, a value's share is its size to the `exponent`, over `powers`."""
    exponent: float = 1.0
    powers: float = 1.0

    def shares_of(self, sizes: Sizes) -> Array:
        if not self.shares:
            return np.asarray(sizes.tokens**self.exponent / self.powers)
        shares, is_named = np.zeros(len(sizes.values)), sizes.is_among(list(self.shares))
        shares[is_named] = [self.shares[value] for value in sizes.values[is_named].tolist()]
        return shares


@stage("mix", version=3, cost="small")
def cut_off(out: Path, values: ValueRange, quota: Quota, earlier: Entry | None) -> Facts:
    """Each value's cut-off after one more phase. `earlier` has those before it."""
    sizes = values.load()
    before, fillers = np.zeros(len(sizes.values), _CUT), np.empty(0, _FILLER)
    if earlier:
        before, fillers = mapped(earlier, "cuts.bin", _CUT), mapped(earlier, "fillers.bin", _FILLER)
    cuts, shares = before.copy(), quota.shares_of(sizes)
    cuts["value"] = sizes.values
    is_large = (shares >= _SMALL_SHARE) | (sizes.records > _SMALL_RECORDS) | bool(quota.shares)
    is_large |= np.isin(sizes.values, fillers["value"])
    small = np.flatnonzero(~is_large)
    cuts[small] = _rounded(sizes, small, cuts[small], shares[small] * quota.tokens, quota.phase)
    for at in np.flatnonzero(is_large & (shares > 0)).tolist():
        value, epochs_before, below, tokens = cuts[at].item()
        size, is_mine = int(sizes.tokens[at]), fillers["value"] == np.uint64(value)
        epochs, rest = divmod(tokens + round(shares[at] * quota.tokens), size)
        taken = {rank: length for _, rank, length in fillers[is_mine].tolist()}
        if epochs > epochs_before:
            below, taken = 0, {}
        below, taken, reached = _cut(partial(sizes.of_value, value), rest, below, taken)
        cuts[at] = (value, epochs, below, epochs * size + reached)
        mine = np.array([(value, *filler) for filler in sorted(taken.items())], _FILLER)
        fillers = np.concatenate([fillers[~is_mine], mine])
    cuts.tofile(out / "cuts.bin")
    sizes.values.tofile(out / "values.bin")  # apart too, since numpy copies a field to search it
    fillers.tofile(out / "fillers.bin")
    return _figures(sizes, quota, shares, cuts["tokens"] - before["tokens"], cuts["tokens"])


def _figures(sizes: Sizes, quota: Quota, shares: Array, drawn: Array, so_far: Array) -> Facts:
    """Of the named values, or else of the largest shares and the most repeated value."""
    is_shown = sizes.is_among(list(quota.shares))
    if not quota.shares:
        is_shown[np.argsort(-shares, kind="stable")[:SHOWN]] = True
        is_shown[np.argsort(-so_far / sizes.tokens, kind="stable")[:1]] = True
    columns = (sizes.values, sizes.shards, sizes.tokens, shares, drawn, so_far)
    return {
        "tokens": int(drawn.sum()),
        "shown": list(zip(*(column[is_shown].tolist() for column in columns), strict=True)),
    }


def _rounded(sizes: Sizes, chosen: Array, cuts: Array, wanted: Array, phase: int) -> Array:
    """Many values at once. The more of it is wanted, the likelier a straddling record goes in."""
    ranks, offsets = sizes.merged(sizes.values[chosen])
    tokens = sizes.tokens[chosen]
    epochs, rest = np.divmod(cuts["tokens"] + wanted, tokens)
    start = np.cumsum(tokens) - tokens
    at = np.searchsorted(offsets, start + rest.astype(np.int64), "right") - 1
    chance = mix(ranks[at], phase) / 2**64  # or a record that one phase passed over would stop all
    is_taken = chance * (offsets[at + 1] - offsets[at]) < rest - (offsets[at] - start)
    cuts["epochs"], cuts["below"] = epochs, ranks[at] + is_taken
    cuts["tokens"] = cuts["epochs"] * tokens + offsets[at + is_taken] - start
    return cuts


def _cut(
    slices: Slices, wanted: int, least: int, taken: dict[int, int]
) -> tuple[int, dict[int, int], int]:
    """The records that hold nearest to `wanted` tokens: a priority, fillers, and their tokens.

    They include those below `least` and those `taken`. The priority is found a byte at a time, by
    searching the slices, so that no task reads all of a large value.
    """
    if not wanted:
        return least, taken, 0
    below = tokens = 0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        probes = np.uint64(below) + (np.arange(2**_DIGIT_BITS, dtype=np.uint64) << np.uint64(shift))
        sums = np.zeros(len(probes), np.int64)
        for ranks, offsets in slices():
            sums += offsets[np.searchsorted(ranks, probes)] - offsets[0]
        for rank, length in taken.items():
            sums += length * (probes <= np.uint64(rank))
        digit = int(np.searchsorted(sums, wanted, "right")) - 1
        below, tokens = int(probes[digit]), int(sums[digit])
    following = _first_from(below, slices, taken)
    added = _fill(wanted - tokens, following)
    kept = {rank: length for rank, length in taken.items() if rank >= below}
    return below, kept | added, tokens + sum(added.values())


def _first_from(least: int, slices: Slices, taken: Mapping[int, int]) -> dict[int, int]:
    """The lengths of the first unused records from this priority on, by priority."""
    found: list[tuple[int, int]] = []
    for ranks, offsets in slices():
        start = int(np.searchsorted(ranks, np.uint64(least)))
        stop = start + _FILLERS + len(taken)
        lengths = np.diff(offsets[start : stop + 1]).tolist()
        pairs = zip(ranks[start:stop].tolist(), lengths, strict=True)
        found = sorted([*found, *(pair for pair in pairs if pair[0] not in taken)])[:_FILLERS]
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


@stage("mix_copies", version=1, cost="small")
def count_copies(
    out: Path, shards: Sequence[ValuedShard], counts: Sequence[Entry], cuts: Sequence[Entry]
) -> Facts:
    """For each shard, how often the phases so far have taken each record."""
    fillers = np.concatenate([mapped(cut, "fillers.bin", _FILLER)["priority"] for cut in cuts])
    starts = np.array([2**64 * part // len(cuts) for part in range(len(cuts))], np.uint64)
    totals = []
    for valued in shards:
        shard, keys = valued.shard, valued.shard.table.keys()
        training = np.flatnonzero(shard.is_in(TRAIN, keys))
        ranks = priorities(keys, occurrences(shard.index, len(keys), counts))[training]
        values, found = valued.record_values()[training], np.empty(len(training), _CUT)
        parts = np.searchsorted(starts, values, "right") - 1
        for part in np.unique(parts).tolist():
            listed, mine = mapped(cuts[part], "values.bin", np.dtype(np.uint64)), parts == part
            at = np.searchsorted(listed, values[mine])
            found[mine] = mapped(cuts[part], "cuts.bin", _CUT)[at]
        copies = np.zeros(len(keys), np.int64)
        copies[training] = found["epochs"] + ((ranks < found["below"]) | np.isin(ranks, fillers))
        copies.tofile(out / copies_name(shard))
        totals.append((int(copies.sum()), int((copies[training] == 0).sum())))
    return {"copies_and_unused": totals}


def copies_name(shard: EncodedShard) -> str:
    return f"{shard.index}.copies"


@dataclass(frozen=True)
class UnsampledRows:
    """A shard with training records that no phase takes."""

    view: View
    shard: EncodedShard
    copies: FileRef

    def indexes(self) -> Array:
        keys, copies = self.shard.table.keys(), np.fromfile(self.copies.path, np.int64)
        return np.asarray(keys["row"][self.shard.is_in(TRAIN, keys) & (copies == 0)])
