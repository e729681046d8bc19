"""Parquet files with a row for each record: its text or its turns, and its token ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import orjson

from tokenkiln.chat.encode.packing import PACK_STARTS
from tokenkiln.formats.export import BuildAll, Export, Format, new_file
from tokenkiln.formats.row_export import RowExport, RowTable
from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.records.rows import Row, parse_row
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import DATA
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    import pyarrow as pa

_GROUP_TOKENS = 2**21
_FLAGS = {PACK_STARTS: "starts_pack", "label": "label"}
_OF_RECORD = ("messages", "tools", "prompt", "completion", "chosen", "rejected", "answer")
# TRL's names: under any other, it would ignore the mask and train on every token.
_LISTS = {"tokens": ("input_ids", "int32"), "mask": ("assistant_masks", "int8")}


class Parquet(Format):
    name = "parquet"
    takes = ("text", "chat", "rows")
    needs_data = True

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        is_text, shapes = export.kind == "pretrain", _kept_shapes(export, build_all)
        return build_all(
            _job(EncodedRows(records, is_text, shapes), "parquet/", split, number)
            for split, number, records in export.filled_files()
        )

    def write_rows(self, rows: RowExport, build_all: BuildAll) -> list[Entry]:
        return build_all(_job(t, "", t.file.split, t.file.number) for t in rows.tables())


@dataclass(frozen=True)
class EncodedRows:
    records: Span
    is_text: bool
    kept: Facts
    """The shapes of the columns beside the record."""

    def batches(self) -> Iterator["pa.RecordBatch"]:
        for group in _row_groups(self.records):
            yield _with_kept(_batch(group, self.is_text), group, self.kept)


def _job(rows: EncodedRows | RowTable, folder: str, split: str, number: int) -> Job:
    name = f"{folder}{split}/data-{number:05d}.parquet"
    return to_parquet(rows, name).about(f"{split} {number}")


@stage("to_parquet", version=5, libraries=("pyarrow",))
def to_parquet(out: Path, rows: EncodedRows | RowTable, name: str) -> Facts:
    import pyarrow.parquet as pq

    batches = rows.batches()
    batch = next(batches)
    with pq.ParquetWriter(new_file(out, name), batch.schema, compression="zstd") as writer:
        while batch is not None:
            writer.write_batch(batch)
            del batch  # before the next is made
            batch = next(batches, None)
    return {}


def _kept_shapes(export: Export, build_all: BuildAll) -> Facts:
    """The shape of each column that `keep_columns` asks for, over all the files."""
    if not (wanted := export.keep_columns):
        return {}
    from tokenkiln.records.shapes import merge

    jobs = [
        shard_shapes(EncodedShard(0, shard.table, data=shard.data, verdicts=shard.verdicts))
        for shard in export.drawn_from
    ] or [line_shapes(records).about(f"{split} {n}") for split, n, records in export.filled_files()]
    shapes: Facts = reduce(merge, (entry.facts["shape"] for entry in build_all(jobs)))
    if wanted == "all":
        of_record = ("text",) if export.kind == "pretrain" else _OF_RECORD
        wanted = sorted(name for name in shapes if name not in of_record and name != "\0")
    return {name: shapes.get(name) for name in wanted}


@stage("types", version=1)
def line_shapes(out: Path, records: Span) -> Facts:
    return _shape_of(_rows(records))


@stage("shard_types", version=1)
def shard_shapes(out: Path, shard: EncodedShard) -> Facts:
    keys = shard.table.keys()
    lines = shard.columns(keys)[DATA].take(np.flatnonzero(shard.is_kept(keys)))
    return _shape_of(parse_row(line.tobytes(), exact=True) for line in lines)


def _shape_of(rows: Iterator[Row]) -> Facts:
    from tokenkiln.records.shapes import merge, shape_of_columns

    shapes = (shape_of_columns({k: [v] for k, v in row.items()}) for row in rows)
    return {"shape": reduce(merge, shapes, None)}


def _rows(records: Span) -> Iterator[Row]:
    for batch in records.batches(DATA):
        yield from (parse_row(line.tobytes(), exact=True) for line in batch[DATA])


def _with_kept(batch: "pa.RecordBatch", records: Span, shapes: Facts) -> "pa.RecordBatch":
    from tokenkiln.records.shapes import arrow_type, to_array

    rows = list(_rows(records)) if shapes else []
    for name, shape in shapes.items():
        if name not in batch.schema.names:
            values = to_array([row.get(name) for row in rows], arrow_type(shape))
            batch = batch.append_column(name, values)
    return batch


def _batch(records: Span, is_text: bool) -> "pa.RecordBatch":
    """Built from buffers, because pa.array would import pandas."""
    import pyarrow as pa

    def array(
        kind: pa.DataType, *buffers: Array, children: list[pa.Array] | None = None
    ) -> pa.Array:
        held = [None, *map(pa.py_buffer, buffers)]
        return pa.Array.from_buffers(kind, len(records), held, children=children)

    parts = list(records.batches(*records.dtypes))
    columns = {name: Ragged.join([part[name] for part in parts]) for name in records.dtypes}
    lines = columns.pop(DATA)
    texts = Ragged.from_bytes(
        [
            orjson.loads(line.data)["text"].encode() if is_text else line[:-1].tobytes()
            for line in lines
        ]
    )
    strings = array(pa.string(), texts.offsets.astype(np.int32), texts.values)
    arrays = {"text" if is_text else "record": strings}
    for name, column in columns.items():
        if name in _FLAGS:
            arrays[_FLAGS[name]] = array(pa.bool_(), np.packbits(column.values, bitorder="little"))
            continue
        side, _, role = name.rpartition("-")
        title, dtype = _LISTS[role]
        kind, values = pa.type_for_alias(dtype), pa.py_buffer(column.values.astype(dtype))
        flat = pa.Array.from_buffers(kind, len(column.values), [None, values])
        lists = array(pa.list_(kind), column.offsets.astype(np.int32), children=[flat])
        arrays[f"{side}_{title}" if side else title] = lists
    return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))


def _row_groups(records: Span) -> list[Span]:
    """By the records alone, so that the bytes don't depend on how the shuffle was divided."""
    tokens = sum(map(records.total, records.token_columns))
    return records.divide(min(len(records), tokens // _GROUP_TOKENS + 1))
