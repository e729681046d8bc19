"""What an operation is given: a shard's rows, and the layer to write over them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from tokenkiln.chat.read.record_text import Record, own_text
from tokenkiln.chat.read.text_fields import Reach
from tokenkiln.records.columns import of_texts, take, to_column, to_mask, with_texts
from tokenkiln.records.layers import LayerWriter
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, Dropped, Row, dump_json, without_nulls
from tokenkiln.records.rows_in_memory import Rows
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader, RowReader
from tokenkiln.steps.code import TextFormat, code_lines, formats_of
from tokenkiln.steps.text_changes import (
    TextChange,
    by_line,
    changed_rows,
    changed_strings,
    is_plain,
)
from tokenkiln.steps.words import in_parts
from tokenkiln.store.stages import Facts

__all__ = ["Batch", "TextChange", "each_text", "in_parts"]
Result = TypeVar("Result")
Label = TypeVar("Label")
_NAMES_LISTED = 99
_LAYER_BYTES, _ROW_COST = 48 * 2**20, 128


class Batch(Rows):
    """Positions and masks count the batch's own rows."""

    def __init__(
        self, out: Path, view: View, reader: RowReader | None, split_by: str | None
    ) -> None:
        super().__init__(view, None if view.readable else np.empty(0, np.int64))
        self.folder, self.layer = out, LayerWriter(out)
        self.facts: Facts = {}
        """For `conclude`. `details` and `warnings` go to the summary."""
        self._reader, self._split_by = reader, split_by

    @property
    def has_reader(self) -> bool:
        return self._reader is not None

    @property
    def reader(self) -> RowReader:
        assert self._reader, "set `reads_text`"
        return self._reader

    @cached_property
    def records(self) -> list[Record]:
        """Asking for them drops the rows that have none, so ask before reading anything else."""
        is_table, records, kept = self.view.shard.container != "jsonl", [], []
        is_document = isinstance(self.reader, DocumentReader)
        for index, row in zip(self.indexes.tolist(), self.dicts(), strict=True):
            try:
                records.append(
                    self.reader.record(without_nulls(row) if is_table and not is_document else row)
                )
                kept.append(index)
            except BadRow as bad:
                self.layer.reject(index, bad)
            except RecursionError:
                self.layer.reject(index, "nested too deeply; flatten the row")
            except Dropped as dropped:
                self.layer.drop(index, str(dropped))
        self.indexes = np.array(kept, np.int64)
        return records

    def texts(self, wording: Callable[[Record], str] = own_text) -> list[str]:
        """A document's text, or a conversation's without what many rows share."""
        if isinstance(self.reader, DocumentReader) and not self.reader.is_either:
            return list(self.text_array().to_pylist())
        return list(map(wording, self.records))

    def text_array(self) -> pa.Array:
        """`texts` as large strings. It drops the rows that have none, as `records` does."""
        if isinstance(self.reader, DocumentReader):
            texts = self.strings(self.reader.field)
            if not texts.null_count:
                return texts
        return of_texts(list(map(own_text, self.records)))

    def formats(self) -> list[TextFormat]:
        """For the functions of `steps.code`. The operation must read `FORMAT_COLUMNS`."""
        return formats_of(self)

    def each_group(self, labels: Sequence[Label]) -> Iterator[Label]:
        """Each different label, while the batch holds only the rows that have it."""
        indexes = self.indexes
        for label in dict.fromkeys(labels):
            self.indexes = indexes[[of_row == label for of_row in labels]]
            yield label
        self.indexes = indexes

    def spelling(self, column: str) -> str:
        """The rows' own name for a column, where they have it in one other letter case."""
        if self.is_layered(column) or column in (names := self.names()):
            return column
        alike = [name for name in names if name.strip().lower() == column.strip().lower()]
        return alike[0] if len(alike) == 1 else column

    def require(self, columns: Collection[str]) -> None:
        """The run fails if no row of any shard has one of these."""
        laid = {overlay.column for overlay in self.view.overlays}
        names = self.names() if set(columns) - laid else []
        lacking = [
            name
            for name in columns
            if name not in (*laid, *names) and all(value is None for value in self.values(name))
        ]
        self.facts["lacks"] = [*self.facts.get("lacks", ()), *lacking]
        if lacking:
            self.facts["has"] = names[:_NAMES_LISTED]

    def measure(self, column: str, values: Sequence[Any] | Array | pa.Array) -> None:
        """Add a figure about each row. Tokenising doesn't depend on it."""
        self.layer.write(column, self.indexes, values, is_measure=True)

    def write(self, column: str, values: Sequence[Any] | Array | pa.Array) -> None:
        """Add or replace a column of every row."""
        self.layer.write(column, self.indexes, values)

    def update(self, changes: Sequence[Mapping[str, Any]]) -> None:
        """Add or replace, in each row, the columns that its mapping has."""
        self._write_rows(self.indexes, changes)

    def drop(self, reason: str, is_dropped: Sequence[bool] | Array) -> None:
        """Of several reasons for one row, the first counts."""
        self.layer.drop_all(self.indexes[np.asarray(is_dropped, bool)], reason)

    def rewrite(
        self,
        change: TextChange,
        columns: Collection[str] | None = None,
        reach: Reach | None = Reach.CONTENT,
        beside: Collection[str] | None = (),
    ) -> None:
        """Change the text in place, or else `columns`; and with `beside`, these (None: all) too.

        With no `reach`, it changes every string at any depth, in JSON that a string holds too.
        """
        self.require(columns or ())
        field = self._reader.field if isinstance(self._reader, DocumentReader) else None
        more = self.names() if beside is None else beside
        if columns is None and field is None:
            rows = self.dicts()
            depth = Reach.EVERYTHING if reach is None else reach
            of_text = [self.reader.text_columns(row, depth) for row in rows]
            others = [[name for name in more if name not in names] for names in of_text]
            return self.update(changed_rows(rows, of_text, change, reach, others))
        texts = set(columns or filter(None, [field]))
        nested: dict[int, list[str]] = {}
        for name in dict.fromkeys([*(columns or filter(None, [field])), *more]):
            strings = self.strings(name)
            is_flat = to_mask(strings.is_valid()) if name == field else is_plain(strings)
            is_flat &= "." not in name or name in self.names()
            if is_flat.any():
                at, new = changed_strings(strings, np.flatnonzero(is_flat), change)
                self.layer.write(name, self.indexes[at], new)
            for position in np.flatnonzero(~is_flat).tolist():
                nested.setdefault(position, []).append(name)
        if nested:
            indexes, names = self.indexes[sorted(nested)], [nested[at] for at in sorted(nested)]
            rows = Rows(self.view, indexes).dicts()
            of_text = [[name for name in row if name in texts] for row in names]
            others = [[name for name in row if name not in texts] for row in names]
            self._write_rows(indexes, changed_rows(rows, of_text, change, reach, others))
        return None

    def keep_lines(
        self,
        is_kept: Callable[[pa.Array, Array], Array],
        reason: str | None,
        columns: Collection[str] | None = None,
        *,
        spares_code: bool = False,
    ) -> None:
        """Remove lines, as `by_line` does. A document that loses them all is dropped for `reason`.

        With no reason, a text that would lose them all stays whole.
        """

        def shortened(texts: pa.Array) -> pa.Array:
            is_spared = partial(code_lines, formats=None) if spares_code else None
            new, is_emptied = by_line(texts, is_kept, is_spared)
            whole = np.flatnonzero(is_emptied & (reason is None))
            return with_texts(new, whole, take(texts, whole))

        if columns is not None or reason is None or not isinstance(self.reader, DocumentReader):
            for is_code in self.each_group([spares_code and f == "code" for f in self.formats()]):
                if not is_code:
                    self.rewrite(shortened, columns)
            return None
        texts, reader = self.text_array(), self.reader
        is_spared = partial(code_lines, formats=self.formats()) if spares_code else None
        new, is_emptied = by_line(texts, is_kept, is_spared)
        self.drop(reason, is_emptied)
        at, new = changed_strings(texts, np.arange(len(texts)), lambda _: new)
        if "." not in reader.field:
            return self.layer.write(reader.field, self.indexes[at], new)
        rows = Rows(self.view, self.indexes[at]).dicts()
        return self._write_rows(self.indexes[at], list(map(reader.holding, rows, new.to_pylist())))

    def until_full(self, results: Iterable[Result]) -> list[Result]:
        """A result for each row, until they fill a layer. Further rows are left to another job."""
        taken, size = [], 0
        for result in results:
            taken.append(result)
            rows = len(result) if isinstance(result, list) else 1
            size += len(dump_json(result, str)) + _ROW_COST * rows
            if size > _LAYER_BYTES and len(taken) < len(self):
                self.layer.stop_at(int(self.indexes[len(taken)]))
                self.indexes = self.indexes[: len(taken)]
                break
        return taken

    def expand(self, lists: Iterable[list[Row]], reason: str) -> None:
        """Replace each row by its own list of rows. One that has none is dropped for `reason`."""
        made = lists if isinstance(lists, list) else self.until_full(lists)
        counts = np.array(list(map(len, made)), np.int64)
        self.drop(reason, counts == 0)
        parents, rows = (
            np.repeat(np.arange(len(self)), counts),
            [r for children in made for r in children],
        )
        groups = self._groups()
        self.layer.begin_shard(self.indexes[parents], [groups[at] for at in parents.tolist()])
        self._write_rows(np.arange(len(rows)), rows, parents)

    def close(self) -> Facts:
        return self.facts | self.layer.close()

    def _write_rows(
        self, indexes: Array, rows: Sequence[Mapping[str, Any]], parents: Array | None = None
    ) -> None:
        for name, having in _in_each_rows_order(rows):
            values = [rows[at][name] for at in having]
            if parents is not None and self.view.shard.container != "jsonl":
                inherited = self.values(name)
                if values == [inherited[at] for at in parents[having].tolist()]:
                    values = take(self.column(name), parents[having])  # with the table's own type
            self.layer.write(name, indexes[having], to_column(values, self.type_of(name)))

    def _groups(self) -> list[int | None]:
        """What decides each row's split, which the rows made from it inherit."""
        groups = self.groups(self._split_by)
        if self._split_by or None not in groups:  # a later step may add that column
            return groups

        def by_content(row: Row) -> int:
            with suppress(BadRow, Dropped):
                if self._reader:
                    return self._reader.group(self._reader.record(row))
            return xxh3_64_intdigest(dump_json(row, str))

        pairs = zip(groups, self.dicts(), strict=True)
        return [by_content(row) if group is None else group for group, row in pairs]


def _in_each_rows_order(rows: Sequence[Mapping[str, Any]]) -> list[tuple[str, list[int]]]:
    """Columns and the rows that have them. A name recurs where rows order their keys otherwise.

    So a row's keys keep their order, whichever rows share its shard.
    """
    columns: list[tuple[str, list[int]]] = []
    places: dict[str, list[int]] = {}
    known: dict[tuple[str, ...], list[list[int]]] = {}
    for at, row in enumerate(rows):
        if (lists := known.get(names := tuple(row))) is None:
            lists, last = known.setdefault(names, []), -1
            for name in names:
                last = next((place for place in places.get(name, ()) if place > last), len(columns))
                if last == len(columns):
                    places.setdefault(name, []).append(last)
                    columns.append((name, []))
                lists.append(columns[last][1])
        for having in lists:
            having.append(at)
    return columns


def each_text(change: Callable[[str], str], sieve: str = "") -> TextChange:
    """For a change that has no Arrow kernel. It gets only texts in which RE2 finds `sieve`."""

    def changed(texts: pa.Array) -> pa.Array:
        at = np.flatnonzero(to_mask(pc.match_substring_regex(texts, sieve)))
        return with_texts(texts, at, list(map(change, take(texts, at).to_pylist())))

    return changed
