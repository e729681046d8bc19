"""Views as Arrow tables of one schema."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.base.errors import DataError
from tokenkiln.base.memory import release_arrows_memory
from tokenkiln.records.arrow_types import without_unused
from tokenkiln.records.columns import PLAIN_TYPES, in_one_piece, of_type, to_numbers
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.rows_in_memory import Rows
from tokenkiln.records.shapes import EXACT_IN_A_FLOAT, arrow_type, merge, shape_of_columns, to_array
from tokenkiln.store.stages import Facts

_BATCH_BYTES, _ROW_BYTES, _ITEM_BYTES = 2**23, 2**9, 2**6
_MOST_COLUMNS = 4096
_STRINGS = (pa.string(), pa.large_string())
_WIDE = (pa.int64(), pa.uint64())
_OF_VALUES = (*PLAIN_TYPES.values(), pa.null(), pa.json_())


def types_of(rows: Rows, columns: Sequence[str] | None) -> Facts:
    """The columns' order, the types that a table or a step gave, and the shape of the rest."""
    dicts = rows.picked(columns)
    names = list(dict.fromkeys(chain.from_iterable(dicts)))
    _check_width(names)
    fields = [field for name in names if (field := _typed_field(rows, name))]
    typed = {field.name for field in fields}
    others = {name: [row.get(name) for row in dicts] for name in names if name not in typed}
    shape = shape_of_columns(others) if others else None
    schema = pa.schema(fields, rows.table.schema.metadata if rows.table else None)
    long = [
        field.name for field in fields if field.type in _WIDE and _is_long(rows.column(field.name))
    ]
    long += [name for name in others if shape and shape[name] == "long"]
    return {
        "names": names,
        "schema": serialised(schema) if fields else None,
        "shape": shape,
        "long": long,
    }


def common_schema(types: Sequence[Facts], columns: Sequence[str] | None) -> str:
    """The schema that holds every view's rows, serialised so that it can be part of a key."""
    typed = list(
        map(read_schema, dict.fromkeys(typed["schema"] for typed in types if typed["schema"]))
    )
    _check_width({name for typed in types for name in typed["names"]})
    shape = None
    for typed_as in types:
        shape = merge(shape, typed_as["shape"])
    given: dict[str, list[pa.Field]] = defaultdict(list)
    for field in chain(*typed, () if shape is None else arrow_type(shape)):
        given[field.name].append(field)
    long = {name for typed in types for name in typed["long"]}
    names = dict.fromkeys(columns or (name for typed in types for name in typed["names"]))
    fields = [_common_field(given[name], name in long) for name in names if name in given]
    if not fields:
        raise DataError("No row has a column, so there is no table to write. Check the sources.")
    if len(typed) == 1 and all(typed["schema"] for typed in types if typed["names"]):
        return serialised(pa.schema(fields, typed[0].metadata or None))
    # Some rows lack a column, and the features that one source declared no longer hold.
    return serialised(pa.schema([field.with_nullable(True) for field in fields]))


def _check_width(names: Collection[str]) -> None:
    if len(names) > _MOST_COLUMNS:
        raise DataError(
            f"The rows have over {_MOST_COLUMNS:,} different keys, which is the limit for a table. "
            "Name the columns to write in `keep_columns`, or set `formats: [jsonl]`."
        )


def _common_field(fields: list[pa.Field], is_long: bool) -> pa.Field:
    """JSON, where no other type holds the values of them all."""
    if len({field.type for field in fields}) > 1:
        fields = [
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in fields
        ]
    with suppress(pa.ArrowException):
        schemas = [pa.schema([field]) for field in fields]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0)
        is_signed = all(field.type != pa.uint64() for field in fields)
        holds_long = common.type == pa.uint64() or (common.type == pa.int64() and is_signed)
        if holds_long or not is_long or pa.types.is_decimal(common.type):
            return common
    return pa.field(fields[0].name, pa.json_())


def _is_long(integers: pa.Array) -> bool:
    """Whether a float would round one of them."""
    return any(abs(end or 0) > EXACT_IN_A_FLOAT for end in pc.min_max(integers).as_py().values())


