"""How many training tokens each value has, from sorted runs that are merged by hash range."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenkiln.mixture.values import ValuedShard
from tokenkiln.records.external_sort import mapped, occurrences, rows_between
from tokenkiln.records.hashing import TRAIN, priorities
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

SHOWN = 20
"""How many of the largest values the summary names."""
_SIZE = np.dtype(
    [("value", "<u8"), ("start", "<i8"), ("records", "<i8"), ("tokens", "<i8"), ("shard", "<i8")]
)
"""A value's slice of a run, and a shard that has it."""


@stage("weigh", version=2, cost="small")
def weigh(out: Path, shards: Sequence[ValuedShard], counts: Sequence[Entry]) -> Facts:
    """A run: some shards' training records, by value and then by priority."""
    found = []
    for valued in shards:
        shard, keys = valued.shard, valued.shard.table.keys()
        ranks = priorities(keys, occurrences(shard.index, len(keys), counts))
        index, is_training = np.full(len(keys), shard.index), shard.is_in(TRAIN, keys)
        columns = (valued.record_values(), ranks, shard.table.token_counts(), index)
        found.append([column[is_training] for column in columns])
    values, ranks, lengths, indexes = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((ranks, values))
    offsets = offsets_from(lengths[order])
    distinct, starts, records = np.unique(values[order], return_index=True, return_counts=True)
    sizes = np.empty(len(distinct), _SIZE)
    sizes["value"], sizes["start"], sizes["records"] = distinct, starts, records
    sizes["tokens"] = offsets[starts + records] - offsets[starts]
    sizes["shard"] = indexes[order[starts]]
    sizes.tofile(out / "sizes.bin")
    ranks[order].tofile(out / "priorities.bin")
    offsets.tofile(out / "offsets.bin")
    return {"records": len(order), "tokens": int(offsets[-1])}


@dataclass(frozen=True)
class ValueRange:
    """The values whose hashes lie in one of several equal ranges."""

    runs: Sequence[Entry]
    part: int
    parts: int

    def load(self) -> "Sizes":
        first, end = (2**64 * number // self.parts for number in (self.part, self.part + 1))
        listed = (mapped(run, "sizes.bin", _SIZE) for run in self.runs)
        return Sizes(self.runs, [of[rows_between(of["value"], first, end)].copy() for of in listed])


class Sizes:
    """`values` ascend, and `records`, `tokens` and `shards` go with them."""

    def __init__(self, runs: Sequence[Entry], slices: Sequence[Array]) -> None:
        self._runs, self._slices = runs, slices
        joined = np.concatenate(slices)
        self.values, first, at = np.unique(joined["value"], return_index=True, return_inverse=True)
        self.shards = joined["shard"][first]
        self.records, self.tokens = np.zeros((2, len(first)), np.int64)
        np.add.at(self.records, at, joined["records"])
        np.add.at(self.tokens, at, joined["tokens"])

    def is_among(self, values: Sequence[int]) -> Array:
        return np.isin(self.values, np.array(values, np.uint64))

    def of_value(self, value: int) -> Iterator[tuple[Array, Array]]:
        """From each run, its records' priorities and offsets. They are mapped, not read."""
        for run, sizes in zip(self._runs, self._slices, strict=True):
            for size in sizes[rows_between(sizes["value"], value, value + 1)]:
                (ranks, offsets), stop = _records(run), size["start"] + size["records"]
                yield ranks[size["start"] : stop], offsets[size["start"] : stop + 1]

    def merged(self, values: Array) -> tuple[Array, Array]:
        """The priorities and offsets of these values' records, by value and then by priority."""
        found = []
        for run, sizes in zip(self._runs, self._slices, strict=True):
            chosen, (ranks, offsets) = sizes[np.isin(sizes["value"], values)], _records(run)
            counts = chosen["records"]
            at = np.repeat(chosen["start"] - np.cumsum(counts) + counts, counts)
            at += np.arange(len(at))
            lengths = offsets[at + 1] - offsets[at]
            found.append((np.repeat(chosen["value"], counts), ranks[at], lengths))
        owners, ranks, lengths = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((ranks, owners))
        return ranks[order], offsets_from(lengths[order])


def _records(run: Entry) -> tuple[Array, Array]:
    ranks = mapped(run, "priorities.bin", np.dtype(np.uint64))
    return ranks, mapped(run, "offsets.bin", np.dtype(np.int64))


@stage("mix_sizes", version=1, cost="small")
def survey_sizes(out: Path, values: ValueRange, named: Sequence[int], exponent: float) -> Facts:
    """The sum of the sizes to that power, and the sizes of the largest and the named values."""
    sizes = values.load()
    is_shown = sizes.is_among(named)
    is_shown[np.argsort(-sizes.tokens, kind="stable")[:SHOWN]] = True
    columns = (sizes.values, sizes.tokens, sizes.shards)
    return {
        "powers": math.fsum(sizes.tokens**exponent),
        "sizes": list(zip(*(column[is_shown].tolist() for column in columns), strict=True)),
    }
