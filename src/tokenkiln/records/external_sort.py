"""An exact global shuffle in bounded memory: an external sort by a hash of each record.

`count` numbers equal records, `sort` orders a few shards into a run, and `shuffle` merges one
range of hashes from every run. The result doesn't depend on how any of them is divided.
"""

import mmap
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tokenkiln.base.memory import release_idle_models
from tokenkiln.records.hashing import TRAIN, Fractions, positions
from tokenkiln.records.ledger import dropped_indexes
from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.records.tables import Columns, Table, TableWriter, batch_bounds, read_array
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_REPEATS = np.dtype([("shard", "<i8"), ("record", "<i8"), ("occurrence", "<u8")])
_BATCH_VALUES = 2**20
_LARGE_BYTES = 40 * 2**20
"""Only a large corpus has such parts, and there loading a tokenizer again costs next to nothing."""
_FENCE_EVERY = 256
"""A run lists every so many of its positions apart, so that a part reads only its own."""


@dataclass(frozen=True)
class Draw:
    """What one phase of a mix takes of a shard. Each file has a number of copies for a record."""

    before: FileRef | None
    """Those in the earlier phases."""
    after: FileRef
    """Those in the earlier phases and this one."""
    mean: int
    """Of this phase's copies, rounded up."""


@dataclass(frozen=True)
class EncodedShard:
    """A shard's records, ready to be ordered."""

    index: int
    table: Table
    repeat: int = 1
    data: Table | None = None
    """Further columns for the same rows, and perhaps for rows that `table` dropped."""
    verdicts: tuple[FileRef, ...] = ()
    """The view's, which may drop some of the records."""
    fractions: Fractions = field(default_factory=Fractions)
    draw: Draw | None = None
    """In a mix, it takes the place of `repeat`."""
    stride: tuple[int, int] = (0, 1)
    """Of each record's copies: the first that is here, and the step. Other runs have the rest."""

    @property
    def copies(self) -> int:
        """How many a record has here, on average."""
        return max(1, -(-(self.draw.mean if self.draw else self.repeat) // self.stride[1]))

    @property
    def copy_bytes(self) -> int:
        return self.table.entry.size + (self.data.entry.size if self.data else 0)

    @property
    def size(self) -> int:
        return self.copy_bytes * self.copies

    def divided(self, step: int) -> Iterator["EncodedShard"]:
        """So many copies at a time, so that a sort's memory doesn't grow with the epochs."""
        parts = -(-self.copies // step)
        return (replace(self, stride=(first, parts)) for first in range(parts))

    def is_kept(self, keys: Array) -> Array:
        return ~np.isin(keys["row"], dropped_indexes(self.verdicts))

    def is_in(self, split: str, keys: Array) -> Array:
        return np.asarray(self.is_kept(keys) & self.fractions.is_in(split, keys["group"]))

    def copies_in(self, split: str, keys: Array) -> tuple[Array, Array]:
        """For each record, the number of its first copy and how many there are here.

        A held-out split is never repeated or sampled.
        """
        first: Array = np.zeros(len(keys), np.int64)
        end = first + (self.repeat if split == TRAIN else 1)
        if split == TRAIN and self.draw:
            first = np.fromfile(self.draw.before.path, np.int64) if self.draw.before else first
            end = np.fromfile(self.draw.after.path, np.int64)
        first += self.stride[0]
        return first, -((first - end) // self.stride[1]) * self.is_in(split, keys)

    def columns(self, keys: Array) -> Columns:
        columns = {name: self.table.column(name) for name in self.table.dtypes}
        if self.data is not None:
            rows = np.searchsorted(self.data.keys()["row"], keys["row"])
            columns |= {name: self.data.column(name).take(rows) for name in self.data.dtypes}
        return columns


@dataclass(frozen=True)
class Ordering:
    seed: int
    splits: tuple[str, ...]
    """One or two, sorted together. The second has the upper half of the positions."""


@stage("count", version=1)
def count(out: Path, shards: Sequence[EncodedShard], part: int, parts: int) -> Facts:
    """Among the digests in one partition, list each kept record that equals an earlier one."""
    highs, lows, records = [], [], []
    for shard in shards:
        keys = shard.table.keys()
        mine = np.flatnonzero((keys["high"] % np.uint64(parts) == part) & shard.is_kept(keys))
        highs.append(keys["high"][mine])
        lows.append(keys["low"][mine])
        records.append(mine)
    high, low = np.concatenate(highs), np.concatenate(lows)
    order = np.lexsort((low, high))  # stable, so equal records stay in source order
    high, low, place = high[order], low[order], np.arange(len(order))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    occurrence = np.empty_like(place)
    occurrence[order] = place - np.maximum.accumulate(place * is_first)
    later = np.flatnonzero(occurrence)
    repeats = np.empty(len(later), _REPEATS)
    repeats["shard"] = np.searchsorted(np.cumsum(list(map(len, records))), later, "right")
    repeats["record"], repeats["occurrence"] = np.concatenate(records)[later], occurrence[later]
    (out / "repeats.bin").write_bytes(repeats.tobytes())
    return {"duplicates": len(repeats)}


@stage("sort", version=2)
def sort(
    out: Path, shards: Sequence[EncodedShard], counts: Sequence[Entry], ordering: Ordering
) -> Facts:
    """One sorted run, repeats written out."""
    records, places = sorted_records(shards, counts, ordering)
    columns = _joined([shard.columns(shard.table.keys()) for shard in shards])
    facts = _write(out, columns, records)
    write_positions(out, places)
    return facts


def sorted_records(
    shards: Sequence[EncodedShard], counts: Sequence[Entry], ordering: Ordering
) -> tuple[Array, Array]:
    """A run's records, by their numbers among the shards', and their ascending positions."""
    all_keys = [shard.table.keys() for shard in shards]
    keys = np.concatenate(all_keys)
    sizes = list(map(len, all_keys))
    occurrence = np.concatenate([occurrences(s.index, len(s.table), counts) for s in shards])
    steps = np.repeat([shard.stride[1] for shard in shards], sizes)
    of_splits, placed = [], []
    for half, split in enumerate(ordering.splits):
        pairs = [shard.copies_in(split, of) for shard, of in zip(shards, all_keys, strict=True)]
        first, copies = map(np.concatenate, zip(*pairs, strict=True))
        of_splits.append(records := np.repeat(np.arange(len(keys)), copies))
        nth = np.arange(len(records)) - np.repeat(np.cumsum(copies) - copies, copies)
        copy = first[records] + nth * steps[records]
        placed.append(positions(keys[records], occurrence[records], copy, half, ordering.seed))
    records, places = np.concatenate(of_splits), np.concatenate(placed)
    order = np.argsort(places, kind="stable")
    return records[order], places[order]


def write_positions(out: Path, places: Array) -> None:
    places.tofile(out / "keys.bin")
    places[::_FENCE_EVERY].tofile(out / "fences.bin")


@stage("shuffle", version=1)
def shuffle(out: Path, runs: Sequence[Table], first: int, last: int) -> Facts:
    """The records whose positions are from `first` to `last`: one slice of every run."""
    slices, found = [], []
    for run in runs:
        start, places = _positions_between(run.entry, first, last)
        found.append(places)
        slices.append({name: run.column(name, start, start + len(places)) for name in run.dtypes})
    return _write(out, _joined(slices), np.argsort(np.concatenate(found), kind="stable"))


def ranked_slices(
    runs: Sequence[Entry], start: int, stop: int
) -> tuple[list[tuple[int, int]], Array]:
    """The records from one rank to another: a slice of every run, and the slices' merged order."""
    if start == stop:
        return [(0, 0)] * len(runs), np.empty(0, np.int64)
    fences = np.sort(np.concatenate(list(map(_fences, runs))))
    # Before the nth fence lie at most n fences' records, and at least those of n - len(runs).
    low, high = start // _FENCE_EVERY, stop // _FENCE_EVERY + len(runs) + 1
    first = int(fences[min(low, len(fences) - 1)])
    last = int(fences[high]) if high < len(fences) else 2**64 - 1
    starts, found = zip(*(_positions_between(run, first, last) for run in runs), strict=True)
    order = np.argsort(np.concatenate(found), kind="stable")
    run_of = np.repeat(np.arange(len(runs)), list(map(len, found)))[order]
    low, high = start - sum(starts), stop - sum(starts)
    firsts, ends = (starts + np.bincount(run_of[:at], minlength=len(runs)) for at in (low, high))
    merged = np.empty(stop - start, np.int64)
    merged[np.argsort(order[low:high])] = np.arange(stop - start)
    return list(zip(firsts.tolist(), ends.tolist(), strict=True)), merged


def _fences(run: Entry) -> Array:
    return np.fromfile(run.path / "fences.bin", np.uint64)


def _positions_between(run: Entry, first: int, last: int) -> tuple[int, Array]:
    """Where they begin in the run, and the positions."""
    low, high = _between(_fences(run), first, last)
    low, high = max(low - 1, 0) * _FENCE_EVERY, min(high * _FENCE_EVERY, run.facts["records"])
    places = read_array(run.path / "keys.bin", np.uint64, low, max(low, high))
    start, stop = _between(places, first, last)
    return low + start, places[start:stop]


def _between(ordered: Array, first: int, last: int) -> tuple[int, int]:
    start = np.searchsorted(ordered, np.uint64(first), "left")
    return int(start), int(np.searchsorted(ordered, np.uint64(last), "right"))


def occurrences(shard: int, records: int, counts: Sequence[Entry]) -> Array:
    """How many earlier records equal each of a shard's."""
    occurrence = np.zeros(records, np.uint64)
    for counted in counts:
        repeats = mapped(counted, "repeats.bin", _REPEATS)
        mine = repeats[rows_between(repeats["shard"], shard, shard + 1)]
        occurrence[mine["record"]] = mine["occurrence"]
    return occurrence


def rows_between(ordered: Array, first: int, end: int) -> slice:
    """By bisect, because numpy would copy a whole field of a mapped file to search it."""
    return slice(bisect_left(ordered, first), bisect_left(ordered, end))


def mapped(entry: Entry, name: str, dtype: np.dtype[np.generic]) -> Array:
    """np.memmap would resolve the path first, which costs more than the few rows that are read."""
    if not (file := entry.file(name)).size:
        return np.empty(0, dtype)
    with open(file.path, "rb", buffering=0) as opened:
        return np.frombuffer(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ), dtype)


def _joined(parts: list[Columns]) -> Columns:
    """Empties the parts, so that only one column is ever held twice."""
    if sum(column.values.nbytes for part in parts for column in part.values()) > _LARGE_BYTES:
        release_idle_models()
    return {name: Ragged.join([part.pop(name) for part in parts]) for name in list(parts[0])}


def _write(out: Path, columns: Columns, order: Array) -> Facts:
    writer = TableWriter(out, {name: column.values.dtype for name, column in columns.items()})
    lengths = np.asarray(sum(column.lengths for column in columns.values()))[order]
    for start, stop in batch_bounds(lengths, _BATCH_VALUES):
        batch = {name: column.take(order[start:stop]) for name, column in columns.items()}
        writer.append(batch)
    return writer.close()
