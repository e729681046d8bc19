"""Passages that stand earlier in the corpus.

Each shard stores the hash of every window of `min_words` words, sorted. A task takes one range of
them from all shards, and tells each shard which an earlier one has. The shard then finds those
windows again, and cuts them out. No suffix array is needed, and no position is stored.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.records.external_sort import mapped
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import FORMAT_COLUMNS
from tokenkiln.steps.dedup.pairs import Comparing, part_count
from tokenkiln.steps.dedup.passages import Repeat, without
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import OfColumns, Operation, Run
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch
    from tokenkiln.steps.dedup.windows import Windows

_HASHES, _TWICE, _STRETCHES = "hashes.bin", "twice.bin", "stretches.bin"
_SEEN, _OFFSETS = "seen.bin", "offsets.bin"
_HASH, _INDEX = np.dtype(np.uint64), np.dtype(np.int64)
_HASHES_PER_ROW = 4  # which take as much memory as a row's digest
_HELD_HASHES = 600_000
_SIEVE_BITS, _BLOCK = 23, 2**17


@dataclass(frozen=True)
class RepeatedPassages(Comparing):
    words: int

    @property
    def survey(self) -> Operation:
        return HashWindows(self.by, self.words)

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        shards = [layer.entry for layer in (*self.against, *surveyed)]
        count = sum(shard.file(_HASHES).size for shard in shards) // _HASH.itemsize
        parts = part_count(count // _HASHES_PER_ROW)
        # Each range opens every shard, so with many shards the ranges are larger.
        held = _HELD_HASHES * min(1 + len(shards) // 300, 16)
        ranges = parts * (count // (parts * held) + 1)
        matches = run.build_all(
            find_windows(shards, part, parts, ranges).about(f"part {part}") for part in range(parts)
        )
        return [
            CutPassages(self.by, self.words, layer.entry, number, len(shards), matches)
            for number, layer in enumerate(surveyed, len(self.against))
        ]


@dataclass(frozen=True)
class _OfProse(OfColumns):
    libraries = ("unicodedata",)
    words: int

    def reads(self, view: View) -> Collection[str]:
        return [*super().reads(view), *FORMAT_COLUMNS]


@dataclass(frozen=True)
class HashWindows(_OfProse):
    name = "hash_windows"

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.steps.dedup.prose import prose_of

        prose = prose_of(batch, self.columns)
        (stretches := prose.stretches()).tofile(batch.folder / _STRETCHES)
        hashes = prose.windows(stretches, self.words).hashes
        hashes.sort()
        hashes = hashes[np.searchsorted(hashes, np.uint64(1)) :]
        is_first = _are_first(hashes)
        hashes[is_first].tofile(batch.folder / _HASHES)
        twice = hashes[~is_first]
        twice[_are_first(twice)].tofile(batch.folder / _TWICE)


@stage("find_windows", version=1)
def find_windows(out: Path, shards: Sequence[Entry], part: int, parts: int, ranges: int) -> Facts:
    """For each of this part's ranges of hashes, and each shard, those that an earlier one has."""
    sizes = []
    with (out / _SEEN).open("wb") as file:
        for number in range(part, ranges, parts):
            slices = [_in_range(shard, number, ranges) for shard in shards]
            offsets, hashes = offsets_from(list(map(len, slices))), np.concatenate(slices)
            del slices
            ordered = np.sort(hashes)
            at = np.flatnonzero(_sifted(hashes, ordered[~_are_first(ordered)]))
            later = at[at > _first_places(hashes, at)]
            file.write(hashes[later].data)
            sizes.append(np.diff(np.searchsorted(later, offsets)))
    offsets_from(np.concatenate(sizes)).tofile(out / _OFFSETS)
    return {}


