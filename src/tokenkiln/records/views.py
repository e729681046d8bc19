"""A view: a shard with the layers that steps have written over it. A shard is never rewritten."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from tokenkiln.records.ledger import dropped_indexes, is_among
from tokenkiln.records.paths import with_outer
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row
from tokenkiln.records.shards import Shard
from tokenkiln.store.files import UNKEYED, FileRef

Holds = Literal["text", "turns", "verdicts", "nested", "other"]
"""What a column holds. Verdicts say whether an answer is good."""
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


@dataclass(frozen=True)
class View:
    """Its key is the shard and the layers, so narrow it for a job. `Rows` loads it."""

    shard: Shard
    overlays: tuple[Overlay, ...] = ()
    verdicts: tuple[FileRef, ...] = ()
    window: tuple[int, int] = (0, _NO_END)
    """The indexes that it covers. A step that makes much of its rows divides a view."""
    file: str = field(default="", metadata=UNKEYED)
    surveyed: Mapping[str, Holds] = field(default_factory=dict, metadata=UNKEYED)
    """The columns in the file's first rows."""
    readable: FileRef | None = field(default=None, metadata=UNKEYED)
    """The indexes of the shard's good rows, once it has been scanned."""
    prototype: Row | None = field(default=None, metadata=UNKEYED)
    """A row of empty values, if all of the shard's have the same columns and plain types."""
    count: int | None = field(default=None, metadata=UNKEYED)
    """How many rows no verdict has dropped, once a job has counted them."""
    total: int = field(default=0, metadata=UNKEYED)
    """How many there were before any verdict."""
    earlier_measures: tuple[tuple[Overlay, ...], ...] = field(default=(), metadata=UNKEYED)
    """If steps made its rows: the measures of each view before, the latest first."""

    @property
    def is_sparse(self) -> bool:
        return self.count is not None and 2 * self.count < self.total

    @property
    def is_bare(self) -> bool:
        """Whether it is its whole shard, as that lies."""
        return not (self.overlays or self.verdicts) and self.window == (0, _NO_END)

    @property
    def content_columns(self) -> list[str]:
        """Those that steps wrote, but for measures."""
        return [overlay.column for overlay in self.overlays if not overlay.is_measure]

    @property
    def measures(self) -> tuple[Overlay, ...]:
        """What built-in steps measured, without the hidden columns."""
        return tuple(o for o in self.overlays if o.is_measure and not o.column.startswith("\0"))

    def only(self, columns: Collection[str] | None) -> "View":
        """Without the layers of other columns, which then stay out of a key. None is all."""
        if columns is None:
            return self
        wanted = with_outer(columns)
        return replace(self, overlays=tuple(o for o in self.overlays if o.column in wanted))

    def unjudged(self) -> "View":
        """For quick work, which a new threshold then doesn't repeat. It wastes half at most."""
        return self if self.is_sparse else replace(self, verdicts=())

    def for_encoding(self, columns: Collection[str] | None, split_by: str | None) -> "View":
        """No verdict that follows the last change of these columns is in its key."""
        view = self if columns is None else self.only([*columns, GROUP, *filter(None, [split_by])])
        kept = max((overlay.verdicts_before for overlay in view.overlays), default=0)
        return replace(view, verdicts=self.verdicts[:kept])

    def indexes(self) -> Array:
        """Of the rows that are left, in a view that has been scanned."""
        assert self.readable
        good = np.frombuffer(self.readable.path.read_bytes(), np.int64)
        good = good[slice(*np.searchsorted(good, self.window))]
        return good[~is_among(good, dropped_indexes(self.verdicts))]

    def divided_at(self, index: int) -> tuple["View", "View"]:
        def part(*window: int) -> View:
            view = replace(self, window=(window[0], window[1]))
            total = len(replace(view, verdicts=()).indexes())
            return replace(view, count=len(view.indexes()), total=total)

        return part(self.window[0], index), part(index, self.window[1])

    def place(self, index: int) -> str:
        return str(self.shard.position(index))
