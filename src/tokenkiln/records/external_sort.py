"""An exact global shuffle in bounded memory: an external sort by a hash of each record.

`count` numbers equal records, `sort` orders a few shards into a run, and `shuffle` merges one
range of hashes from every run. The result doesn't depend on how any of them is divided.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tokenkiln.records.hashing import is_held_out, positions, priorities
from tokenkiln.records.ledger import dropped_indexes
from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.records.tables import Columns, Table, TableWriter, batch_bounds, read_array
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_REPEATS = np.dtype([("shard", "<i8"), ("record", "<i8"), ("occurrence", "<u8")])
_BATCH_VALUES = 2**20
_FENCE_EVERY = 256
"""A run lists every so many of its positions apart, so that a part reads only its own."""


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
    extra_below: int = 0
    """Training records of a lower priority than this appear once more than `repeat`."""
    fillers: tuple[int, ...] = ()
    """So do those of these priorities."""
    first_copy: int = 0
    """The number of its first copy, where other runs write the earlier ones."""

    @property
    def copies(self) -> int:
        """The most that a record has."""
        return max(1, self.repeat + bool(self.extra_below or self.fillers))

    @property
    def copy_bytes(self) -> int:
        return self.table.entry.size + (self.data.entry.size if self.data else 0)

    @property
    def size(self) -> int:
        return self.copy_bytes * self.copies

    def divided(self, step: int) -> Iterator["EncodedShard"]:
        """So many copies at a time, so that a sort's memory doesn't grow with the epochs."""
        plain = replace(self, repeat=1, extra_below=0, fillers=())
        for first in range(0, max(self.repeat, 1), step):
            part = plain if first + step < self.repeat else self
            yield replace(part, repeat=min(step, self.repeat - first), first_copy=first)

    def is_kept(self, keys: Array) -> Array:
        return ~np.isin(keys["row"], dropped_indexes(self.verdicts))

    def is_extra(self, ranks: Array) -> Array:
        """Whether the records of these priorities appear once more than `repeat`."""
        return (ranks < self.extra_below) | np.isin(ranks, np.array(self.fillers, np.uint64))

    def columns(self, keys: Array) -> Columns:
        columns = {name: self.table.column(name) for name in self.table.dtypes}
        if self.data is not None:
            rows = np.searchsorted(self.data.keys()["row"], keys["row"])
            columns |= {name: self.data.column(name).take(rows) for name in self.data.dtypes}
        return columns


@dataclass(frozen=True)
class Ordering:
    seed: int
    test_fraction: float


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
    """A run's records, by their numbers among the shards', and their ascending positions.

    The test split is never repeated.
    """
    all_keys = [shard.table.keys() for shard in shards]
    keys = np.concatenate(all_keys)
    sizes = list(map(len, all_keys))
    occurrence = np.concatenate([occurrences(s.index, len(s.table), counts) for s in shards])
    held_out = is_held_out(keys, ordering.test_fraction)
    copies = np.repeat([shard.repeat for shard in shards], sizes)
    if any(shard.extra_below or shard.fillers for shard in shards):
        ranks = np.split(priorities(keys, occurrence), np.cumsum(sizes)[:-1])
        copies += np.concatenate(list(map(EncodedShard.is_extra, shards, ranks)))
    first_copies = np.repeat([shard.first_copy for shard in shards], sizes)
    copies[held_out] = first_copies[held_out] == 0
    copies *= np.concatenate(list(map(EncodedShard.is_kept, shards, all_keys)))
    records = np.repeat(np.arange(len(keys)), copies)
    copy = np.arange(len(records)) - np.repeat(np.cumsum(copies) - copies - first_copies, copies)
    places = positions(keys[records], occurrence[records], copy, held_out[records], ordering.seed)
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
    file = entry.file(name)
    return np.asarray(np.memmap(file.path, dtype, "r")) if file.size else np.empty(0, dtype)


def _joined(parts: list[Columns]) -> Columns:
    """Empties the parts, so that only one column is ever held twice."""
    return {name: Ragged.join([part.pop(name) for part in parts]) for name in list(parts[0])}


def _write(out: Path, columns: Columns, order: Array) -> Facts:
    writer = TableWriter(out, {name: column.values.dtype for name, column in columns.items()})
    lengths = np.asarray(sum(column.lengths for column in columns.values()))[order]
    for start, stop in batch_bounds(lengths, _BATCH_VALUES):
        batch = {name: column.take(order[start:stop]) for name, column in columns.items()}
        writer.append(batch)
    return writer.close()
