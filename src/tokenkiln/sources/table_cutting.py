"""Cutting Arrow batches into shards that keep their column types."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.records.arrow_rows import batch_rows, fingerprint
from tokenkiln.records.arrow_types import without_unused
from tokenkiln.records.columns import of_numpy, to_numbers
from tokenkiln.records.cutting import best_end, size_bounds
from tokenkiln.records.ragged import Array, offsets_from

_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_VALUE_BYTES = 6
"""What a number, or the punctuation around any other value, adds to a line of JSON."""
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def cut_table(batches: Iterable[pa.RecordBatch], shard_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Each shard as an Arrow stream, and how many rows it has."""
    return ((_serialize(table), len(table)) for table in _shards(batches, shard_bytes))


def _shards(batches: Iterable[pa.RecordBatch], shard_bytes: int) -> Iterator[pa.Table]:
    least, most = size_bounds(shard_bytes)
    held: list[pa.RecordBatch] = []
    held_sizes: list[Array] = []
    total = 0
    for batch in batches:
        held.append(batch)
        held_sizes.append(_row_sizes(batch.schema.names, batch.columns, len(batch)) + 1)
        total += int(held_sizes[-1].sum())
        while total > most:
            table, sizes = pa.Table.from_batches(held), np.concatenate(held_sizes)
            ends = np.cumsum(sizes)
            first, last = int(ends.searchsorted(least)), int(ends.searchsorted(most, "right"))
            count = max(first, 1)
            if first < last:
                count = first + _best_end(table.slice(first, last - first), sizes[first:last]) + 1
            yield table.slice(0, count)
            held, held_sizes = table.slice(count).to_batches(), [sizes[count:]]
            total -= int(ends[count - 1])
    if total:
        yield pa.Table.from_batches(held)


def _best_end(candidates: pa.Table, sizes: Array) -> int:
    """By a hash of each row's size, and then of its content. So few rows become Python values."""
    hashes = sizes.astype(np.uint64) * _SCRAMBLE
    is_least, start, prints = hashes == hashes.min(), 0, list[bytes]()
    for batch in candidates.to_batches():
        if (chosen := is_least[start : (start := start + len(batch))]).any():
            prints += map(fingerprint, batch_rows(batch.filter(of_numpy(chosen))))
    return int(np.flatnonzero(is_least)[best_end(prints)])


def _row_sizes(names: list[str], columns: list[pa.Array], count: int) -> Array:
    return sum(map(_sizes, columns), np.full(count, sum(map(len, names)), np.int64))


def _sizes(values: pa.Array) -> Array:
    """About the bytes of each value as JSON. They follow from the value alone."""
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        return _sizes(values.storage)
    if isinstance(values, pa.DictionaryArray):
        inner = to_numbers(of_numpy(_sizes(values.dictionary)).take(values.indices))
    elif kind in _TEXTS:
        inner = to_numbers(pc.binary_length(values))
    elif isinstance(values, pa.StructArray):
        inner = _row_sizes([field.name for field in kind], values.flatten(), len(values))
    elif isinstance(values, pa.MapArray):
        return _sizes(values.cast(pa.list_(kind.field(0).with_name("entries"))))
    elif kind.num_fields == 1 and hasattr(values, "value_lengths"):
        ends = offsets_from(_sizes(values.flatten()))
        inner = np.diff(ends[offsets_from(to_numbers(values.value_lengths()))])
    elif kind.num_fields:  # a union
        rows = batch_rows(pa.record_batch({"": values}))
        inner = np.array([len(fingerprint(row)) for row in rows], np.int64)
    else:
        inner = np.full(len(values), kind.byte_width if pa.types.is_fixed_size_binary(kind) else 0)
    return inner.astype(np.int64) + _VALUE_BYTES


def _serialize(table: pa.Table) -> bytes:
    """Equal rows give equal bytes, however the file was divided into batches."""
    # Metadata can hold a row count (pandas) or a fingerprint, which would change every shard.
    kept = {
        key: value for key, value in (table.schema.metadata or {}).items() if key == b"huggingface"
    }
    table = table.replace_schema_metadata(kept)
    # `take` rewrites every buffer, and so clears what a reader happened to leave under nulls.
    copied = pa.concat_batches(table.to_batches())
    copied = without_unused(copied.take(of_numpy(np.arange(len(table)))))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_batch(copied)
    return bytes(sink.getvalue())
