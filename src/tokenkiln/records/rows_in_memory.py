"""A view's rows in memory, to be read a column at a time."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from tokenkiln.base.memory import known_of, shared
from tokenkiln.records.arrow_rows import read_table
from tokenkiln.records.columns import (
    PLAIN_TYPES,
    in_one_piece,
    of_texts,
    read_column,
    take,
    to_column,
    to_numbers,
    to_values,
)
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.paths import value_at, with_outer
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row, group_of, parse_row
from tokenkiln.records.shapes import EXACT_IN_A_FLOAT
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import GROUP, Overlay, View


class _Recorded(Ledger):
    def __init__(self) -> None:
        super().__init__()
        self.bad: list[tuple[int, str]] = []

    def reject(self, index: int, reason: Exception | str) -> None:
        self.bad.append((index, str(reason)))


Parsed = tuple[dict[int, Row], list[tuple[int, str]]]
_ROWS = "rows"


def parsed(shard: Shard) -> Parsed:
    """The good rows and the bad. Neighbouring steps share them, so they must not be changed."""
    ledger = _Recorded()
    return shared(shard, _ROWS, lambda: (dict(shard.rows(ledger, exact=True)), ledger.bad))


def _parsed_by_arrow(shard: Shard, like: Row) -> pa.Table | None:
    """JSON lines of plain columns, straight into buffers. None if Arrow refuses a line."""
    kinds = PLAIN_TYPES | {str: pa.large_string()}
    schema = pa.schema({name: kinds[type(value)] for name, value in like.items()})
    whole = pj.ReadOptions(use_threads=False, block_size=min(shard.size + 1, 2**30))
    with suppress(pa.ArrowException):
        return pj.read_json(pa.BufferReader(shard.read()), whole, pj.ParseOptions(schema))
    return None


def _parsed_strings(shard: Shard, column: str) -> tuple[Array, pa.Array]:
    rows = parsed(shard)[0]
    return np.array(list(rows), np.int64), of_texts([row.get(column) for row in rows.values()])


def plain_prototype(table: pa.Table, max_record_bytes: int) -> Row | None:
    """`prototype_of` a table's rows, if its buffers show that all of them are good."""
    kinds = {kind: plain for plain, kind in PLAIN_TYPES.items()} | {pa.large_string(): str}
    if table.nbytes > max_record_bytes / 2 or len(set(table.column_names)) < table.num_columns:
        return None
    for column in table.columns:
        if column.type not in kinds or column.null_count:
            return None
        if column.type == pa.int64():
            numbers = to_numbers(column.combine_chunks())
            if max(-int(numbers.min()), int(numbers.max())) > EXACT_IN_A_FLOAT:
                return None
    try:
        table.validate(full=True)  # its strings are UTF-8
    except pa.ArrowInvalid:
        return None
    return {field.name: kinds[field.type]() for field in table.schema}


def prototype_of(rows: Collection[Row]) -> Row | None:
    first = next(iter(rows), {})
    names, kinds = list(first), list(map(type, first.values()))
    if not set(kinds) <= {str, bool, int, float}:
        return None
    for row in rows:
        if list(map(type, row.values())) != kinds or list(row) != names:
            return None
    integers = (row[name] for name in names if type(first[name]) is int for row in rows)
    is_exact = max(map(abs, integers), default=0) <= EXACT_IN_A_FLOAT
    return {name: kind() for name, kind in zip(names, kinds, strict=True)} if is_exact else None


