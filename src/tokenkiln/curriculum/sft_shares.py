"""Which conversations go to SFT: in each source, those whose hashes are the least.

An edit therefore moves few other rows. A row whose text is in SFT, from any source, stays out of
pretraining.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from tokenkiln.records.ledger import dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.steps.step import Surveyed
from tokenkiln.store.stages import Facts, stage

CENSUS = "census.bin"
ENTRY = np.dtype([("hash", "<u8"), ("row", "<i8")])
_BIN_SHIFT, _BINS = np.uint64(48), 2**16
_HASHES_AT_ONCE = 4_000_000


class Fate(IntEnum):
    NONE = 0
    SFT = 1
    PRETRAINING = 2
    ALSO_IN_SFT = 3


def fates_name(source: int, shard: int) -> str:
    return f"{source}-{shard}.bin"


@stage("allot", version=2, cost="small")
def allot(out: Path, sources: Sequence[Sequence[Surveyed]], quotas: Sequence[int]) -> Facts:
    """For each shard, a file of its rows' fates: unchanged fates then rebuild nothing."""
    shards = []
    for number, (files, quota) in enumerate(zip(sources, quotas, strict=True)):
        for at, (file, fates) in enumerate(zip(files, _fates(files, quota), strict=True)):
            shards.append((file, out / fates_name(number, at)))
            fates.tofile(shards[-1][1])
    parts, repeated = sum(quotas) // _HASHES_AT_ONCE + 1, 0
    for part in range(parts):
        taken = [np.empty(0, np.uint64)]
        for file, path in shards:
            taken.append(_with_fate(file, path, Fate.SFT, part, parts)["hash"])
        in_sft = np.unique(np.concatenate(taken))
        for file, path in shards if len(in_sft) else ():
            left = _with_fate(file, path, Fate.PRETRAINING, part, parts)
            nearest = in_sft.take(np.searchsorted(in_sft, left["hash"]), mode="clip")
            if len(rows := left["row"][nearest == left["hash"]]):
                fates = np.fromfile(path, np.uint8)
                fates[rows] = Fate.ALSO_IN_SFT
                fates.tofile(path)
                repeated += len(rows)
    return {"also_in_sft": repeated}


def _fates(files: Sequence[Surveyed], quota: int) -> Iterator[Array]:
    last, ties = _threshold(files, quota)
    for file in files:
        entries = _entries(file)
        fates = np.zeros(entries["row"].max(initial=-1) + 1, np.uint8)
        fates[entries["row"]] = np.where(entries["hash"] < last, Fate.SFT, Fate.PRETRAINING)
        tied = entries["row"][entries["hash"] == last][:ties]
        fates[tied], ties = Fate.SFT, ties - len(tied)
        yield fates


def _threshold(files: Sequence[Surveyed], quota: int) -> tuple[np.uint64, int]:
    """The greatest hash that goes to SFT, and how many rows with that hash do."""
    if not quota:
        return np.uint64(0), 0

    def hashes() -> Iterator[Array]:
        return (_entries(file)["hash"] for file in files)

    counts = np.zeros(_BINS, np.int64)
    for hashed in hashes():
        counts += np.bincount((hashed >> _BIN_SHIFT).astype(np.int64), minlength=_BINS)
    last_bin = int(np.searchsorted(np.cumsum(counts), quota))
    in_bin = np.sort(
        np.concatenate([hashed[hashed >> _BIN_SHIFT == last_bin] for hashed in hashes()])
    )
    taken = in_bin[: quota - counts[:last_bin].sum()]
    return taken[-1], int((taken == taken[-1]).sum())


def _with_fate(file: Surveyed, fates: Path, fate: Fate, part: int, parts: int) -> Array:
    entries = _entries(file)
    has_fate = np.fromfile(fates, np.uint8)[entries["row"]] == fate
    chosen: Array = entries[has_fate & (entries["hash"] % np.uint64(parts) == part)]
    return chosen


def _entries(shard: Surveyed) -> Array:
    """Of the rows that are left."""
    entries = np.fromfile(shard.entry.file(CENSUS).path, ENTRY)
    return entries[~np.isin(entries["row"], dropped_indexes(shard.verdicts))]
