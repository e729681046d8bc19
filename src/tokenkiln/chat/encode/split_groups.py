"""Keeping a conversation on the same side of the split as the shorter one that it continues.

A record's side comes from its prompt. One that holds another record's whole prompt, and an answer
to it, takes that record's side instead. No other record moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tokenkiln.records.external_sort import EncodedShard, mapped, rows_between
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import KEYS, Table
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

EARLIER, _MOVES = "earlier.bin", "moves.bin"
_QUESTION = np.dtype([("row", "<i8"), ("group", "<u8")])
_MOVE = np.dtype([("shard", "<i8"), ("place", "<i8"), ("row", "<i8"), ("group", "<u8")])


def write_earlier(out: Path, rows: Sequence[int], groups: Sequence[Sequence[int]]) -> None:
    """For each row, the groups of the prompts that it begins with, the shortest first."""
    if pairs := [
        (row, group) for row, earlier in zip(rows, groups, strict=True) for group in earlier
    ]:
        with (out / EARLIER).open("ab") as file:
            file.write(np.array(pairs, _QUESTION).tobytes())


@stage("regroup", version=1)
def regroup(out: Path, shards: Sequence[EncodedShard], part: int, parts: int) -> Facts:
    """Among the groups in one partition, those that are one record's and begin another."""

    def is_mine(groups: Array) -> Array:
        return np.asarray(groups % np.uint64(parts) == part)

    held = [np.empty(0, np.uint64)]
    for shard in shards:
        keys = shard.table.keys()
        held.append(keys["group"][is_mine(keys["group"]) & shard.is_kept(keys)])
    groups, moved = np.unique(np.concatenate(held)), []
    with (out / _MOVES).open("wb") as file:
        for shard in shards:
            if not len(groups) or EARLIER not in shard.table.entry.checksums:
                continue
            earlier = mapped(shard.table.entry, EARLIER, _QUESTION)
            nearest = groups.take(np.searchsorted(groups, earlier["group"]), mode="clip")
            if len(places := np.flatnonzero(nearest == earlier["group"])):
                moves = np.empty(len(places), _MOVE)
                moves["shard"], moves["place"] = shard.index, places
                moves["row"], moves["group"] = earlier["row"][places], earlier["group"][places]
                file.write(moves.tobytes())
                moved.append(shard.index)
    return {"shards": moved}


@dataclass(frozen=True)
class Regrouped(Table):
    """A table whose keys have the groups that `regroup` found."""

    shard: int
    parts: tuple[Entry, ...]

    def keys(self, dtype: DTypeLike = KEYS) -> Array:
        keys = Table.keys(self, dtype)
        listed = (mapped(part, _MOVES, _MOVE) for part in self.parts)
        of_shard = (
            moves[rows_between(moves["shard"], self.shard, self.shard + 1)] for moves in listed
        )
        moves = np.sort(np.concatenate(list(of_shard)), order="place")
        rows, shortest = np.unique(moves["row"], return_index=True)
        is_moved = np.isin(keys["row"], rows)
        keys["group"][is_moved] = moves["group"][shortest][
            np.searchsorted(rows, keys["row"][is_moved])
        ]
        return keys
