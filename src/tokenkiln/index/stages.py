"""The stages that write the index.

Origins stay out of the tokens' own shuffle, whose keys would else hold names and lines. They are
put in the same order apart: `origins` sorts a run of them by the records' positions, and
`to_index` merges the slice of every run that belongs to one file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from tokenkiln.formats.export import new_file
from tokenkiln.index.rows import IndexedRows
from tokenkiln.records.external_sort import (
    EncodedShard,
    Ordering,
    ranked_slices,
    sorted_records,
    write_positions,
)
from tokenkiln.records.ragged import Array
from tokenkiln.store.files import FileRef, RangedPath
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS, _PLACES = "rows.arrow", "places.json"
_RUN_BATCH_ROWS = 2**10
_GROUP_ROWS, _GROUP_BYTES = 2**18, 2**26
"""The most in a row group, which is what a task holds and what a look-up reads."""


@stage("index_types", version=1, libraries=("pyarrow",), cost="small")
def index_types(out: Path, parts: Sequence[tuple[IndexedRows, EncodedShard | None]]) -> Facts:
    from tokenkiln.index.columns import column_types

    found = (
        column_types(rows, _kept_rows(shard) if shard else rows.view.indexes())
        for rows, shard in parts
    )
    return {"types": list({orjson.dumps(each): each for each in chain(*found)}.values())}


def index_schema(types: list[Facts]) -> str:
    """For a worker, since the flow's process has no other need of Arrow."""
    from tokenkiln.formats.row_tables import common_schema

    return common_schema(types, None)


def _kept_rows(shard: EncodedShard) -> Array:
    keys = shard.table.keys()
    return np.asarray(keys["row"][shard.is_kept(keys)])


@stage("origins", version=1, libraries=("pyarrow",), cost="small")
def origins(
    out: Path,
    parts: Sequence[tuple[IndexedRows, EncodedShard]],
    counts: Sequence[Entry],
    ordering: Ordering,
    schema: str | None,
) -> Facts:
    """One sorted run of the index's rows, repeats written out."""
    import pyarrow as pa

    from tokenkiln.index.columns import origin_table
    from tokenkiln.records.columns import of_numpy

    tables, are_kept, places = [], [], dict[tuple[str, str], int]()
    for rows, shard in parts:
        keys = shard.table.keys()
        are_kept.append(is_kept := shard.is_kept(keys))
        table = origin_table(rows, keys["row"][is_kept], _read_schema(schema), places)
        table = table.add_column(2, "group", of_numpy(keys["group"][is_kept]))
        tables.append(table.add_column(3, "tokens", of_numpy(shard.table.token_counts()[is_kept])))
    records, positions = sorted_records([shard for _, shard in parts], counts, ordering)
    among_kept = np.cumsum(np.concatenate(are_kept)) - 1
    run = pa.concat_tables(tables).take(of_numpy(among_kept[records]))
    with (out / _ROWS).open("wb") as file, pa.ipc.new_file(file, run.schema) as writer:
        writer.write_table(run.combine_chunks(), _RUN_BATCH_ROWS)
    (out / _PLACES).write_bytes(orjson.dumps(list(places)))
    write_positions(out, positions)
    return {"records": len(run)}