def read_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text)))


def batches_of(parts: Iterable[Rows], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    return map(_joined, cut_by_size(map(partial(_table_of, schema), parts), _BATCH_BYTES))


def cut_by_size(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """By the rows' sizes alone, so that the bytes don't depend on how the sources were cut.

    A row counts for at least `_ROW_BYTES`.
    """
    held, total = None, 0
    for table in filter(len, tables):
        release_arrows_memory()
        sizes = sum(map(_sizes, map(in_one_piece, table.columns)), np.full(len(table), _ROW_BYTES))
        ends = total + np.cumsum(sizes)
        held = table if held is None else pa.concat_tables([held, table])
        lasts = np.flatnonzero(np.diff(ends // size, prepend=total // size))
        total = int(ends[-1])
        for count in np.diff(lasts + 1, prepend=len(table) - len(held)).tolist():
            yield held.slice(0, count)
            held = held.slice(count)
    if held:
        yield held


def _table_of(schema: pa.Schema, rows: Rows) -> pa.Table:
    return pa.Table.from_arrays([column_as(rows, field) for field in schema], schema=schema)


def _joined(table: pa.Table) -> pa.RecordBatch:
    return without_unused(pa.concat_batches(list(map(without_unused, table.to_batches()))))


def _sizes(column: pa.Array) -> Array:
    """Roughly, each value's bytes: those of its strings, and a few for each item of a list."""
    kind = column.type
    if isinstance(column, pa.ExtensionArray):
        return _sizes(column.storage)
    if kind in (*_STRINGS, pa.binary(), pa.large_binary()):
        return to_numbers(pc.binary_length(column))
    if isinstance(column, pa.StructArray):
        return np.asarray(sum(map(_sizes, column.flatten()), np.zeros(len(column), np.int64)))
    if isinstance(column, pa.MapArray):
        return _sizes(column.cast(pa.list_(kind.field(0).with_name("entries"))))
    if isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        counts = to_numbers(pc.list_value_length(column)).astype(np.int64)
        if pa.types.is_primitive(kind.value_type):
            return counts * _ITEM_BYTES
        inner = offsets_from(_sizes(column.flatten()))[offsets_from(counts)]
        return counts * _ITEM_BYTES + np.diff(inner)
    return np.zeros(len(column), np.int64)


def serialised(schema: pa.Schema) -> str:
    return str(schema.serialize().hex().decode())


def _typed_field(rows: Rows, name: str) -> pa.Field | None:
    """A table's column keeps its type while its new values fit that."""
    in_table = name in rows.table_columns
    declared = rows.table.schema.field(name) if rows.table and in_table else None
    if declared and not _fits_parquet(declared.type):
        return pa.field(name, pa.json_())
    is_nested = "." in name and not declared and not rows.is_layered(name)
    if is_nested and rows.table is not None:
        return None if (kind := rows.column(name).type) in _OF_VALUES else pa.field(name, kind)
    if not rows.is_layered(name) or (
        declared and of_type(rows.values(name), declared.type) is not None
    ):
        return declared
    kind = rows.column(name).type
    return None if kind in _OF_VALUES else pa.field(name, kind)


def _fits_parquet(kind: pa.DataType) -> bool:
    """Parquet has no unions, intervals, empty structs or dictionaries of nested values."""
    if pa.types.is_dictionary(kind):
        return not pa.types.is_nested(kind.value_type)
    if pa.types.is_union(kind) or pa.types.is_interval(kind) or kind == pa.struct([]):
        return False
    return all(_fits_parquet(kind.field(at).type) for at in range(kind.num_fields))


def column_as(rows: Rows, field: pa.Field) -> pa.Array:
    in_table = field.name in rows.table_columns
    if in_table and not rows.is_layered(field.name) and field.type != pa.json_():
        held = rows.column(field.name)  # some types don't survive Python
        return held if held.type == field.type else held.cast(field.type)
    if field.type in _STRINGS:
        return rows.strings(field.name).cast(field.type)
    if field.type in PLAIN_TYPES.values() and (held := rows.column(field.name)).type == field.type:
        return held
    return to_array(rows.values(field.name), field.type)