@dataclass(frozen=True)
class CutPassages(_OfProse):
    name = "dedup"
    hashed: Entry
    shard: int
    shards: int
    matches: Sequence[Entry]

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.steps.dedup.prose import prose_of

        explain(batch, Rule("duplicate", "All of its text stands in earlier rows."))
        seen, twice = self._seen(), mapped(self.hashed, _TWICE, _HASH)
        if not len(seen) + len(twice):
            return
        prose = prose_of(batch, self.columns)
        stretches = mapped(self.hashed, _STRETCHES, _INDEX).reshape(-1, 5)
        windows = prose.windows(stretches, self.words)
        is_repeat = _are_among(windows.hashes, seen)
        at = np.flatnonzero(_sifted(windows.hashes, twice) & ~is_repeat)
        # A window that overlaps its first occurrence is no copy of it, as in a row of zeros.
        is_repeat[at] = at - _first_places(windows.hashes, at) >= self.words
        repeats = defaultdict(list)
        for text, repeat in self._repeats(is_repeat, windows, stretches):
            repeats[text].append(repeat)
        prose.write({number: without(prose.text(number), repeats[number]) for number in repeats})

    def _seen(self) -> Array:
        found = [np.empty(0, _HASH)]
        for entry in self.matches:
            seen, offsets = mapped(entry, _SEEN, _HASH), mapped(entry, _OFFSETS, _INDEX)
            places = range(self.shard, len(offsets) - 1, self.shards)
            found += [seen[offsets[at] : offsets[at + 1]].copy() for at in places]
        (joined := np.concatenate(found)).sort()
        return joined

    def _repeats(
        self, is_repeat: Array, windows: "Windows", stretches: Array
    ) -> Iterator[tuple[int, Repeat]]:
        """The runs of words that the marked windows cover, each with its text's number."""
        edges = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False))
        firsts, lasts = edges[::2], edges[1::2] + self.words - 2
        owners = np.searchsorted(windows.firsts, firsts, "right") - 1
        begins = np.ones(len(firsts), bool)
        begins[1:] = (firsts[1:] > lasts[:-1] + 1) | (np.diff(owners) > 0)
        runs = np.stack([owners[begins], firsts[begins], lasts[np.roll(begins, -1)]], axis=1)
        for owner, first, last in runs.tolist():
            *_, text, start, end = stretches[owner].tolist()
            places = windows.starts.take([first - 1, first, last, last + 1], mode="clip").tolist()
            repeat = Repeat(*(start + place for place in places))
            if first == windows.firsts[owner]:
                repeat = repeat._replace(before=start)
            yield (
                text,
                repeat if last + 1 < windows.firsts[owner + 1] else repeat._replace(after=end),
            )


def _in_range(shard: Entry, number: int, ranges: int) -> Array:
    hashes = mapped(shard, _HASHES, _HASH)
    first, end = (bisect_left(hashes, 2**64 * at // ranges, key=int) for at in (number, number + 1))
    return np.array(hashes[first:end])


def _are_first(ordered: Array) -> Array:
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first


def _sifted(hashes: Array, wanted: Array) -> Array:
    """True for the wanted hashes, and a few others. It is much quicker than a search."""
    size = 2 ** min(_SIEVE_BITS, (64 * len(wanted)).bit_length())
    sieve, passed = np.zeros(size, bool), np.empty(len(hashes), bool)
    for block in _blocks(wanted):
        sieve[wanted[block].view(np.int64) & size - 1] = True
    for block in _blocks(hashes):
        passed[block] = sieve.take(hashes[block].view(np.int64) & size - 1) & (hashes[block] != 0)
    return passed


def _are_among(hashes: Array, ordered: Array) -> Array:
    found = _sifted(hashes, ordered)
    for block in _blocks(hashes):
        at = block.start + np.flatnonzero(found[block])
        at = at[np.argsort(hashes[at])]  # a search for sorted values stays in the processor's cache
        found[at] = ordered.take(np.searchsorted(ordered, hashes[at]), mode="clip") == hashes[at]
    return found


def _blocks(values: Array) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, len(values), _BLOCK))


def _first_places(hashes: Array, at: Array) -> Array:
    """For the hashes at these positions, the first position among them that has the same."""
    order = np.argsort(hashes[at])
    begins, firsts = np.flatnonzero(_are_first(hashes[at[order]])), np.empty_like(at)
    firsts[order] = np.repeat(
        np.minimum.reduceat(at[order], begins), np.diff(begins, append=len(at))
    )
    return firsts
