"""Parquet files with a row of token ids for each record."""

from pathlib import Path

import numpy as np

from tokenkiln.formats.export import BuildAll, Export, new_file
from tokenkiln.records.ragged import Ragged
from tokenkiln.records.spans import Span
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

NEEDS_DATA = False
_GROUP_TOKENS = 2**21
# TRL's names: under any other, it would ignore the mask and train on every token.
_COLUMNS = {"tokens": ("input_ids", "int32"), "mask": ("assistant_masks", "int8")}


def write(export: Export, build_all: BuildAll) -> list[Entry]:
    return build_all(
        to_parquet(records, split, number).about(f"{split} {number}")
        for split, number, records in export.filled_files()
    )


@stage("to_parquet", version=1)
def to_parquet(out: Path, records: Span, split: str, number: int) -> Facts:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def as_lists(column: Ragged, dtype: str) -> pa.Array:
        # From buffers, because pa.array would import pandas.
        kind, values = pa.type_for_alias(dtype), pa.py_buffer(column.values.astype(dtype))
        flat = pa.Array.from_buffers(kind, len(column.values), [None, values])
        buffers = [None, pa.py_buffer(column.offsets.astype(np.int32))]
        return pa.Array.from_buffers(pa.list_(kind), len(column), buffers, children=[flat])

    columns = {name: _described(name) for name in records.dtypes if name.endswith(tuple(_COLUMNS))}
    schema = pa.schema(
        {title: pa.list_(pa.type_for_alias(dtype)) for title, dtype in columns.values()}
    )
    path = new_file(out, f"parquet/{split}/data-{number:05d}.parquet")
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in _row_groups(records):
            parts = list(group.batches(*columns))
            arrays = [
                as_lists(Ragged.join([part[name] for part in parts]), dtype)
                for name, (_, dtype) in columns.items()
            ]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))
    return {}


def _described(column: str) -> tuple[str, str]:
    prefix, _, kind = column.rpartition("-")
    name, dtype = _COLUMNS[kind]
    return f"{prefix}_{name}" if prefix else name, dtype


def _row_groups(records: Span) -> list[Span]:
    """By the records alone, so that the bytes don't depend on how the shuffle was divided."""
    tokens = sum(map(records.total, records.token_columns))
    return records.divide(min(len(records), tokens // _GROUP_TOKENS + 1))
