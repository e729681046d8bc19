"""An exact global shuffle in bounded memory: an external sort by a hash of each record.

`count` numbers equal records, `sort` orders a few shards into a run, and `shuffle` merges one
range of hashes from every run. The result doesn't depend on how any of them is divided.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenkiln.records.hashing import is_held_out, positions
from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.records.tables import Columns, Table, TableWriter, batch_bounds
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_REPEATS = np.dtype([("shard", "<i8"), ("record", "<i8"), ("occurrence", "<u8")])
_BATCH_VALUES = 2**20


@dataclass(frozen=True)
class EncodedShard:
    """A shard's records, ready to be ordered."""

    index: int
    table: Table
    repeat: int = 1
    data: Table | None = None
    """Further columns for the same rows, and perhaps for rows that `table` dropped."""

    @property
    def size(self) -> int:
        return (self.table.entry.size + (self.data.entry.size if self.data else 0)) * self.repeat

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
    drop_duplicates: bool


@stage("count", version=1)
def count(out: Path, tables: Sequence[Table], part: int, parts: int) -> Facts:
    """Among the digests in one partition, list each record that equals an earlier one."""
    highs, lows, records = [], [], []
    for table in tables:
        keys = table.keys()
        mine = np.flatnonzero(keys["high"] % np.uint64(parts) == part)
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


@stage("sort", version=1)
def sort(
    out: Path, shards: Sequence[EncodedShard], counts: Sequence[Entry], ordering: Ordering
) -> Facts:
    """One sorted run, repeats written out. The test split is never repeated."""
    all_keys = [shard.table.keys() for shard in shards]
    keys = np.concatenate(all_keys)
    occurrence = np.concatenate([_occurrences(shard, counts) for shard in shards])
    held_out = is_held_out(keys, ordering.test_fraction)
    copies = np.repeat([shard.repeat for shard in shards], list(map(len, all_keys)))
    copies[held_out] = 1
    if ordering.drop_duplicates:
        copies[occurrence > 0] = 0
    records = np.repeat(np.arange(len(keys)), copies)
    copy = np.arange(len(records)) - np.repeat(np.cumsum(copies) - copies, copies)
    places = positions(keys[records], occurrence[records], copy, held_out[records], ordering.seed)
    order = np.argsort(places, kind="stable")
    columns = _joined([shard.columns(own) for shard, own in zip(shards, all_keys, strict=True)])
    return _write(out, columns, records[order], places[order])


@stage("shuffle", version=1)
def shuffle(out: Path, runs: Sequence[Table], first: int, last: int) -> Facts:
    """The records whose positions are from `first` to `last`: one slice of every run."""
    slices, found = [], []
    for run in runs:
        places = _mapped(run.entry, "keys.bin", np.dtype(np.uint64))
        start = int(np.searchsorted(places, np.uint64(first), "left"))
        stop = int(np.searchsorted(places, np.uint64(last), "right"))
        found.append(np.array(places[start:stop]))
        slices.append({name: run.column(name, start, stop) for name in run.dtypes})
    return _write(out, _joined(slices), np.argsort(np.concatenate(found), kind="stable"))


def _occurrences(shard: EncodedShard, counts: Sequence[Entry]) -> Array:
    occurrence = np.zeros(len(shard.table), np.uint64)
    for counted in counts:
        repeats = _mapped(counted, "repeats.bin", _REPEATS)
        mine = repeats[slice(*np.searchsorted(repeats["shard"], [shard.index, shard.index + 1]))]
        occurrence[mine["record"]] = mine["occurrence"]
    return occurrence


def _mapped(entry: Entry, name: str, dtype: np.dtype[np.generic]) -> Array:
    file = entry.file(name)
    return np.memmap(file.path, dtype, "r") if file.size else np.empty(0, dtype)


def _joined(parts: list[Columns]) -> Columns:
    """Empties the parts, so that only one column is ever held twice."""
    return {name: Ragged.join([part.pop(name) for part in parts]) for name in list(parts[0])}


def _write(out: Path, columns: Columns, order: Array, keys: Array | None = None) -> Facts:
    writer = TableWriter(out, {name: column.values.dtype for name, column in columns.items()})
    lengths = np.asarray(sum(column.lengths for column in columns.values()))[order]
    for start, stop in batch_bounds(lengths, _BATCH_VALUES):
        batch = {name: column.take(order[start:stop]) for name, column in columns.items()}
        writer.append(batch, None if keys is None else keys[start:stop])
    return writer.close()