@dataclass(frozen=True)
class ShuffledRows:
    """The records of one file, by their ranks among those of all the runs."""

    runs: Sequence[Entry]
    start: int
    stop: int
    packed: Sequence[tuple[int, FileRef]] = ()
    """For each window that packing reordered: its first rank, and its records' new order."""

    def tables(self) -> Iterator["pa.Table"]:
        from tokenkiln.index.columns import with_places
        from tokenkiln.records.columns import of_numpy

        listed = [orjson.loads(run.file(_PLACES).path.read_bytes()) for run in self.runs]
        firsts, places = np.cumsum([0, *map(len, listed)]), list(chain(*listed))
        for ranks in self._row_groups():
            low, high = (int(ranks.min()), int(ranks.max()) + 1) if len(ranks) else (0, 0)
            slices, order = ranked_slices(self.runs, low, high)
            table = _concatenated(self.runs, slices, firsts.tolist())
            yield with_places(table.take(of_numpy(order[ranks - low])), places)

    def _row_groups(self) -> Iterator[Array]:
        for first, order in self.packed:
            ranks = first + np.fromfile(order.path, np.int64)
            yield ranks[max(self.start - first, 0) : self.stop - first]
        if not self.packed:
            records = sum(run.facts["records"] for run in self.runs)
            fitting = _GROUP_BYTES * records // sum(run.file(_ROWS).size for run in self.runs)
            step = min(_GROUP_ROWS, 1 << fitting.bit_length())
            for start in range(self.start, self.stop, step) or [self.stop]:
                yield np.arange(start, min(start + step, self.stop))


def _concatenated(
    runs: Sequence[Entry], slices: Sequence[tuple[int, int]], first_places: Sequence[int]
) -> "pa.Table":
    import pyarrow as pa

    from tokenkiln.index.columns import PLACE
    from tokenkiln.records.columns import of_numpy, to_numbers

    tables = []
    for run, (start, stop), first_place in zip(runs, slices, first_places, strict=False):
        path = run.path / _ROWS
        with (path.streamed() if isinstance(path, RangedPath) else path).open("rb") as file:
            reader = pa.ipc.open_file(file)
            numbers = range(start // _RUN_BATCH_ROWS, -(-stop // _RUN_BATCH_ROWS))
            table = pa.Table.from_batches(map(reader.get_batch, numbers), reader.schema)
        # Taken, not sliced, which would hold on to the neighbours.
        table = table.take(of_numpy(np.arange(stop - start) + start % _RUN_BATCH_ROWS))
        place = to_numbers(table[PLACE].combine_chunks()) + np.int32(first_place)
        tables.append(table.set_column(0, PLACE, of_numpy(place)))
    return pa.concat_tables(tables)


@dataclass(frozen=True)
class RowsInOrder:
    """The rows of one file of a flow that doesn't shuffle: slices of those that are left."""

    slices: Sequence[tuple[IndexedRows, int, int]]
    schema: str | None

    def tables(self) -> Iterator["pa.Table"]:
        from tokenkiln.formats.row_tables import cut_by_size
        from tokenkiln.index.columns import origin_table, row_groups, with_places

        places, schema = dict[tuple[str, str], int](), _read_schema(self.schema)

        def table_of(rows: IndexedRows, start: int, stop: int) -> "pa.Table":
            indexes = rows.view.indexes()[start:stop]
            table = origin_table(rows, indexes, schema, places)
            return table.add_column(2, "group", row_groups(rows, indexes))

        size = _GROUP_BYTES // 2  # writing a group copies it
        for table in cut_by_size(starmap(table_of, self.slices), size):
            yield with_places(table, list(places))


@stage("to_index", version=2, libraries=("pyarrow",), cost="small")
def to_index(out: Path, rows: ShuffledRows | RowsInOrder, name: str) -> Facts:
    import pyarrow.parquet as pq

    from tokenkiln.records.arrow_types import without_unused

    tables = rows.tables()
    first = next(tables)
    # Without Arrow's schema, readers get `source` and `file` as plain strings.
    options: dict[str, Any] = {"compression": "zstd", "store_schema": False}
    options["use_dictionary"] = [n for n in first.schema.names if n not in ("line", "group")]
    with pq.ParquetWriter(new_file(out, name), first.schema, **options) as writer:
        for table in chain([first], tables):
            # A kept column's dictionary may hold the values of rows that were dropped.
            for batch in table.combine_chunks().to_batches():
                writer.write_batch(without_unused(batch), _GROUP_ROWS)
    return {}


def _read_schema(schema: str | None) -> "pa.Schema":
    import pyarrow as pa

    from tokenkiln.formats.row_tables import read_schema

    return read_schema(schema) if schema else pa.schema([])
