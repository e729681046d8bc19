"""The step `top`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from tokenkiln.base.settings import Count
from tokenkiln.records.views import View
from tokenkiln.steps.quotas import Filling, Quota, Ranking
from tokenkiln.steps.ranks import ByValue
from tokenkiln.steps.rules import Rule
from tokenkiln.steps.step import Columns, CorpusOperation, Run, Step


class Top(Step):
    """Keep the rows with the highest values in a column. The others are dropped as `not_top`.

    A row with no value ranks last. Ties are broken by a hash of the content.
    """

    name = "top"
    only_judges = True
    of: str = Field(min_length=1, description="The column of numbers or dates that ranks the rows.")
    rows: Count | None = Field(None, description="How many to keep.")
    fraction: float | None = Field(
        None, gt=0, le=1, description="Or the share to keep, rounded up."
    )
    per: Columns | None = Field(None, description="Keep that many for each value of these columns.")
    lowest: bool = Field(False, description="Keep the lowest values, as of a perplexity.")

    @property
    def fills_quota(self) -> bool:
        return True

    @property
    def chooses_by(self) -> Sequence[str]:
        return [self.of, *(self.per or ())]

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        ranking = GroupRanks(self.of, self.lowest, tuple(self.per or ()))
        size = (
            f"{self.rows:,} rows" if self.rows else f"{100 * (self.fraction or 1):g}% of the rows"
        )
        group = f" for its {', '.join(f'`{name}`' for name in self.per)}" if self.per else ""
        end = "lowest" if self.lowest else "highest"
        words = f"It is not among the {size} with the {end} `{self.of}`{group}."
        return [Filling(ranking, Quota(self.rows, self.fraction), Rule("not_top", words, self.of))]

    def published(self) -> dict[str, Any]:
        return {"of": self.of, "per": self.per}

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.fraction is None) == (self.rows is None):
            raise ValueError("give either `rows`, such as 1000, or `fraction`, such as 0.1.")
        return self


@dataclass(frozen=True)
class GroupRanks(ByValue, Ranking):
    name = "rank"
    per: tuple[str, ...]

    def reads(self, view: View) -> Collection[str]:
        return [*self.per, *super().reads(view)]
