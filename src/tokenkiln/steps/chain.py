"""Neighbouring operations on one shard: one task, and an entry for each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.records.layers import READABLE, Layer
from tokenkiln.records.views import GROUP, View
from tokenkiln.sources.row_reader import RowReader
from tokenkiln.steps.step import Operation
from tokenkiln.store.chains import Chain
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


def _holds(facts: Facts, operation: Operation, **_: object) -> bool:
    return operation.holds(facts)


@stage("layer", version=6, libraries=("pyarrow",), holds=_holds)
def write_layer(
    out: Path, view: View, operation: Operation, reader: RowReader | None, split_by: str | None
) -> Facts:
    from tokenkiln.steps.batch import Batch

    batch = Batch(out, view, reader, split_by)
    operation.apply(batch)
    return batch.close()


@dataclass(frozen=True)
class Scan(Operation):
    """Counts a shard's rows, and lists those that can be read."""

    name = "scan"
    version = 3
    reads_text = False
    is_quick = True
    cost = "small"

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.records.rows_in_memory import parsed, plain_prototype, prototype_of

        table, most = batch.table, batch.view.shard.max_record_bytes
        if table is not None and (like := plain_prototype(table, most)):
            np.arange(len(table)).tofile(batch.folder / READABLE)
            batch.facts["like"], batch.layer.read = like, len(table)
            return
        good, bad = parsed(batch.view.shard)
        np.array(list(good), np.int64).tofile(batch.folder / READABLE)
        for index, reason in bad:
            batch.layer.reject(index, reason)
        if batch.view.shard.container == "jsonl":
            batch.facts["like"] = prototype_of(good.values())
        batch.layer.read = len(good) + len(bad)


@dataclass(frozen=True)
class Requiring(Operation):
    """Fails the run if no row has one of the columns."""

    name = "columns"
    reads_text = False
    is_quick = True
    columns: tuple[str, ...]

    def reads(self, view: View) -> Sequence[str]:
        return self.columns

    def apply(self, batch: "Batch") -> None:
        batch.require(self.columns)


def layer_job(view: View, operation: Operation, chat: ChatReader, split_by: str | None) -> Job:
    """Its key holds the operation, and only the layers that this reads."""
    reader = operation.reader(view, chat) if operation.reads_text else None
    if (operation.makes_rows or operation.may_read_text) and not reader:
        with suppress(RecipeError):
            reader = operation.reader(view, chat)
    columns = operation.reads(view)
    if columns is not None:
        columns = [*columns, *(reader.reads(view) if reader else ())]
        columns += [GROUP, *filter(None, [split_by])] if operation.makes_rows else []
    narrow = view.only(columns)
    narrow = narrow.unjudged() if operation.is_quick else narrow
    job = write_layer(narrow, operation, reader, split_by if operation.makes_rows else None)
    job.cost = operation.cost
    return job


@dataclass
class Operations(Chain[list[list[Layer]]]):
    """Gives the layers of each part of the view. A later part has those since it was divided."""

    view: View
    operations: Sequence[tuple[str, Operation]]
    """Each with the recipe's key of its step."""
    chat: ChatReader
    split_by: str | None
    label: str
    size: int
    title: str = "scan"

    def follow(self, entry_of: Callable[[Job], Entry]) -> list[list[Layer]]:
        if self.view.readable is not None:
            return self._follow(self.view, self.operations, entry_of)
        job = layer_job(View(self.view.shard), Scan(), self.chat, None).of_step(Scan.name, "")
        scan = Layer.over(self.view, entry_of(job.about(self.label, self.size)))
        first, *others = self._follow(scan.after, self.operations, entry_of)
        return [[scan, *first], *others]

    def _follow(
        self,
        view: View,
        operations: Sequence[tuple[str, Operation]],
        entry_of: Callable[[Job], Entry],
    ) -> list[list[Layer]]:
        if not operations:
            return [[]]
        (step, operation), parts, stop = operations[0], [], 0
        while stop is not None:
            job = layer_job(view, operation, self.chat, self.split_by)
            job.of_step(operation.name, step, operation.subject).about(self.label, self.size)
            stop = (entry := entry_of(job)).facts["stop"]
            done, view = (view, view) if stop is None else view.divided_at(stop)
            layer = Layer.over(done, entry, step)
            first, *others = self._follow(layer.after, operations[1:], entry_of)
            parts += [[layer, *first], *others]
        return parts
