"""Joining every verdict on a record into one fate: kept, or dropped for its first reason."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenkiln.curation.verdicts import read_verdicts
from tokenkiln.records.ordering import occurrences
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import Table
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

SAMPLES = 5


@dataclass(frozen=True)
class JudgedShard:
    index: int
    table: Table
    verdicts: Sequence[Entry]


def token_columns(table: Table) -> list[str]:
    return [name for name in table.dtypes if name.endswith("tokens")]


def token_counts(table: Table) -> Array:
    return np.asarray(sum(np.diff(table.offsets(name)) for name in token_columns(table)))


@stage("select", version=1)
def select(
    out: Path, shards: Sequence[JudgedShard], counts: Sequence[Entry], matches: Sequence[Entry]
) -> Facts:
    """A file for each shard that says which records are kept, with totals and samples.

    Duplicates are dropped where `counts` are given, and near ones where `matches` are. A sample is
    a hash to choose by, a shard and a row, and then the shard and row of what it resembles.
    """
    dropped: Counter[str] = Counter()
    samples: dict[str, list[list[int]]] = {}
    totals = []
    for shard in shards:
        keys, is_kept = shard.table.keys(), np.ones(len(shard.table), bool)
        for reason, rows, twins in _failures(shard, keys["row"], counts, matches):
            records = np.flatnonzero(is_kept & np.isin(keys["row"], rows))
            is_kept[records] = False
            dropped[reason] += len(records)
            for key in keys[records[np.argsort(keys["high"][records], kind="stable")[:SAMPLES]]]:
                twin = [] if twins is None else twins[np.searchsorted(rows, key["row"])].tolist()
                sample = [int(key["high"]), shard.index, int(key["row"]), *twin]
                samples[reason] = sorted([*samples.get(reason, []), sample])[:SAMPLES]
        np.packbits(is_kept).tofile(out / f"{shard.index}.kept")
        totals.append([int(is_kept.sum()), int(token_counts(shard.table)[is_kept].sum())])
    return {"dropped": +dropped, "samples": samples, "totals": totals}


def _failures(
    shard: JudgedShard, rows: Array, counts: Sequence[Entry], matches: Sequence[Entry]
) -> Iterator[tuple[str, Array, Array | None]]:
    for entry in shard.verdicts:
        yield from ((reason, failed, None) for reason, failed in read_verdicts(entry).items())
    if counts:
        yield "duplicate", rows[occurrences(shard.index, len(rows), counts) > 0], None
    if matches:
        from tokenkiln.curation.minhash import near_duplicates

        yield "near_duplicate", *near_duplicates(matches, shard.index)
