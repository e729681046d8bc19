"""Exact duplicates, of rows: digests of each shard, then a range of them at a time."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenkiln.records.external_sort import mapped
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import dump_json
from tokenkiln.records.tables import KEYS, record_keys
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.dedup.pairs import (
    PAIRS,
    PAIRS_FILE,
    ROW_BITS,
    Comparing,
    Preference,
    part_count,
)
from tokenkiln.steps.ranks import plain_text
from tokenkiln.steps.step import OfColumns, Operation, Run, Surveyed
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

DIGESTS = "digests.bin"


@dataclass(frozen=True)
class Digests(OfColumns):
    """A row that has no value in any of the `columns` is no copy."""

    name = "digest"
    is_quick = True

    def apply(self, batch: "Batch") -> None:
        if self.columns:
            batch.require(self.columns)
            cells = zip(*map(batch.values, self.columns), strict=True)
            found = {
                at: plain
                for at, row in enumerate(cells)
                if any(plain := list(map(plain_text, row)))
            }
            keys = record_keys(
                batch.indexes[list(found)].tolist(), list(map(dump_json, found.values()))
            )
        elif isinstance(batch.reader, DocumentReader) and not batch.reader.is_either:
            keys = keys_of(batch.text_array())
            keys["row"] = batch.indexes
        else:
            contents = list(map(batch.reader.content, batch.records))
            keys = record_keys(batch.indexes.tolist(), contents)
        store_digests(batch, keys)


@dataclass(frozen=True)
class ExactCopies(Comparing):
    @property
    def survey(self) -> Operation:
        return Digests(self.by)

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        shards = Surveyed.all_of([*self.against, *surveyed])
        matches = find_matches(run, shards, self.preference(run))
        words = f"It equals {self.kept_row}" + (f" in {', '.join(self.by)}." if self.by else ".")
        return self.drops(surveyed, matches, "duplicate", words)


def keys_of(texts: "pa.Array") -> Array:
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1].tolist()
    held: Any = memoryview(data or b"")
    return record_keys(range(len(texts)), [held[start:end] for start, end in pairwise(bounds)])


def store_digests(batch: "Batch", keys: Array) -> None:
    """Sorted, so that a range of them is one slice of the file."""
    keys[np.argsort(keys["high"], kind="stable")].tofile(batch.folder / DIGESTS)


def find_matches(
    run: Run, shards: Sequence[Surveyed], preference: Preference | None = None
) -> list[Entry]:
    parts = part_count(sum(shard.entry.file(DIGESTS).size for shard in shards) // KEYS.itemsize)
    return run.build_all(
        find_copies(shards, at, parts, preference).about(f"part {at}") for at in range(parts)
    )


@stage("find_copies", version=1)
def find_copies(
    out: Path, shards: Sequence[Surveyed], part: int, parts: int, preference: Preference | None
) -> Facts:
    """Among the digests in one range, pair each row that is left with the first that equals it."""
    found = [np.empty(0, KEYS)]
    for number, shard in enumerate(shards):
        keys = mapped(shard.entry, DIGESTS, KEYS)
        first, end = (
            bisect_left(keys["high"], 2**64 * at // parts, key=int) for at in (part, part + 1)
        )
        mine = keys[first:end][~np.isin(keys["row"][first:end], dropped_indexes(shard.verdicts))]
        mine["row"] |= number << ROW_BITS
        found.append(mine)
    keys = np.concatenate(found)
    places = preference.places(keys["row"]) if preference else keys["row"]
    keys = keys[np.lexsort((places, keys["low"], keys["high"]))]
    is_copy = np.zeros(len(keys), bool)
    is_copy[1:] = (keys["high"][1:] == keys["high"][:-1]) & (keys["low"][1:] == keys["low"][:-1])
    firsts = np.maximum.accumulate(np.arange(len(keys)) * ~is_copy)
    pairs = np.empty(int(is_copy.sum()), PAIRS)
    pairs["later"], pairs["earlier"] = keys["row"][is_copy], keys["row"][firsts[is_copy]]
    pairs[np.argsort(pairs["later"])].tofile(out / PAIRS_FILE)
    return {"sizes": [len(pairs)]}
