"""Columns as Python values and as Arrow arrays, and the files in which layers hold them.

The usual arrays are built from buffers, and read from them, since `pa.array` and `to_numpy`
import pandas, which takes half a second.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tokenkiln.records.arrow_rows import json_decoder
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.records.shapes import to_array

PLAIN_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_LEAST_COMPRESSED_BYTES = 2**16


def to_column(
    values: Sequence[Any] | Array | pa.Array, like: pa.DataType | None = None
) -> pa.Array:
    """An array that gives the same values back.

    Those of no plain type get the type `like` if they fit it. Mixed and nested ones are else JSON.
    """
    if isinstance(values, pa.Array):
        return values
    if isinstance(values, np.ndarray):
        return of_numpy(values)
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {str}:
        return of_texts(values).cast(pa.string())
    if any(issubclass(kind, np.generic | np.ndarray) for kind in kinds):
        return to_column(
            [v.tolist() if isinstance(v, np.generic | np.ndarray) else v for v in values]
        )
    with suppress(OverflowError):
        if len(kinds) == 1 and (plain := PLAIN_TYPES.get(kind := next(iter(kinds)))):
            return pa.array(values, plain) if None in values else of_numpy(np.array(values, kind))
    if kinds == {int, float} and not all(math.isfinite(v) for v in values if type(v) is float):
        like = pa.float64()  # JSON has no infinity
    if like is not None and (fitted := of_type(values, like)) is not None:
        return fitted
    try:
        if not all(issubclass(kind, date | time) for kind in kinds):
            return _as_json(values, None)
    except TypeError:  # bytes or decimals
        pass
    fitted = of_type(values, None)
    return _as_json(values, as_json) if fitted is None else fitted


def of_type(values: Sequence[Any], kind: pa.DataType | None) -> pa.Array | None:
    """None if this type, or else the one that Arrow infers, would change a value."""
    try:
        column = pa.array(values) if kind is None else to_array(list(values), kind)
    except (pa.ArrowException, TypeError, AttributeError, OverflowError):
        return None
    held = to_values(column)
    return column if held == values or repr(held) == repr(values) else None  # NaN equals nothing


def _as_json(values: Sequence[Any], default: Callable[[Any], Any] | None) -> pa.Array:
    return pa.array([None if v is None else dump_json(v, default) for v in values], pa.json_())


def of_numpy(values: Array) -> pa.Array:
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return pa.array(values)
    held = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(held))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def of_texts(values: Sequence[Any]) -> pa.Array:
    """Large strings, with a null for whatever is no string."""
    is_text = np.array([type(value) is str for value in values], bool)
    encoded = [value.encode() if type(value) is str else b"" for value in values]
    valid = None if is_text.all() else pa.py_buffer(np.packbits(is_text, bitorder="little"))
    offsets = offsets_from(list(map(len, encoded))).astype(np.int64)
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(values), buffers)


def to_mask(truths: pa.Array) -> Array:
    """A null is false."""
    count = truths.offset + len(truths)
    valid, bits = (
        np.unpackbits(np.frombuffer(buffer, np.uint8), count=count, bitorder="little")
        if buffer
        else 1
        for buffer in truths.buffers()
    )
    return np.asarray((np.ones(count, np.uint8) & valid & bits)[truths.offset :].view(bool))


def to_numbers(column: pa.Array) -> Array:
    """Of integers or floats. A null is 0."""
    kind = "f" if pa.types.is_floating(column.type) else "u" if str(column.type)[0] == "u" else "i"
    held = np.frombuffer(column.buffers()[1] or b"", np.uint8)
    width = column.type.byte_width
    numbers = held[column.offset * width :][: len(column) * width].view(f"{kind}{width}")
    return np.where(to_mask(column.is_valid()), numbers, 0) if column.null_count else numbers


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single one."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def take(column: pa.Array, positions: Array) -> pa.Array:
    """Copies nothing, if they are all of its positions."""
    is_all = len(positions) == len(column) and np.array_equal(positions, np.arange(len(column)))
    return column if is_all else column.take(of_numpy(positions))


def with_texts(texts: pa.Array, positions: Array, new: Sequence[str] | pa.Array) -> pa.Array:
    """The texts, with those at some positions replaced."""
    if not len(positions):
        return texts
    chosen = np.arange(len(texts))
    chosen[positions] = len(texts) + np.arange(len(positions))
    more = new if isinstance(new, pa.Array) else of_texts(new)
    return pa.concat_arrays([texts, more.cast(texts.type)]).take(of_numpy(chosen))


def to_values(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return list(map(decode, values)) if (decode := json_decoder(column.type)) else values


def write_column(path: Path, indexes: Array, column: pa.Array) -> None:
    """The values of some of a shard's rows, whose indexes ascend."""
    batch = pa.record_batch({"index": of_numpy(indexes.astype(np.int64)), "value": column})
    codec = "zstd" if batch.nbytes >= _LEAST_COMPRESSED_BYTES else None
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    with path.open("wb") as file, pa.ipc.new_stream(file, batch.schema, options=options) as writer:
        writer.write_batch(batch)


def read_column(path: Path) -> tuple[Array, pa.Array]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    batch = pa.ipc.open_stream(path.read_bytes(), options=options).read_next_batch()
    return to_numbers(batch["index"]), batch["value"]


def values_at(indexes: Array, column: pa.Array, wanted: Array) -> pa.Array:
    """From a column that has values for `indexes`, which ascend. The other rows get nulls."""
    if not len(indexes):
        return pa.nulls(len(wanted), column.type)
    at = np.searchsorted(indexes, wanted).clip(max=len(indexes) - 1)
    if (is_there := indexes[at] == wanted).all():
        return take(column, at)
    padded = pa.concat_arrays([column, pa.nulls(1, column.type)])
    return take(padded, np.where(is_there, at, len(column)))
