"""Best-fit packing. Records stay records: it puts those of a pack together, and flags the first."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import Columns, TableWriter
from tokenkiln.store.stages import Facts, stage

PACK_STARTS = "pack-starts"
PACK_ORDER = "order.bin"
"""Each record's number before its window was packed, for the index."""
_WINDOW_TOKENS, _BATCH_TOKENS = 2**23, 2**20


def windows(records: Span) -> list[Span]:
    """The runs of records that are packed together. They depend on the records alone."""
    return records.divide(max(1, min(len(records), records.total("tokens") // _WINDOW_TOKENS)))


def best_fit(lengths: Sequence[int], contents: Sequence[int], capacity: int) -> list[list[int]]:
    """Put each record, the longest first, into the fullest pack that has room and no copy of it."""
    packs: list[list[int]] = []
    free: list[tuple[int, int]] = []
    holders: dict[int, set[int]] = defaultdict(set)
    for record in sorted(range(len(lengths)), key=lambda record: -lengths[record]):
        at = bisect_left(free, (lengths[record], 0))
        while at < len(free) and free[at][1] in holders[contents[record]]:
            at += 1
        room, number = free.pop(at) if at < len(free) else (capacity, len(packs))
        if number == len(packs):
            packs.append([])
        packs[number].append(record)
        holders[contents[record]].add(number)
        if room > lengths[record]:
            insort(free, (room - lengths[record], number))
    return sorted(packs)  # by their first records' shuffled places, so not by length


@stage("pack", version=3)
def pack(out: Path, records: Span, capacity: int) -> Facts:
    columns = _whole(records, list(records.dtypes))
    contents = [xxh3_64_intdigest(ids.tobytes()) for ids in columns["tokens"]]
    packs = best_fit(columns["tokens"].lengths.tolist(), contents, capacity)
    order = np.array([record for members in packs for record in members])
    starts = np.array([at == 0 for members in packs for at in range(len(members))], np.uint8)
    order.astype(np.int64).tofile(out / PACK_ORDER)
    writer = TableWriter(out, records.dtypes | {PACK_STARTS: "uint8"})
    flags = {PACK_STARTS: Ragged(starts, np.arange(len(starts) + 1))}
    writer.append({name: column.take(order) for name, column in columns.items()} | flags)
    return writer.close() | {"packs": len(packs)}


def training_rows(records: Span, *names: str) -> Iterator[tuple[Columns, Array]]:
    """Batches of a whole split, and the records at which each batch's rows start and end.

    A row is a pack, or without packing a record. The batches depend on the records alone.
    """
    if not len(records):
        return
    if PACK_STARTS not in records.dtypes:
        count = min(len(records), sum(map(records.total, names)) // _BATCH_TOKENS + 1)
        for batch in records.divide(count):
            yield _whole(batch, names), np.arange(len(batch) + 1)
        return
    for table, _, _ in records.slices:
        starts = np.flatnonzero(table.column(PACK_STARTS).values)
        yield {name: table.column(name) for name in names}, np.append(starts, len(table))


def _whole(records: Span, names: Sequence[str]) -> Columns:
    return {name: Ragged.join([part[name] for part in records.batches(name)]) for name in names}
