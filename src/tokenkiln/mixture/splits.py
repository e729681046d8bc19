"""The splits of rows that aren't encoded, and the groups that sources put in different splits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.external_sort import mapped
from tokenkiln.records.hashing import ROW_GROUPS, SPLITS, Fractions
from tokenkiln.records.ledger import Ledger, dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, Dropped, Row, as_json, dump_json, without_nulls
from tokenkiln.records.tables import Table
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader, RowReader
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

GROUPS = "groups.bin"
HELD_OUT_ELSEWHERE = "held_out_elsewhere"


def others_name(split: str) -> str:
    """Of the verdicts that leave only this split's rows."""
    return f"not-{split}.rows"


@stage("split", version=2, cost="small")
def split_view(
    out: Path, view: View, reader: RowReader | None, split_by: str | None, fractions: Fractions
) -> Facts:
    """A row has the group that a token flow would give it, and so the same split."""
    from tokenkiln.records.rows_in_memory import Rows

    ledger, rows, known = Ledger(out), Rows(view), dict[int, int]()
    unmeasured = replace(view, overlays=tuple(o for o in view.overlays if not o.is_measure))
    contents = Rows(unmeasured, rows.indexes).dicts()
    for index, row, group in zip(
        rows.indexes.tolist(), contents, rows.groups(split_by), strict=True
    ):
        if split_by and group is None:
            ledger.reject(index, f"no value in '{split_by}', which `split_by` names")
        else:
            known[index] = _own_group(row, reader) if group is None else group
    keys = np.array(list(known.items()), ROW_GROUPS)
    keys.tofile(out / GROUPS)
    sizes = {}
    for split in SPLITS:
        is_in = fractions.is_in(split, keys["group"])
        keys["row"][~is_in].tofile(out / others_name(split))
        sizes[split] = int(is_in.sum())
    return ledger.close() | {"splits": sizes}


def _own_group(row: Row, reader: RowReader | None) -> int:
    if reader:
        with suppress(BadRow, Dropped):
            return reader.group(reader.record(row))
    if isinstance(reader, DocumentReader):  # its other columns may yet be renamed
        return reader.group({"text": ""})
    return xxh3_64_intdigest(dump_json(sorted(without_nulls(row).items()), as_json))


@dataclass(frozen=True)
class TableGroups:
    table: Table
    verdicts: tuple[FileRef, ...]
    fractions: Fractions

    def __len__(self) -> int:
        return len(self.table)

    def keys(self) -> Array:
        keys = self.table.keys()
        return np.asarray(keys[~np.isin(keys["row"], dropped_indexes(self.verdicts))])


@dataclass(frozen=True)
class RowGroups:
    file: FileRef
    fractions: Fractions

    def __len__(self) -> int:
        return self.file.size // ROW_GROUPS.itemsize

    def keys(self) -> Array:
        return np.fromfile(self.file.path, ROW_GROUPS)


@stage("shared_groups", version=2, cost="small")
def shared_groups(
    out: Path, shards: Sequence[TableGroups | RowGroups], part: int, parts: int
) -> Facts:
    """Among the groups in one partition, those that each split must leave to a later one."""
    found: dict[str, list[Array]] = {split: [] for split in SPLITS}
    for shard in shards:
        groups = shard.keys()["group"]
        mine = np.unique(groups[groups % np.uint64(parts) == part])
        for split in SPLITS:
            found[split].append(mine[shard.fractions.is_in(split, mine)])
    shared, taken = 0, np.empty(0, np.uint64)
    for split in reversed(SPLITS):
        groups = np.concatenate(found[split])
        (yielded := np.intersect1d(groups, taken)).tofile(out / f"{split}.bin")
        shared, taken = shared + len(yielded), np.union1d(taken, groups)
    return {"groups": shared}


@stage("drop_shared_groups", version=1, cost="small")
def drop_shared_groups(out: Path, shard: TableGroups | RowGroups, parts: Sequence[Entry]) -> Facts:
    """Test outranks validation, and that outranks train."""
    ledger, keys = Ledger(out), shard.keys()
    is_shared = np.zeros(len(keys), bool)
    for number, part in enumerate(parts):
        mine = np.flatnonzero(keys["group"] % np.uint64(len(parts)) == number)
        groups = keys["group"][mine]
        for split in SPLITS:
            if len(yielded := mapped(part, f"{split}.bin", np.dtype(np.uint64))):
                is_yielded = yielded[yielded[:-1].searchsorted(groups)] == groups
                is_shared[mine] |= is_yielded & shard.fractions.is_in(split, groups)
    ledger.drop_all(keys["row"][is_shared].astype(np.int64), HELD_OUT_ELSEWHERE)
    return ledger.close()
