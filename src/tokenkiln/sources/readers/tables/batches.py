"""Reading Parquet and Arrow files a few megabytes at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import compression_of, open_bytes
from tokenkiln.records.arrow_rows import BATCH_ROWS
from tokenkiln.records.arrow_types import leaves, without_unused, without_views
from tokenkiln.records.rows import Reading
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.store.files import BLOCK_BYTES

_BATCH_BYTES = 8 * BLOCK_BYTES
_LONG_VALUE, _LARGE_DICTIONARY = 4096, 2 * BLOCK_BYTES
_AS_STRING = {pa.binary(): pa.string(), pa.large_binary(): pa.large_string()}
_OFFSETS = {"string": "i", "binary": "i", "large_string": "q", "large_binary": "q"}


def read_batches(path: Path, reading: Reading, scratch: Path) -> Iterator[pa.RecordBatch]:
    if compression_of(path):  # both formats need to seek
        with open_bytes(path) as source, scratch.open("wb") as target:
            shutil.copyfileobj(source, target)
        path = scratch
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            texts = None
            for batch in (_parquet if reading.format == "parquet" else _arrow)(file, reading):
                batch = without_views(batch)
                texts = _binary_texts(batch, reading) if texts is None else texts
                yield _with_partition(_compact(_as_strings(batch, texts)), reading)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(
            f"not a whole {reading.format} file ({error}). Copy or download it again."
        ) from error


def _parquet(file: Any, reading: Reading) -> Iterator[pa.RecordBatch]:
    options = {"buffer_size": BLOCK_BYTES, "pre_buffer": False}
    reader = pq.ParquetFile(file, **options)
    groups = list(map(reader.metadata.row_group, range(reader.num_row_groups)))
    filled = [at for at, group in enumerate(groups) if group.num_rows]  # the footer's sum may lie
    if not filled:
        return
    if _has_far_timestamps(file, reader):
        reader = pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)
    # One row, still encoded, shows the dictionaries: a value stored once may fill every row.
    schema = reader.schema_arrow
    chunks = map(groups[filled[0]].column, range(reader.metadata.num_columns))
    deltas = {chunk.path_in_schema for chunk in chunks if "DELTA" in "".join(chunk.encodings)}
    strings = [
        field.name for field in schema if _is_variable(field.type) and field.name not in deltas
    ]
    probe = pq.ParquetFile(file, metadata=reader.metadata, read_dictionary=strings, **options)
    first = next(probe.iter_batches(1, filled, strings, use_threads=False)) if strings else None
    unused, most_rows = _plan(first, schema.names, reading)
    columns = [name for name in schema.names if name not in unused] if unused else None
    for index in filled:
        group = groups[index]
        fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        rows = max(1, min(most_rows, fitting))
        yield from reader.iter_batches(rows, [index], columns, use_threads=False)


def _has_far_timestamps(file: Any, reader: pq.ParquetFile) -> bool:
    """Spark's INT96 is read as nanoseconds, which hold only the years 1678 to 2261."""
    paths = [column.path for column in reader.schema if column.physical_type == "INT96"]
    coarse = pq.ParquetFile(file, metadata=reader.metadata, coerce_int96_timestamp_unit="s")
    columns = list({path.partition(".")[0] for path in paths} | set(paths))
    for batch in coarse.iter_batches(columns=columns, use_threads=False) if paths else ():
        for leaf in (leaf for column in batch.columns for leaf in leaves(column)):
            if leaf.type == pa.timestamp("s"):
                ends = pc.min_max(leaf.cast(pa.int64())).as_py().values()
                if any(abs(end or 0) >= 2**63 // 10**9 for end in ends):
                    return True
    return False


def _binary_texts(batch: pa.RecordBatch, reading: Reading) -> list[str]:
    """Some writers don't mark strings. The text's column is meant, or all if none is marked."""
    wanted = {*TEXT_FIELDS, (reading.header_hint or "text").lower()}
    has_strings = any(str(field.type).endswith("string") for field in batch.schema)
    names = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.type in _AS_STRING and (not has_strings or name.strip().lower() in wanted):
            with suppress(pa.ArrowInvalid):
                column.drop_null()[:1].cast(_AS_STRING[column.type])
                names.append(name)
    return names


def _as_strings(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    """Unchecked, so that a value which isn't UTF-8 makes only its own row bad."""
    for name in names:
        at, column = batch.schema.get_field_index(name), batch[name]
        batch = batch.set_column(at, name, column.view(_AS_STRING[column.type]))
    return batch


def _arrow(file: Any, reading: Reading) -> Iterator[pa.RecordBatch]:
    has_footer = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_file(file) if has_footer else pa.ipc.open_stream(file)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader
    unused = None
    for batch in batches:
        if unused is None:
            unused = _plan(batch, batch.schema.names, reading)[0]
        used = batch.drop_columns(unused) if unused else batch
        rows = _plan(used, [], reading)[1]
        yield from (used.slice(start, rows) for start in range(0, len(used), rows))


def _is_variable(kind: pa.DataType) -> bool:
    return str(kind.value_type if pa.types.is_dictionary(kind) else kind) in _OFFSETS


def _plan(
    batch: pa.RecordBatch | None, names: list[str], reading: Reading
) -> tuple[list[str], int]:
    """The bulky columns that the run has no use for, and how many rows of the rest to decode."""
    needed = {name.lower() for name in reading.needed or ()}
    can_skip = bool(needed) and any(name.strip().lower() in needed for name in names)
    unused, row_bytes = [], 1
    for name, column in zip(batch.schema.names, batch.columns, strict=True) if batch else ():
        if isinstance(column, pa.DictionaryArray) and _is_variable(column.type):
            longest = _longest(column.dictionary)
            is_bulky = longest > _LONG_VALUE or column.dictionary.nbytes > _LARGE_DICTIONARY
            if can_skip and is_bulky and name.strip().lower() not in needed:
                unused.append(name)
            else:
                row_bytes += longest
    return unused, max(1, min(BATCH_ROWS, 4 * _BATCH_BYTES // row_bytes))


def _longest(values: pa.Array) -> int:
    if not len(values):
        return 0
    offsets = np.frombuffer(values.buffers()[1], _OFFSETS[str(values.type)], len(values) + 1)
    return int(np.diff(offsets).max())


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Or every shard would carry the whole of a large dictionary."""
    held = (leaf for column in batch.columns for leaf in leaves(column))
    sizes = (leaf.dictionary.nbytes for leaf in held if isinstance(leaf, pa.DictionaryArray))
    return without_unused(batch) if max(sizes, default=0) > _LARGE_DICTIONARY else batch


def _with_partition(batch: pa.RecordBatch, reading: Reading) -> pa.RecordBatch:
    for name, value in reading.partition:
        if name not in batch.schema.names:
            batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
    return batch
