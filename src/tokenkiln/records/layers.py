"""A layer: what one job wrote over a view. New or replaced columns, verdicts, or new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tokenkiln.records.ledger import (
    BAD_ROW,
    VERDICTS,
    Ledger,
    dropped_indexes,
    is_among,
    verdicts_of,
)
from tokenkiln.records.ragged import Array
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import GROUP, Overlay, View
from tokenkiln.store.stages import Facts
from tokenkiln.store.workspace import Entry

READABLE = "readable.rows"
_PARENTS, _CHANGED = "parents.rows", "changed.rows"


class LayerWriter(Ledger):
    """A ledger that can write columns too."""

    def __init__(self, out: Path) -> None:
        super().__init__(out)
        self.folder = out
        self._columns: list[tuple[str, bool, bool]] = []
        self._changed: list[Array] = []
        self._problems: list[tuple[int, Exception | str]] = []
        self._stop: int | None = None

    def stop_at(self, index: int) -> None:
        """Leave the rows from this one on to another job, with any verdicts on them."""
        self._stop = index
        self._problems = [problem for problem in self._problems if problem[0] < index]
        self._forget_from(index)

    def reject(self, index: int, reason: Exception | str) -> None:
        self.drop(index, BAD_ROW)
        self._problems.append((index, reason))

    def write(
        self, column: str, indexes: Array, values: Sequence[Any] | Any, *, is_measure: bool = False
    ) -> None:
        """With no rows it writes nothing, so a step that changes nothing is in no later key."""
        from tokenkiln.records.columns import to_column, write_column

        if len(indexes):
            array = to_column(values)
            write_column(self.folder / f"{len(self._columns)}.arrow", indexes, array)
            self._columns.append((column, str(array.type).endswith("string"), is_measure))
            self._changed += [] if is_measure else [indexes]

    def begin_shard(self, parents: Array, groups: Sequence[int | None]) -> None:
        """Replace the rows by new ones. Columns that are written after this are theirs."""
        parents.astype(np.int64).tofile(self.folder / _PARENTS)
        np.arange(len(parents)).tofile(self.folder / READABLE)
        known = np.flatnonzero([group is not None for group in groups])
        self.write(
            GROUP,
            known,
            np.array([groups[at] for at in known.tolist()], np.uint64),
            is_measure=True,
        )

    def close(self) -> Facts:
        if self._changed and not (self.folder / _PARENTS).exists():
            np.unique(np.concatenate(self._changed)).tofile(self.folder / _CHANGED)
        for index, reason in self._problems:
            self._explain(index, reason)
        return super().close() | {"layers": self._columns, "stop": self._stop}


@dataclass(frozen=True)
class Layer:
    """An entry over a view. Only a row's first verdict counts."""

    entry: Entry
    before: View
    after: View
    dropped: dict[str, int]
    read: int
    """The shard's rows, if this is the first job that read it."""
    added: int
    changed: int
    step: str = ""
    """The recipe's key of the step that wrote it, if one did."""

    @classmethod
    def over(cls, view: View, entry: Entry, step: str = "") -> "Layer":
        dropped = {
            reason: len(indexes) for reason, indexes in verdicts_of(entry, view.verdicts).items()
        }
        read = entry.facts["read"] if view.count is None else 0
        left = (view.count or read) - sum(dropped.values())
        after = replace(view, count=left, total=view.total or read)
        if READABLE in entry.checksums:
            after = replace(after, readable=entry.file(READABLE), prototype=entry.facts.get("like"))
        if _PARENTS in entry.checksums:
            made = replace(Shard.of_file(entry.file(_PARENTS)), container="made", origin=view.shard)
            rows = made.size // 8
            after = View(made, file=view.file, readable=after.readable, count=rows, total=rows)
            inherited = {column for column, _, _ in entry.facts["layers"]}
            known = {k: v for k, v in view.surveyed.items() if k in inherited and v != "text"}
            measures = (view.measures, *view.earlier_measures)
            after = replace(after, surveyed=known, earlier_measures=measures)
        elif VERDICTS in entry.checksums:
            after = replace(after, verdicts=(*view.verdicts, entry.file(VERDICTS)))
        before = len(after.verdicts) if after.is_sparse else 0
        overlays = (
            Overlay(column, entry.file(f"{number}.arrow"), is_text, is_measure, before)
            for number, (column, is_text, is_measure) in enumerate(entry.facts.get("layers", ()))
        )
        after = replace(after, overlays=(*after.overlays, *overlays))
        changed = len(_changed(entry, after))
        return cls(entry, view, after, dropped, read, (after.count or 0) - left, changed, step)

    def verdicts(self) -> dict[str, Array]:
        """The indexes in `before` of the rows that it dropped, by reason."""
        return verdicts_of(self.entry, self.before.verdicts)

    def changed_indexes(self) -> Array:
        return _changed(self.entry, self.after)


def _changed(entry: Entry, after: View) -> Array:
    if _CHANGED not in entry.checksums:
        return np.empty(0, np.int64)
    indexes = np.fromfile(entry.path / _CHANGED, np.int64)
    return indexes[~is_among(indexes, dropped_indexes(after.verdicts))]
