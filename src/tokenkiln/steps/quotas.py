"""Keeping the first rows of each group, in any order, for `top` and `sample`.

Each shard's keys are stored sorted: by group, then by rank, then by place. A task takes one range
of that order from every shard. The ranges are cut at sampled keys, so they are about equal in size
whether one group holds every row, or each row is a group.
"""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.external_sort import mapped, rows_between
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.rows import dump_json
from tokenkiln.steps.dedup.pairs import ROW_BITS, part_count
from tokenkiln.steps.ranks import in_order, plain_text
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import CorpusOperation, Operation, Run
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_KEYS, _CHOSEN = "keys.bin", "chosen.bin"
_SAMPLES_PER_PART = 64
Key = list[int]
"""A group's hash, a rank, and the row's name as in PAIRS. A key's beginning sorts before it."""


class Ranking(Operation):
    """The survey of a quota."""

    per: tuple[str, ...]

    @abstractmethod
    def ranks(self, batch: "Batch") -> Array:
        """A few unsigned numbers for each row. The least come first."""

    def apply(self, batch: "Batch") -> None:
        batch.require(self.per)
        groups = np.zeros(len(batch), np.uint64)
        if self.per:
            cells = zip(*map(batch.values, self.per), strict=True)
            groups[:] = [xxh3_64_intdigest(dump_json(list(map(plain_text, row)))) for row in cells]
        keys = np.column_stack([groups, self.ranks(batch), batch.indexes.astype(np.uint64)])
        keys[in_order(keys)].tofile(batch.folder / _KEYS)
        batch.facts |= {"records": len(keys), "width": keys.shape[1]}


@dataclass(frozen=True)
class Quota:
    """Of each group."""

    rows: int | None
    fraction: float | None

    def of(self, sizes: Array) -> Array:
        """A share is rounded up, so no group vanishes. 7% of 100 is 7, though not in floats."""
        if self.rows is not None:
            return np.minimum(sizes, min(self.rows, 2**62))
        share = Fraction(repr(self.fraction))
        distinct, numbers = np.unique(sizes, return_inverse=True)
        return np.array([-(-size * share // 1) for size in distinct.tolist()], np.int64)[numbers]


@dataclass(frozen=True)
class Filling(CorpusOperation):
    """Fills the quota of each group with its first rows, and drops the others."""

    ranking: Ranking
    quota: Quota
    rule: Rule

    @property
    def survey(self) -> Operation:
        return self.ranking

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        shards = [layer.entry for layer in surveyed]
        if not (rows := sum(shard.facts["records"] for shard in shards)):
            return [KeepChosen(self.rule, number, ()) for number in range(len(shards))]
        count = part_count(rows)
        cuts = run.build(cut_ranges(shards, count)).facts["cuts"] if count > 1 else []
        bounds = [[0], *(list(map(int, key)) for key in cuts), [2**64]]
        parts = run.build_all(
            fill_quotas(shards, self.quota, first, end).about(f"part {number}")
            for number, (first, end) in enumerate(pairwise(bounds))
        )
        if warning := self._shortfall([part.facts for part in parts]):
            run.account.warnings.append(f"{surveyed[0].step}: {warning}")
        return [KeepChosen(self.rule, number, parts) for number in range(len(shards))]

    def _shortfall(self, parts: Sequence[Facts]) -> str | None:
        """It names no value, since a warning is published."""
        groups, short, kept = (sum(part[n] for part in parts) for n in ("groups", "short", "kept"))
        if not short or not (wanted := self.quota.rows):
            return None
        if not self.ranking.per:
            return f"{wanted:,} rows were asked for, and there are only {kept:,}. All are kept."
        smallest = min(part["smallest"] for part in parts if part["groups"])
        return (
            f"{short:,} of the {groups:,} values of {', '.join(map(repr, self.ranking.per))} have "
            f"fewer than {wanted:,} rows, and the smallest has {smallest:,}. So {kept:,} rows are "
            f"kept, and not {groups * wanted:,}."
        )


@dataclass(frozen=True)
class KeepChosen(Operation):
    name = "choose"
    reads_text = False
    rule: Rule
    shard: int
    parts: Sequence[Entry]

    def apply(self, batch: "Batch") -> None:
        first, found = self.shard << ROW_BITS, [np.empty(0, np.int64)]
        for part in self.parts:
            names = mapped(part, _CHOSEN, np.dtype(np.int64))
            found.append(names[rows_between(names, first, first + 2**ROW_BITS)] - first)
        explain(batch, self.rule)
        batch.drop(self.rule.reason, ~np.isin(batch.indexes, np.concatenate(found)))


@stage("cut_ranges", version=1, cost="small")
def cut_ranges(out: Path, shards: Sequence[Entry], parts: int) -> Facts:
    """Keys that divide the order about evenly. Which they are changes no verdict."""
    starts = offsets_from([shard.facts["records"] for shard in shards])
    drawn = np.sort(np.random.RandomState(0).randint(starts[-1], size=_SAMPLES_PER_PART * parts))
    sample: list[Key] = []
    for number, positions in enumerate(np.split(drawn, np.searchsorted(drawn, starts[1:-1]))):
        if len(positions):
            sample += map(partial(_key, number), _keys(shards[number])[positions - starts[number]])
    cuts = sorted(sample)[_SAMPLES_PER_PART::_SAMPLES_PER_PART]
    return {"cuts": [list(map(str, key)) for key in cuts]}


@stage("fill_quotas", version=1)
def fill_quotas(out: Path, shards: Sequence[Entry], quota: Quota, first: Key, end: Key) -> Facts:
    """The chosen rows in one range of keys. Its facts are of the groups that begin there."""
    found, before, after = [], 0, 0
    for number, shard in enumerate(shards):
        keys = _keys(shard)
        head, start, stop, tail = (
            bisect_left(keys, bound, key=partial(_key, number))
            for bound in (first[:1], first, end, [end[0] + 1])
        )
        before, after = before + start - head, after + tail - stop
        found.append(mine := np.array(keys[start:stop]))
        mine[:, -1] |= np.uint64(number << ROW_BITS)
    keys = np.concatenate(found)
    keys = keys[in_order(keys)]
    groups, starts, counts = np.unique(keys[:, 0], return_index=True, return_counts=True)
    # Only the groups of the two bounds have rows in other ranges.
    earlier = before * (groups == first[0])
    sizes = earlier + counts + after * (groups == end[0])
    room = quota.of(sizes) - earlier
    is_chosen = np.arange(len(keys)) < np.repeat(starts + room, counts)
    np.sort(keys[is_chosen, -1]).tofile(out / _CHOSEN)
    begun = sizes[earlier == 0]
    return {
        "kept": int(is_chosen.sum()),
        "groups": len(begun),
        "short": int((begun < (quota.rows or 0)).sum()),
        "smallest": int(begun.min()) if len(begun) else 0,
    }


def _keys(shard: Entry) -> Array:
    return mapped(shard, _KEYS, np.dtype(np.uint64)).reshape(-1, shard.facts["width"])


def _key(shard: int, stored: Array) -> Key:
    *numbers, row = stored.tolist()
    return [*numbers, shard << ROW_BITS | row]
