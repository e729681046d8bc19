"""The splits of rows that aren't encoded, and the groups that sources put in different splits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.hashing import SPLITS, Fractions
from tokenkiln.records.ledger import Ledger, dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, Dropped, Row, as_json, dump_json, without_nulls
from tokenkiln.records.tables import Table
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader, RowReader
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage

GROUPS = "groups.bin"


def others_name(split: str) -> str:
    """Of the verdicts that leave only this split's rows."""
    return f"not-{split}.rows"


@stage("split", version=1, cost="small")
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
    indexes, groups = np.array(list(known), np.int64), np.array(list(known.values()), np.uint64)
    groups.tofile(out / GROUPS)
    sizes = {}
    for split in SPLITS:
        is_in = fractions.is_in(split, groups)
        indexes[~is_in].tofile(out / others_name(split))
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

    def groups(self) -> Array:
        keys = self.table.keys()
        return np.asarray(keys["group"][~np.isin(keys["row"], dropped_indexes(self.verdicts))])


@dataclass(frozen=True)
class RowGroups:
    file: FileRef
    fractions: Fractions

    def __len__(self) -> int:
        return self.file.size // 8

    def groups(self) -> Array:
        return np.fromfile(self.file.path, np.uint64)


@stage("shared_groups", version=1, cost="small")
def shared_groups(
    out: Path, shards: Sequence[TableGroups | RowGroups], part: int, parts: int
) -> Facts:
    """Among the groups in one partition, how many lie in more than one split."""
    found: dict[str, list[Array]] = {split: [] for split in SPLITS}
    for shard in shards:
        groups = shard.groups()
        mine = np.unique(groups[groups % np.uint64(parts) == part])
        for split in SPLITS:
            found[split].append(mine[shard.fractions.is_in(split, mine)])
    once_a_split = np.concatenate([np.unique(np.concatenate(each)) for each in found.values()])
    return {"groups": int((np.unique(once_a_split, return_counts=True)[1] > 1).sum())}
