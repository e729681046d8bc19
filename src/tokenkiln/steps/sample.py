"""The step `sample`. A row's chance is a hash of its content, so no file or order decides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator
from xxhash import xxh3_64_intdigest

from tokenkiln.base.settings import Count
from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.steps.keep_rows.parse_values import numbers_in
from tokenkiln.steps.quotas import Filling, Quota, Ranking
from tokenkiln.steps.ranks import row_bytes
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Columns, CorpusOperation, Operation, Run, Step

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_LOT_BITS = 48
_RULE = Rule("not_sampled", "It was not drawn for the sample.")


class Sample(Step):
    """Keep a random share or number of the rows, the same in every run.

    The others are dropped as `not_sampled`.
    """

    name = "sample"
    only_judges = True
    fraction: float | None = Field(
        None, gt=0, le=1, description="The share to keep: `sample: 0.1`."
    )
    rows: Count | None = Field(None, description="Or exactly how many to keep: `sample: 1000`.")
    per: Columns | None = Field(
        None, description="Keep that many, or that share, for each value of these columns."
    )
    by: str | None = Field(None, description="Rows with one value here go or stay together.")
    seed: int = Field(0, ge=0, lt=2**63, description="Another seed gives another sample.")

    @classmethod
    def from_recipe(cls, given: Any, context: Any) -> Self:
        if isinstance(given, str | int | float):
            numbers = numbers_in(str(given))
            is_share = len(numbers) == 1 and numbers[0] <= 1 and str(given) != "1"
            given = {"fraction": float(numbers[0])} if is_share else {"rows": given}
        return super().from_recipe(given, context)

    @property
    def fills_quota(self) -> bool:
        return bool(self.rows or self.per)

    @property
    def chooses_by(self) -> Sequence[str]:
        return [*(self.per or ()), *filter(None, [self.by])]

    def operations(self, run: Run) -> Sequence[Operation | CorpusOperation]:
        if self.fraction and not self.per:
            return [DrawingAlone(self.fraction, self.by, self.seed)]
        drawing = Drawing(self.seed, tuple(self.per or ()))
        return [Filling(drawing, Quota(self.rows, self.fraction), _RULE)]

    def published(self) -> dict[str, Any]:
        return {"by": self.by, "per": self.per}

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.fraction is None) == (self.rows is None):
            raise ValueError("give either `fraction`, such as 0.1, or `rows`, such as 1000.")
        if self.by and self.rows:
            raise ValueError("`rows` would part rows that `by` holds together. Give `fraction`.")
        if self.by and self.per:
            raise ValueError("`per` would part rows that `by` holds together. Give one of them.")
        return self


@dataclass(frozen=True)
class Drawing(Ranking):
    name = "draw"
    version = 2
    reads_text = False
    seed: int
    per: tuple[str, ...]

    def reads(self, view: View) -> Collection[str]:
        return [*self.per, *view.content_columns]

    def ranks(self, batch: "Batch") -> Array:
        return _lots(batch, None, self.seed)


@dataclass(frozen=True)
class DrawingAlone(Operation):
    """Each row by its own lot, so that a refresh changes no old row's fate."""

    name = "sample"
    version = 2
    reads_text = False
    fraction: float
    by: str | None
    seed: int

    def reads(self, view: View) -> Collection[str]:
        return [self.by] if self.by else view.content_columns

    def apply(self, batch: "Batch") -> None:
        batch.require([self.by] if self.by else [])
        explain(batch, _RULE)
        lots = _lots(batch, self.by, self.seed)
        batch.drop(_RULE.reason, lots >= int(self.fraction * 2**_LOT_BITS))


def _lots(batch: "Batch", by: str | None, seed: int) -> Array:
    cells = batch.values(by) if by else [None] * len(batch)
    rows = batch.dicts() if None in cells else [{}] * len(cells)
    contents = (
        row_bytes(row) if cell is None else str(cell).encode()
        for cell, row in zip(cells, rows, strict=True)
    )
    lots = [xxh3_64_intdigest(content, seed + 1) >> 64 - _LOT_BITS for content in contents]
    return np.array(lots, np.uint64)
