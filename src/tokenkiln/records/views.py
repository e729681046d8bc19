"""A view: a shard with the layers that steps have written over it. A shard is never rewritten."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.ledger import Ledger, dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row, value_at
from tokenkiln.records.shards import Shard
from tokenkiln.store.files import UNKEYED, FileRef

_NO_END = 2**62
GROUP = "\0group"
"""A hidden column: the hash that decides a row's split, where its own text doesn't."""


@dataclass(frozen=True, slots=True)
class Overlay:
    """New values of one column, for some rows. The others keep what they had."""

    column: str
    file: FileRef
    is_text: bool = field(default=False, metadata=UNKEYED)
    is_measure: bool = field(default=False, metadata=UNKEYED)
    """A figure about the row, which is no part of what the row says."""
    verdicts_before: int = field(default=0, metadata=UNKEYED)
    """How many of the view's verdicts came before it, if those left under half of the rows."""

    def values(self) -> dict[int, Any]:
        from tokenkiln.records.columns import read_column, to_values

        indexes, column = read_column(self.file.path)
        return dict(zip(indexes.tolist(), to_values(column), strict=True))


@dataclass(frozen=True)
class View:
    """The one way to read rows. Its key is the shard and the layers, so narrow it for a job."""

    shard: Shard
    overlays: tuple[Overlay, ...] = ()
    verdicts: tuple[FileRef, ...] = ()
    window: tuple[int, int] = (0, _NO_END)
    """The indexes that it covers. A step that makes much of its rows divides a view."""
    file: str = field(default="", metadata=UNKEYED)
    surveyed: Mapping[str, bool] = field(default_factory=dict, metadata=UNKEYED)
    """The columns in the file's first rows, and whether each holds text."""
    readable: FileRef | None = field(default=None, metadata=UNKEYED)
    """The indexes of the shard's good rows, once it has been scanned."""
    prototype: Row | None = field(default=None, metadata=UNKEYED)
    """A row of empty values, if all of the shard's have the same columns and plain types."""
    count: int | None = field(default=None, metadata=UNKEYED)
    """How many rows no verdict has dropped, once a job has counted them."""
    total: int = field(default=0, metadata=UNKEYED)
    """How many there were before any verdict but the first `lasting`."""
    lasting: int = field(default=0, metadata=UNKEYED)
    """How many verdicts no job may ignore, since their rows belong elsewhere."""

    @property
    def is_sparse(self) -> bool:
        return self.count is not None and 2 * self.count < self.total

    @property
    def content_columns(self) -> list[str]:
        """Those that steps wrote, but for measures."""
        return [overlay.column for overlay in self.overlays if not overlay.is_measure]

    def only(self, columns: Collection[str] | None) -> "View":
        """Without the layers of other columns, which then stay out of a key. None is all."""
        if columns is None:
            return self
        wanted = {*columns, *(name.partition(".")[0] for name in columns)}
        return replace(self, overlays=tuple(o for o in self.overlays if o.column in wanted))

    def unjudged(self) -> "View":
        """For quick work, which a new threshold then doesn't repeat. It wastes half at most."""
        return self if self.is_sparse else replace(self, verdicts=self.verdicts[: self.lasting])

    def for_encoding(self, columns: Collection[str] | None, split_by: str | None) -> "View":
        """No verdict that follows the last change of these columns is in its key."""
        view = self if columns is None else self.only([*columns, GROUP, *filter(None, [split_by])])
        kept = max([self.lasting, *(overlay.verdicts_before for overlay in view.overlays)])
        return replace(view, verdicts=self.verdicts[:kept])

    def indexes(self) -> Array:
        """Of the rows that are left, in a view that has been scanned."""
        assert self.readable
        good = np.fromfile(self.readable.path, np.int64)
        good = good[slice(*np.searchsorted(good, self.window))]
        return good[~np.isin(good, dropped_indexes(self.verdicts))]

    def divided_at(self, index: int) -> tuple["View", "View"]:
        def part(*window: int) -> View:
            view = replace(self, window=(window[0], window[1]))
            total = len(replace(view, verdicts=self.verdicts[: self.lasting]).indexes())
            return replace(view, count=len(view.indexes()), total=total)

        return part(self.window[0], index), part(index, self.window[1])

    def place(self, index: int) -> str:
        return str(self.shard.position(index))

    def rows(
        self, ledger: Ledger, split_by: str | None = None, *, exact: bool = False
    ) -> Iterator[tuple[int, Row]]:
        """The rows that are left. One has GROUP if `split_by` or a step decides its split."""
        if not (self.overlays or self.verdicts or split_by or self.readable):
            return self.shard.rows(ledger, exact=exact)
        return self._layered_rows(
            self.shard.rows(ledger, exact=exact or bool(split_by)), ledger, split_by
        )

    def _layered_rows(
        self, rows: Iterator[tuple[int, Row]], ledger: Ledger, split_by: str | None
    ) -> Iterator[tuple[int, Row]]:
        gone = set(dropped_indexes(self.verdicts).tolist())
        layers = [(overlay.column, overlay.values()) for overlay in self.overlays]
        for index, row in rows:
            if index in gone or not self.window[0] <= index < self.window[1]:
                continue
            # Its first value, so that no cleaning moves a record.
            group = value_at(row, split_by) if split_by else None
            for column, values in layers:
                if index in values:
                    row[column] = values[index]
                    if split_by and group is None:
                        group = value_at(row, split_by)
            if split_by and GROUP not in row:
                if group is None or group == "":
                    ledger.reject(index, f"no value in '{split_by}', which `split_by` names")
                    continue
                row[GROUP] = xxh3_64_intdigest(str(group).encode())
            yield index, row


def carried(row: Row, columns: Sequence[str] | None, *read: str) -> Row:
    """What a row format holds beside a record. None is all but the columns that were `read`."""
    if columns is None:
        return {name: value for name, value in row.items() if name not in (GROUP, *read)}
    return {name: value_at(row, name) for name in columns}
