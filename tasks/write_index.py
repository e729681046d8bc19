"""Writing an output's index: where each record came from, and what steps measured of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import TypeVar

from tokenkiln.chat.encode.packing import PACK_ORDER
from tokenkiln.formats.export import Export
from tokenkiln.formats.row_export import RowFile
from tokenkiln.index.rows import IndexedRows
from tokenkiln.index.stages import (
    RowsInOrder,
    ShuffledRows,
    index_schema,
    index_types,
    origins,
    to_index,
)
from tokenkiln.mixture.splits import GROUPS
from tokenkiln.output.index import index_name
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.records.spans import Span, within
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.reading_summary import reader_if_any
from tokenkiln.tasks.shuffle import Shuffle

Shard = TypeVar("Shard", EncodedShard, None)
Index = tuple[dict[str, FileRef], Facts]
"""Its files, and what the manifest says of it."""

_RUN_BYTES, _RECORD_BYTES = 2**27, 2**9  # sorting a record takes some 300 bytes


def index_rows(
    kiln: Kiln, recipe: Recipe, splits: Mapping[str, Sequence[Piece]], files: Sequence[RowFile]
) -> Index:
    """Of the flows that write rows. Those hold `all` of the columns themselves."""
    kept = recipe.carried_columns(()) or ()
    parts = [
        replace(
            IndexedRows.of(piece, kept, reader_if_any(piece) if kept else None, has_tokens=False),
            groups=piece.layers[-1].entry.file(GROUPS) if len(splits) > 1 else None,
        )
        for piece in chain(*splits.values())
        if piece.view.count
    ]
    schema = _schema(kiln, _in_runs([(rows, None) for rows in parts]))
    ranges, jobs, start = [(rows, 0, rows.view.count or 0) for rows in parts], [], 0
    for file in files:  # the splits follow one another in both
        slices = list(within(ranges, start, start := start + len(file)))
        jobs.append(_job(RowsInOrder(slices, schema), file.split, file.number))
    return _written(kiln, jobs, parts)


def index_tokens(kiln: Kiln, corpus: Corpus, shuffle: Shuffle, export: Export) -> Index:
    """Of the flows that shuffle. Its files are divided as the formats' are."""
    is_all = export.keep_columns == "all"
    kept = None if is_all else tuple(export.keep_columns or ())
    parts = [
        IndexedRows.of(piece, kept, reader_if_any(piece) if is_all else None, has_tokens=True)
        for piece in corpus.pieces
    ]
    once = [replace(shard, repeat=1, data=None) for shard in shuffle.shards]
    schema = _schema(kiln, _in_runs(list(zip(parts, once, strict=True))))
    jobs: list[Job] = []
    for sort in shuffle.sorts:
        groups = _in_runs(
            [
                (parts[shard.index], part)
                for shard in sort.shards
                for part in _divided(parts[shard.index], replace(shard, data=None))
            ]
        )
        runs = kiln.build_all(
            origins(group, shuffle.counts, sort.ordering, schema).about(f"run {n}", _size(group))
            for n, group in enumerate(groups)
        )
        jobs += _file_jobs(export, sort.names, runs)
    return _written(kiln, jobs, parts)


def _file_jobs(export: Export, splits: Sequence[str], runs: Sequence[Entry]) -> Iterator[Job]:
    start = 0  # the splits follow one another in the order of positions
    for split in splits:
        windows = _pack_windows(export.splits[split], start)
        for number, records in enumerate(export.splits[split].divide(export.file_count(split))):
            stop = start + len(records)
            packed = [(a, order) for a, b, order in windows if max(a, start) < min(b, stop)]
            yield _job(ShuffledRows(runs, start, stop, packed), split, number)
            start = stop


def _pack_windows(records: Span, start: int) -> list[tuple[int, int, FileRef]]:
    tables = [table for table, _, _ in records.slices if PACK_ORDER in table.entry.checksums]
    ends = accumulate(map(len, tables))
    return [
        (start + end - len(table), start + end, table.entry.file(PACK_ORDER))
        for table, end in zip(tables, ends, strict=True)
    ]


def _divided(rows: IndexedRows, shard: EncodedShard) -> Iterator[EncodedShard]:
    """A few of its copies at a time, so that a run doesn't grow with the epochs."""
    return shard.divided(max(1, _RUN_BYTES // _copy_bytes(rows, len(shard.table))))


def _copy_bytes(rows: IndexedRows, records: int) -> int:
    """About what a task holds for one copy of a piece's rows. Kept columns may be all of them."""
    kept_bytes = 0 if rows.kept == () else rows.view.shard.loaded.size
    return 1 + kept_bytes + records * (_RECORD_BYTES + 8 * sum(map(len, rows.measures)))


def _size(group: Sequence[tuple[IndexedRows, EncodedShard | None]]) -> int:
    return sum(
        _copy_bytes(rows, len(shard.table)) * shard.copies
        if shard
        else _copy_bytes(rows, rows.view.count or 0)
        for rows, shard in group
    )


def _in_runs(parts: list[tuple[IndexedRows, Shard]]) -> list[list[tuple[IndexedRows, Shard]]]:
    runs: list[list[tuple[IndexedRows, Shard]]] = []
    room = 0
    for part in parts:
        if (room := room - (size := _size([part]))) < 0:
            runs.append([])
            room = _RUN_BYTES - size
        runs[-1].append(part)
    return runs


def _schema(
    kiln: Kiln, groups: Sequence[Sequence[tuple[IndexedRows, EncodedShard | None]]]
) -> str | None:
    """Of the measures and the kept columns, if there are any."""
    if not any(rows.has_further_columns for group in groups for rows, _ in group):
        return None
    entries = kiln.build_all(
        index_types(group).about(f"run {number}", _size(group))
        for number, group in enumerate(groups)
    )
    types = [each for entry in entries for each in entry.facts["types"] if each["names"]]
    return kiln.spread(index_schema, [(types,)], on_this_machine=True)[0] if types else None


def _job(rows: ShuffledRows | RowsInOrder, split: str, number: int) -> Job:
    return to_index(rows, index_name(split, number)).about(f"{split} {number}")


def _written(kiln: Kiln, jobs: Sequence[Job], parts: Sequence[IndexedRows]) -> Index:
    files = {name: file for entry in kiln.build_all(jobs) for name, file in entry.files().items()}
    return files, {"index": {"has_groups": any(rows.has_groups for rows in parts)}}
