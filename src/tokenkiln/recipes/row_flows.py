"""The settings of the flows that write rows, in the input's order and with no tokenizer."""

from typing import Self

from pydantic import Field, model_validator

from tokenkiln.formats.export import RowFormat
from tokenkiln.recipes.common import KeptColumns
from tokenkiln.recipes.splits import SplitRecipe


class RowRecipe(SplitRecipe):
    keep_columns: KeptColumns = Field(
        "all", title="Columns to keep", description="The columns to write: a list, or all."
    )
    formats: list[RowFormat] = Field(
        ["parquet"], min_length=1, title="Formats", description="What to write: parquet, jsonl, hf."
    )

    @model_validator(mode="after")
    def _refuse_mixing(self) -> Self:
        if any(source.repeat != 1 or source.weight is not None for source in self.sources):
            raise ValueError(
                "this flow writes each row once, so a source takes no `repeat` or `weight`. "
                "Set them in the recipe that reads its output."
            )
        return self
