"""Pairs of a row and an earlier one that it copies, found a range of hashes at a time.

Under `prefer`, "earlier" means of a better rank.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.records.account import Account
from tokenkiln.records.external_sort import mapped, rows_between
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.shards import Shard
from tokenkiln.steps.ranks import RANK_WIDTH, ByValue, in_order
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import CorpusOperation, Operation, Run
from tokenkiln.store.files import UNKEYED
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

ROW_BITS = 32
PAIRS = np.dtype([("later", "<i8"), ("earlier", "<i8")])
"""A row is its shard's number in the high bits, and its index there in the low."""
PAIRS_FILE, TWINS_FILE = "pairs.bin", "twins.bin"
_RANKS_FILE = "ranks.bin"
_ROWS_PER_PART = 1_000_000


@dataclass(frozen=True)
class RowRanks(ByValue):
    """Stored by the row's index."""

    name = "rank"

    def apply(self, batch: "Batch") -> None:
        stored = np.zeros((batch.indexes.max(initial=-1) + 1, RANK_WIDTH), np.uint64)
        stored[batch.indexes] = self.ranks(batch)
        stored.tofile(batch.folder / _RANKS_FILE)


@dataclass(frozen=True)
class Preference:
    """The order of `prefer`, for rows that are named as in PAIRS."""

    shards: Sequence[Entry]
    others: int
    """How many shards of other sources are numbered first. Their rows outrank all."""

    def places(self, names: Array) -> Array:
        """Each row's place among these, from 0."""
        return np.argsort(in_order(np.column_stack([self._ranks(names), names.view(np.uint64)])))

    def note_ranks(self, out: Path) -> None:
        """Of each pair's earlier row, so that a row with several is said to copy the best."""
        with (out / PAIRS_FILE).open("rb") as pairs, (out / _RANKS_FILE).open("wb") as ranks:
            while some := pairs.read(_ROWS_PER_PART * PAIRS.itemsize):
                ranks.write(self._ranks(np.frombuffer(some, PAIRS)["earlier"]).tobytes())

    def _ranks(self, names: Array) -> Array:
        ranks = np.zeros((len(names), RANK_WIDTH), np.uint64)
        for number, in_shard in by_shard(names):
            if number >= self.others:
                stored = _ranks_in(self.shards[number - self.others])
                ranks[in_shard] = stored[names[in_shard] % 2**ROW_BITS]
        return ranks


@dataclass(frozen=True, kw_only=True)
class Comparing(CorpusOperation):
    by: tuple[str, ...] | None = None
    against: Sequence[Layer] = ()
    """Its survey of other sources, whose shards are numbered before the corpus's."""
    prefer: str | None = None

    @property
    @abstractmethod
    def survey(self) -> Operation: ...

    @property
    def kept_row(self) -> str:
        """For the report."""
        return f"a row whose `{self.prefer}` is no lower" if self.prefer else "an earlier row"

    def preference(self, run: Run) -> Preference | None:
        if self.prefer is None:
            return None
        layers = run.also_survey(RowRanks(self.prefer, lowest=False))
        return Preference([layer.entry for layer in layers], len(self.against))

    def drops(
        self, surveyed: Sequence[Layer], matches: Sequence[Entry], reason: str, words: str
    ) -> list[Operation]:
        """For each shard, the operation that drops its matched rows."""
        against = [layer.before.shard for layer in self.against]
        return [
            DropMatched(reason, number, matches, words, len(against), against)
            for number in range(len(surveyed))
        ]


def part_count(rows: int) -> int:
    """Past 32 parts they grow in size as well as in number, since each opens every shard."""
    parts = rows / _ROWS_PER_PART
    return max(1, math.ceil(min(parts, math.sqrt(32 * parts))))


@dataclass(frozen=True)
class DropMatched(Operation):
    """Each of `matches` holds runs of PAIRS, of the `sizes` in its facts, sorted by `later`."""

    name = "dedup"
    version = 2
    reads_text = False
    reason: str
    shard: int
    matches: Sequence[Entry]
    words: str
    others: int
    """How many shards of other sources are numbered first. In TWINS_FILE, theirs are negative."""
    against: Sequence[Shard] = field(metadata=UNKEYED)

    def apply(self, batch: "Batch") -> None:
        pairs = pairs_of(self.others + self.shard, self.matches)
        more = " The rows of `against` come first." if self.others else ""
        explain(batch, Rule(self.reason, self.words + more))
        batch.drop(self.reason, np.isin(batch.indexes, pairs["later"] % 2**ROW_BITS))
        (pairs.view(np.int64) - (self.others << ROW_BITS)).tofile(batch.folder / TWINS_FILE)

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        account.references[layers[0].step] = list(self.against)


def pairs_of(shard: int, matches: Sequence[Entry]) -> Array:
    """For each of a shard's rows that has any, the first that it copies."""
    first, end, found, ranks = shard << ROW_BITS, (shard + 1) << ROW_BITS, [], []
    for entry in matches:
        stored = mapped(entry, PAIRS_FILE, PAIRS)
        for start, stop in pairwise(offsets_from(entry.facts["sizes"]).tolist()):
            mine = rows_between(stored["later"][start:stop], first, end)
            found.append(np.array(stored[start:stop][mine]))
            if _RANKS_FILE in entry.checksums:
                ranks.append(np.array(_ranks_in(entry)[start:stop][mine]))
    pairs = np.concatenate(found)
    by_rank = np.concatenate(ranks).T[::-1] if ranks else ()
    pairs = pairs[np.lexsort((pairs["earlier"], *by_rank, pairs["later"]))]
    return np.asarray(pairs[np.unique(pairs["later"], return_index=True)[1]])


def by_shard(names: Array) -> Iterator[tuple[int, Array]]:
    """Each shard's number, and the positions of the names that are its."""
    order = np.argsort(names)
    numbers, firsts = np.unique(names[order] >> ROW_BITS, return_index=True)
    return zip(numbers.tolist(), np.split(order, firsts)[1:], strict=True)


def _ranks_in(entry: Entry) -> Array:
    return mapped(entry, _RANKS_FILE, np.dtype(np.uint64)).reshape(-1, RANK_WIDTH)