class Rows:
    """The shard is parsed only if a layer doesn't hold all that is asked for."""

    def __init__(self, view: View, indexes: Array | None = None) -> None:
        self.view = view
        self.indexes: Array = view.indexes() if indexes is None else indexes
        self._columns: dict[str, tuple[Array, pa.Array]] = {}

    def __len__(self) -> int:
        return len(self.indexes)

    def place(self, position: int) -> str:
        """The file and line of the row at this position."""
        return self.view.place(int(self.indexes[position]))

    def values(self, column: str) -> list[Any]:
        """None where a row lacks it. a.b is a nested column."""
        if (whole := self._from_one_layer(column)) is not None:
            return to_values(whole)
        if "." not in column and not self._layers(column):
            return [row.get(column) for row in self._base()]
        return [value_at(row, column) for row in self.dicts(with_outer([column]))]

    def strings(self, column: str) -> pa.Array:
        """Large strings, with a null where a row has anything else."""
        if (whole := self._from_one_layer(column)) is not None:
            return _as_strings(whole)
        if "." in column:
            return of_texts(self.values(column))
        if not self._layers(column):
            return self._strings_in_shard(column, self.indexes)
        parts: list[pa.Array] = []
        places, left = np.empty(len(self), np.int64), np.arange(len(self))
        for overlay in reversed(self._layers(column)):  # so that no replaced text is copied
            if len(left) or not parts:
                indexes, values = self._read(overlay)
                _, mine, theirs = np.intersect1d(self.indexes[left], indexes, True, True)
                places[left[mine]] = len(self) - len(left) + np.arange(len(mine))
                parts.append(_as_strings(take(values, theirs)))
                left = np.delete(left, mine)
        if len(left):
            places[left] = len(self) - len(left) + np.arange(len(left))
            parts.append(self._strings_in_shard(column, self.indexes[left]))
        joined = pa.concat_arrays(parts)
        del parts
        return take(joined, places)

    def _strings_in_shard(self, column: str, wanted: Array) -> pa.Array:
        if self.table is not None and column in self.table_columns:
            return take(_as_strings(in_one_piece(self.table[column])), wanted)
        shard = self.view.shard
        indexes, texts = self._in_buffers(column) or shared(
            shard, ("strings", column), partial(_parsed_strings, shard, column)
        )
        return take(_as_strings(texts), np.searchsorted(indexes, wanted))

    def names(self) -> list[str]:
        """The columns that any row has."""
        of_file: Iterable[str]
        if self.table is not None:
            of_file = self.table.column_names
        elif self.view.prototype and len(self):
            of_file = self.view.prototype
        else:
            of_file = chain.from_iterable(self._base())
        laid = (overlay.column for overlay in self.view.overlays if overlay.column != GROUP)
        return list(dict.fromkeys([*of_file, *laid]))

    def column(self, column: str) -> pa.Array:
        """In the type that a table or a step gave it, or else in the type of its values."""
        if (whole := self._from_one_layer(column)) is not None:
            return whole
        if self.table is not None and column in self.table_columns and not self._layers(column):
            return take(in_one_piece(self.table[column]), self.indexes)
        if not self._layers(column) and len(self) and (found := self._in_buffers(column)):
            values = take(found[1], np.searchsorted(found[0], self.indexes))
            return values.cast(pa.string()) if values.type == pa.large_string() else values
        return to_column(self.values(column), self.type_of(column))

    def type_of(self, column: str) -> pa.DataType | None:
        """What a table or a step first gave it, if that says more than JSON does."""
        if self.table is not None and column in self.table_columns:
            return self.table.schema.field(column).type
        kinds = (self._read(overlay)[1].type for overlay in self._layers(column))
        return next((kind for kind in kinds if kind not in (pa.null(), pa.json_())), None)

    def dicts(self, columns: Collection[str] | None = None) -> list[Row]:
        """New dicts, whose nested values are shared: copy those before changing them."""
        if columns is None:
            rows = list(map(dict, self._base()))
        else:
            rows = [{k: v for k, v in row.items() if k in columns} for row in self._base()]
        for overlay in self.view.overlays:
            if overlay.column != GROUP if columns is None else overlay.column in columns:
                mine, values = self._laid(overlay)
                for at, value in zip(mine.tolist(), to_values(values), strict=True):
                    rows[at][overlay.column] = value
        return rows

    def picked(self, columns: Sequence[str] | None) -> list[Row]:
        """With these columns, in this order, where a row has them. a.b becomes one of that name."""
        if columns is None:
            return self.dicts()
        rows = self.dicts(with_outer(columns))
        pairs = (((name, value_at(row, name), row) for name in columns) for row in rows)
        return [
            {name: v for name, v, row in pair if name in row or v is not None} for pair in pairs
        ]

    def groups(self, split_by: str | None) -> list[int | None]:
        """The group that a row inherited, or else that of its first value in `split_by`.

        The first, so that no cleaning moves a record to another split.
        """
        groups = self.values(GROUP) if self.is_layered(GROUP) else [None] * len(self)
        overlays = self.view.only([split_by]).overlays if split_by else ()
        for count in range(len(overlays) + 1):
            if split_by and None in groups:
                earlier = Rows(replace(self.view, overlays=overlays[:count]), self.indexes)
                pairs = zip(groups, earlier.values(split_by), strict=True)
                groups = [group_of(value) if group is None else group for group, value in pairs]
        return groups

    def is_flat(self, column: str) -> bool:
        """Whether it is known, without a look at the rows, to hold no list or object."""
        if not all(overlay.is_text for overlay in self._layers(column)):
            return False
        if self.table is not None and column in self.table_columns:
            kind = self.table.schema.field(column).type
            return not (kind.num_fields or isinstance(kind, pa.JsonType))
        return self.view.prototype is not None

    def is_layered(self, column: str) -> bool:
        return bool(self._layers(column))

    @cached_property
    def table(self) -> pa.Table | None:
        """The whole shard, if it is an Arrow table."""
        shard = self.view.shard
        return read_table(shard.read()) if shard.container == "arrow" else None

    @cached_property
    def table_columns(self) -> set[str]:
        return set() if self.table is None else set(self.table.column_names)

    def _in_buffers(self, column: str) -> tuple[Array, pa.Array] | None:
        """The good rows' indexes and a plain column, unless they are at hand as Python values."""
        shard, like, readable = self.view.shard, self.view.prototype or {}, self.view.readable
        if (
            column not in like
            or not readable
            or shard.container != "jsonl"
            or _ROWS in known_of(shard)
        ):
            return None
        table = shared(shard, "table", partial(_parsed_by_arrow, shard, like))
        indexes = np.frombuffer(readable.path.read_bytes(), np.int64)
        if table is None or len(table) != len(indexes):  # Arrow took a bad row
            return None
        return indexes, in_one_piece(table[column])

    def _base(self) -> list[Row]:
        return list(map(parsed(self.view.shard)[0].__getitem__, self.indexes.tolist()))

    def _laid(self, overlay: Overlay) -> tuple[Array, pa.Array]:
        """The positions of the rows that it has values for, and those values."""
        indexes, column = self._read(overlay)
        _, mine, theirs = np.intersect1d(self.indexes, indexes, True, return_indices=True)
        return mine, take(column, theirs)

    def _read(self, overlay: Overlay) -> tuple[Array, pa.Array]:
        """Once, since it may be compressed."""
        if overlay.file.digest not in self._columns:
            self._columns[overlay.file.digest] = read_column(overlay.file.path)
        return self._columns[overlay.file.digest]

    def _layers(self, column: str) -> list[Overlay]:
        return self._by_column.get(column, [])

    @cached_property
    def _by_column(self) -> dict[str, list[Overlay]]:
        layers: dict[str, list[Overlay]] = {}
        for overlay in self.view.overlays:
            layers.setdefault(overlay.column, []).append(overlay)
        return layers

    def _from_one_layer(self, column: str) -> pa.Array | None:
        if not (layers := self._layers(column)):
            return None
        indexes, values = self._read(layers[-1])
        at = np.searchsorted(indexes, self.indexes).clip(max=len(indexes) - 1)
        return take(values, at) if np.array_equal(indexes[at], self.indexes) else None


class Outline(Rows):
    """For what needs only the names and types of the file's columns. It seldom has to parse."""

    def __init__(self, view: View, indexes: Array) -> None:
        if like := view.prototype:  # text over text changes no type
            others = (o for o in view.overlays if not (o.is_text and like.get(o.column) == ""))
            view = replace(view, overlays=tuple(others))
        super().__init__(view, indexes)

    def _base(self) -> list[Row]:
        like = self.view.prototype
        return super()._base() if like is None else [like] * len(self)

    def _in_buffers(self, column: str) -> None:
        return None


class FewRows(Rows):
    """For a handful of good rows. It parses only their lines."""

    def _base(self) -> list[Row]:
        if self.view.shard.container != "jsonl":
            return super()._base()
        lines = self.view.shard.read().split(b"\n")
        return [parse_row(lines[index], exact=True) for index in self.indexes.tolist()]


def _as_strings(column: pa.Array) -> pa.Array:
    if column.type in (pa.string(), pa.large_string()):
        return column.cast(pa.large_string())
    may_hold_text = isinstance(column.type, pa.JsonType) or "string" in str(column.type)
    return of_texts(to_values(column) if may_hold_text else [None] * len(column))
