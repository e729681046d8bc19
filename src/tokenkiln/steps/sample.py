"""The step `sample`. A row's chance is a hash of its content, so no file or order decides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator
from xxhash import xxh3_64_intdigest

from tokenkiln.base.settings import Count
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import as_json, dump_json, without_nulls
from tokenkiln.records.views import View
from tokenkiln.steps.keep_rows.parse_values import numbers_in
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import CorpusOperation, Operation, Run, Step, Surveyed
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_LOTS = np.dtype([("lot", "<u8"), ("row", "<i8")])
_LOTS_FILE = "lots.bin"
_DIGIT_BITS = 16
_LOT_BITS = 48


class Sample(Step):
    """Keep a random share or number of the rows, the same in every run.

    The others are dropped as `not_sampled`.
    """

    name = "sample"
    fraction: float | None = Field(
        None, gt=0, le=1, description="The share to keep: `sample: 0.1`."
    )
    rows: Count | None = Field(None, description="Or exactly how many to keep: `sample: 1000`.")
    by: str | None = Field(None, description="Rows with one value here go or stay together.")
    seed: int = Field(0, ge=0, lt=2**63, description="Another seed gives another sample.")

    @classmethod
    def from_recipe(cls, given: Any, context: Any) -> Self:
        if isinstance(given, str | int | float):
            numbers = numbers_in(str(given))
            is_share = len(numbers) == 1 and numbers[0] <= 1 and str(given) != "1"
            given = {"fraction": float(numbers[0])} if is_share else {"rows": given}
        return super().from_recipe(given, context)

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        return [Sampling(Drawing(self.by, self.seed), self.fraction, self.rows)]

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.fraction is None) == (self.rows is None):
            raise ValueError("give either `fraction`, such as 0.1, or `rows`, such as 1000.")
        if self.by and self.rows:
            raise ValueError("`rows` would part rows that `by` holds together. Give `fraction`.")
        return self


@dataclass(frozen=True)
class Drawing(Operation):
    name = "draw"
    reads_text = False
    is_quick = True
    by: str | None
    seed: int

    def reads(self, view: View) -> Collection[str]:
        return [self.by] if self.by else view.content_columns

    def apply(self, batch: "Batch") -> None:
        batch.require([self.by] if self.by else [])
        cells = batch.values(self.by) if self.by else [None] * len(batch)
        rows = batch.dicts() if None in cells else cells
        contents = (
            dump_json(sorted(without_nulls(row).items()), as_json)
            if cell is None
            else str(cell).encode()
            for cell, row in zip(cells, rows, strict=True)
        )
        lots = np.empty(len(batch), _LOTS)
        lots["lot"] = [
            xxh3_64_intdigest(content, self.seed + 1) >> 64 - _LOT_BITS for content in contents
        ]
        lots["row"] = batch.indexes
        lots.tofile(batch.folder / _LOTS_FILE)


@dataclass(frozen=True)
class Sampling(CorpusOperation):
    drawing: Drawing
    fraction: float | None
    rows: int | None

    @property
    def survey(self) -> Operation:
        return self.drawing

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        below, ties = int((self.fraction or 1) * 2**_LOT_BITS), [0] * len(surveyed)
        if self.rows and self.rows < sum(layer.after.count or 0 for layer in surveyed):
            facts = run.build_all([last_lot(Surveyed.all_of(surveyed), self.rows)])[0].facts
            below, ties = facts["below"], facts["ties"]
        return [Choosing(layer.entry, below, n) for layer, n in zip(surveyed, ties, strict=True)]


@dataclass(frozen=True)
class Choosing(Operation):
    """Keeps the rows whose lot is below a bound, and the first few of those that are on it."""

    name = "sample"
    reads_text = False
    lots: Entry
    below: int
    ties: int

    def apply(self, batch: "Batch") -> None:
        drawn = np.fromfile(self.lots.file(_LOTS_FILE).path, _LOTS)
        lots = drawn["lot"][np.searchsorted(drawn["row"], batch.indexes)]
        is_dropped = lots >= self.below
        is_dropped[np.flatnonzero(lots == self.below)[: self.ties]] = False
        explain(batch, Rule("not_sampled", "It was not drawn for the sample."))
        batch.drop("not_sampled", is_dropped)


@stage("last_lot", version=1)
def last_lot(out: Path, shards: Sequence[Surveyed], wanted: int) -> Facts:
    """Found 16 bits at a time, from a histogram, so that no pass holds more than one shard."""
    below = 0
    for shift in range(_LOT_BITS - _DIGIT_BITS, -1, -_DIGIT_BITS):
        sizes = np.zeros(2**_DIGIT_BITS, np.int64)
        for lots in map(_lots_left, shards):
            digits = (lots[lots >= below] - below) >> shift
            sizes += np.bincount(digits[digits < len(sizes)], minlength=len(sizes))
        digit = int(np.searchsorted(np.cumsum(sizes), wanted, "right"))
        below, wanted = below + (digit << shift), wanted - int(sizes[:digit].sum())
    tied = np.cumsum([0, *(np.count_nonzero(lots == below) for lots in map(_lots_left, shards))])
    return {"below": below, "ties": np.diff(np.minimum(tied, wanted)).tolist()}


def _lots_left(shard: Surveyed) -> Array:
    drawn = np.fromfile(shard.entry.file(_LOTS_FILE).path, _LOTS)
    return drawn["lot"][~np.isin(drawn["row"], dropped_indexes(shard.verdicts))].astype(np.int64)
