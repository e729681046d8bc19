"""Cutting Arrow batches into shards that keep their column types."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np
import pyarrow as pa

from tokenkiln.records.arrow_rows import batch_rows, fingerprint
from tokenkiln.records.arrow_types import without_unused
from tokenkiln.records.cutting import best_end, size_bounds


def cut_table(batches: Iterable[pa.RecordBatch], shard_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Each shard as an Arrow stream, and how many rows it has."""
    return ((_serialize(table), len(table)) for table in _shards(batches, shard_bytes))


def _shards(batches: Iterable[pa.RecordBatch], shard_bytes: int) -> Iterator[pa.Table]:
    least, most = size_bounds(shard_bytes)
    held: list[pa.RecordBatch] = []
    prints: list[bytes] = []
    size = 0
    for batch in batches:
        held.append(batch)
        prints += map(fingerprint, batch_rows(batch))
        size += sum(map(len, prints[len(prints) - len(batch) :]))
        while size > most:
            ends = list(accumulate(map(len, prints)))
            first, last = bisect_left(ends, least), bisect_right(ends, most)
            count = first + best_end(prints[first:last]) + 1 if first < last else max(first, 1)
            table = pa.Table.from_batches(held)
            yield table.slice(0, count)
            held, prints = table.slice(count).to_batches(), prints[count:]
            size -= ends[count - 1]
    if prints:
        yield pa.Table.from_batches(held)


def _serialize(table: pa.Table) -> bytes:
    """Equal rows give equal bytes, however the file was divided into batches."""
    # Metadata can hold a row count (pandas) or a fingerprint, which would change every shard.
    kept = {
        key: value for key, value in (table.schema.metadata or {}).items() if key == b"huggingface"
    }
    table = table.replace_schema_metadata(kept)
    # `take` rewrites every buffer, and so clears what a reader happened to leave under nulls.
    every_row = [None, pa.py_buffer(np.arange(len(table)))]  # pa.array would import pandas
    indexes = pa.Array.from_buffers(pa.int64(), len(table), every_row)
    copied = pa.concat_batches(table.to_batches())
    copied = without_unused(copied.take(indexes))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_batch(copied)
    return bytes(sink.getvalue())
