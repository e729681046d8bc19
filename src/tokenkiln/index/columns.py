"""The index's columns, for the rows of one view."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenkiln.chat.read.reader import SIDE
from tokenkiln.chat.read.text_fields import Reach
from tokenkiln.formats.row_tables import column_as, serialised, types_of
from tokenkiln.index.rows import IndexedRows
from tokenkiln.records.columns import of_numpy, of_texts, read_column, to_numbers, to_values
from tokenkiln.records.hashing import ROW_GROUPS
from tokenkiln.records.paths import outer
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows_in_memory import Rows
from tokenkiln.records.shapes import to_array
from tokenkiln.store.stages import Facts

PLACE = "\0place"
"""A row's number in a list of sources and files, which stands for both until it is written."""
_TAKEN = ("source", "file", "line", "group", "split", "record", "text")
"""The last three are the names of further columns in a query."""


def column_types(rows: IndexedRows, indexes: Array) -> Iterator[Facts]:
    """Of the measures and of the kept columns, as `common_schema` takes them."""
    loaded = Rows(rows.view, indexes)
    kept = _kept_names(rows, loaded)
    measured = {
        name: layers for name, layers in _measures(rows, indexes).items() if name not in kept
    }
    for name, layers in measured.items():
        for kind in dict.fromkeys(values.type for _, values in layers):
            schema = serialised(pa.schema({name: kind}))
            yield {"names": [name], "schema": schema, "shape": None, "long": []}
    if kept:
        yield types_of(loaded, kept)


def origin_table(
    rows: IndexedRows, indexes: Array, schema: pa.Schema, places: dict[tuple[str, str], int]
) -> pa.Table:
    """PLACE, `line` and the schema's columns. It adds the rows' sources and files to `places`."""
    found = rows.origins.of(indexes)
    numbers = np.zeros(len(found.places), np.int32)
    for at in np.flatnonzero(np.bincount(found.numbers)).tolist():
        numbers[at] = places.setdefault(found.places[at], len(places))
    columns, names = [of_numpy(numbers[found.numbers]), of_numpy(found.lines)], [PLACE, "line"]
    if schema.names:
        loaded, measured = Rows(rows.view, indexes), _measures(rows, indexes)
        kept = _kept_names(rows, loaded)
        columns += [
            column_as(loaded, field)
            if field.name in kept
            else _joined(measured.get(field.name, []), field.type, len(indexes))
            for field in schema
        ]
        names += _published_names(schema.names, rows.has_tokens)
    return pa.table(columns, names)


def row_groups(rows: IndexedRows, indexes: Array) -> pa.Array:
    """Null where nothing was held out, and only a row's own content would decide its split."""
    if rows.groups:
        keys = np.fromfile(rows.groups.path, ROW_GROUPS)
        return of_numpy(keys["group"][np.searchsorted(keys["row"], indexes)])
    if not rows.has_groups:
        return pa.nulls(len(indexes), pa.uint64())
    groups = Rows(rows.view, indexes).groups(rows.split_by)
    is_known = np.array([group is not None for group in groups], bool)
    values = np.array([group or 0 for group in groups], np.uint64)
    return _joined(
        [(np.flatnonzero(is_known), of_numpy(values[is_known]))], pa.uint64(), len(groups)
    )


def with_places(table: pa.Table, places: Sequence[tuple[str, str]]) -> pa.Table:
    """With `source` and `file` in place of PLACE. Their dictionaries depend on the rows alone."""
    numbers = to_numbers(table[PLACE].combine_chunks())
    used = np.flatnonzero(np.bincount(numbers)).tolist()
    table = table.drop_columns(PLACE)
    for side, name in enumerate(("source", "file")):
        code_of = {text: n for n, text in enumerate(sorted({places[at][side] for at in used}))}
        codes = np.zeros(len(places), np.int32)
        codes[used] = [code_of[places[at][side]] for at in used]
        texts = of_texts(list(code_of)).cast(pa.string())
        column = pa.DictionaryArray.from_arrays(of_numpy(codes[numbers]), texts)
        table = table.add_column(side, name, column)
    return table


def _published_names(names: Sequence[str], has_tokens: bool) -> list[str]:
    """A name that is taken gets `row_` before it. SQL tells no letter cases apart."""
    taken, published = {*_TAKEN, *(["tokens"] if has_tokens else [])}, []
    for name in names:
        while name.lower() in taken:
            name = f"row_{name}"
        taken.add(name.lower())
        published.append(name)
    return published


def _kept_names(rows: IndexedRows, loaded: Rows) -> list[str]:
    if rows.kept == () or not len(loaded):
        return []
    names = loaded.names() if rows.kept is None else list(rows.kept)
    of_record = {SIDE}
    if rows.reader:
        of_record.update(
            name if rows.kept else outer(name)
            for row in loaded.dicts()
            for name in rows.reader.text_columns(row, Reach.EVERYTHING)
        )
    return [name for name in names if name not in of_record]


def _measures(rows: IndexedRows, indexes: Array) -> dict[str, list[tuple[Array, pa.Array]]]:
    """For each, the layers' values and the positions of the rows that have them, oldest first.

    Only what steps measured is read, so no text of a row can get in under a measure's name.
    """
    generations, shard = [], rows.view.shard
    for overlays in rows.measures:
        generations.append((overlays, indexes))
        if shard.origin:
            indexes, shard = shard.parents_of(indexes), shard.origin
    found: dict[str, list[tuple[Array, pa.Array]]] = {}
    for overlays, wanted in reversed(generations):
        for overlay in overlays:
            if rows.has_tokens and overlay.column == "tokens":
                continue
            having, values = read_column(overlay.file.path)
            if not values.type.num_fields:  # an embedding would be most of the index
                at = np.searchsorted(having, wanted).clip(max=len(having) - 1)
                mine = np.flatnonzero(having[at] == wanted)
                found.setdefault(overlay.column, []).append((mine, values.take(of_numpy(at[mine]))))
    return found


def _joined(layers: Sequence[tuple[Array, pa.Array]], kind: pa.DataType, count: int) -> pa.Array:
    """Each row's value in the last layer that has one, or else a null."""
    parts, chosen = [pa.nulls(1, kind)], np.zeros(count, np.int64)
    for positions, values in layers:
        chosen[positions] = sum(map(len, parts)) + np.arange(len(positions))
        parts.append(to_array(to_values(values), kind) if kind == pa.json_() else values.cast(kind))
    return pa.concat_arrays(parts).take(of_numpy(chosen))
