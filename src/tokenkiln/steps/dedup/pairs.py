"""Pairs of a row and an earlier one that it copies, found a range of hashes at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.records.external_sort import mapped, rows_between
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import CorpusOperation, Operation
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

ROW_BITS = 32
PAIRS = np.dtype([("later", "<i8"), ("earlier", "<i8")])
"""A row is its shard's number in the high bits, and its index there in the low."""
PAIRS_FILE, TWINS_FILE = "pairs.bin", "twins.bin"
_ROWS_PER_PART = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Comparing(CorpusOperation):
    by: tuple[str, ...] | None = None
    against: Sequence[Layer] = ()
    """Its survey of other sources, whose shards are numbered before the corpus's."""


def part_count(rows: int) -> int:
    """Past 32 parts they grow in size as well as in number, since each opens every shard."""
    parts = rows / _ROWS_PER_PART
    return max(1, math.ceil(min(parts, math.sqrt(32 * parts))))


@dataclass(frozen=True)
class DropMatched(Operation):
    """Each of `matches` holds runs of PAIRS, of the `sizes` in its facts, sorted by `later`."""

    name = "dedup"
    reads_text = False
    reason: str
    shard: int
    matches: Sequence[Entry]
    words: str = "It copies an earlier row."
    others: int = 0
    """How many shards of other sources are numbered first. TWINS_FILE leaves those out."""

    def apply(self, batch: "Batch") -> None:
        pairs = pairs_of(self.others + self.shard, self.matches)
        more = " The rows of `against` count as earlier." if self.others else ""
        explain(batch, Rule(self.reason, self.words + more))
        batch.drop(self.reason, np.isin(batch.indexes, pairs["later"] % 2**ROW_BITS))
        in_corpus = pairs[pairs["earlier"] >= self.others << ROW_BITS]
        (in_corpus.view(np.int64) - (self.others << ROW_BITS)).tofile(batch.folder / TWINS_FILE)


def pairs_of(shard: int, matches: Sequence[Entry]) -> Array:
    """For each of a shard's rows that has any, the first that it copies."""
    first, end, found = shard << ROW_BITS, (shard + 1) << ROW_BITS, []
    for entry in matches:
        for run in np.split(mapped(entry, PAIRS_FILE, PAIRS), np.cumsum(entry.facts["sizes"])):
            found.append(np.array(run[rows_between(run["later"], first, end)]))
    pairs = np.concatenate(found)
    pairs = pairs[np.lexsort((pairs["earlier"], pairs["later"]))]
    return np.asarray(pairs[np.unique(pairs["later"], return_index=True)[1]])
