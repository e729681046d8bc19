"""Arrow's encodings that share storage among rows, in which a dropped row's values would stay."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.records.columns import of_numpy, to_numbers
from tokenkiln.records.ragged import offsets_from

_PLAIN = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
_LISTS = (pa.ListArray, pa.LargeListArray, pa.ListViewArray, pa.LargeListViewArray)
_EXTENSION = b"ARROW:extension:"
Change = Callable[[pa.Array], pa.Array]


def without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Views and run ends become the plain types, for which Arrow has all of its kernels.

    Fields lose their metadata, in which Polars lists a column's categories.
    """
    columns = [_at_every_depth(column, _plain) for column in batch.columns]
    fields = [_bare(f).with_type(c.type) for f, c in zip(batch.schema, columns, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def without_unused(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Each dictionary with only the values that its rows have, in the same order."""
    columns = [
        _at_every_depth(column, _trimmed) if _has_dictionary(column.type) else column
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def leaves(array: pa.Array) -> list[pa.Array]:
    found: list[pa.Array] = []

    def note(leaf: pa.Array) -> pa.Array:
        found.append(leaf)
        return leaf

    _at_every_depth(array, note)
    return found


def _has_dictionary(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(_has_dictionary, inner))


def _plain(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.DictionaryArray):
        values = _at_every_depth(array.dictionary, _plain)
        return pa.DictionaryArray.from_arrays(array.indices, values, ordered=array.type.ordered)
    return array.cast(_PLAIN[array.type]) if array.type in _PLAIN else array


def _trimmed(array: pa.Array) -> pa.Array:
    if not isinstance(array, pa.DictionaryArray):
        return array
    used = pc.unique(array.indices).drop_null().sort()
    indices = pc.index_in(array.indices, used).cast(array.type.index_type)
    values = array.dictionary.take(used)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=array.type.ordered)


def _bare(field: pa.Field) -> pa.Field:
    kept = {k: v for k, v in (field.metadata or {}).items() if k.startswith(_EXTENSION)}
    return field.with_metadata(kept) if kept else field.remove_metadata()


def _at_every_depth(array: pa.Array, change: Change) -> pa.Array:
    """`change` is given the arrays that hold no other, with just the values that rows show."""
    kind, nulls = array.type, array.is_null() if array.null_count else None

    def inner(field: pa.Field, values: pa.Array) -> tuple[pa.Field, pa.Array]:
        changed = _at_every_depth(values, change)
        return _bare(field).with_type(changed.type), changed

    if isinstance(array, pa.RunEndEncodedArray):
        values = _at_every_depth(array.values, change)
        places = pa.RunEndEncodedArray.from_arrays(array.run_ends, pa.array(range(len(values))))
        return values.take(pc.run_end_decode(places.slice(array.offset, len(array))))
    if isinstance(array, pa.ExtensionArray):
        storage = _at_every_depth(array.storage, change)
        if isinstance(kind, pa.JsonType):
            return pa.json_(storage.type).wrap_array(storage)
        return kind.wrap_array(storage) if storage.type == kind.storage_type else storage
    if isinstance(array, pa.StructArray) and kind.num_fields:
        # `flatten` hands the struct's nulls down, and a required field can't hold them.
        shown = [
            c if kind[at].nullable else array.field(at) for at, c in enumerate(array.flatten())
        ]
        fields, children = zip(*map(inner, kind, shown), strict=True)
        return pa.StructArray.from_arrays(children, fields=fields, mask=nulls)
    if isinstance(array, pa.FixedSizeListArray):
        size = kind.list_size
        field, values = inner(
            kind.value_field, array.values.slice(array.offset * size, len(array) * size)
        )
        return pa.FixedSizeListArray.from_arrays(values, type=pa.list_(field, size), mask=nulls)
    if isinstance(array, pa.MapArray):
        pairs = array.cast(pa.list_(kind.field(0).with_name("entries")))
        changed = _at_every_depth(pairs, change)
        keys, items = changed.values.flatten()
        return pa.MapArray.from_arrays(_offsets(changed, pa.int32()), keys, items, mask=nulls)
    if isinstance(array, _LISTS):
        field, values = inner(kind.value_field, array.flatten())
        if isinstance(array, pa.LargeListArray | pa.LargeListViewArray):
            offsets, listed = _offsets(array, pa.int64()), pa.large_list(field)
            return pa.LargeListArray.from_arrays(offsets, values, listed, mask=nulls)
        offsets = _offsets(array, pa.int32())
        return pa.ListArray.from_arrays(offsets, values, pa.list_(field), mask=nulls)
    return change(array)


def _offsets(lists: pa.Array, kind: pa.DataType) -> pa.Array:
    return of_numpy(offsets_from(to_numbers(lists.value_lengths()))).cast(kind)
