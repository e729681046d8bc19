"""A curriculum's source of conversations, and how many of its rows go to SFT."""

import os
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from tokenkiln.base.errors import suggestion
from tokenkiln.base.settings import Settings
from tokenkiln.recipes.chat_flows import check_layout
from tokenkiln.recipes.sources import Source
from tokenkiln.sources.in_memory import is_table


class ConversationSource(Settings):
    """A source, and its share for SFT: by default, every row. The rest is pretraining text."""

    source: Source = Field(
        title="Source", description="In a recipe file, its keys may stand beside the others here."
    )
    name: str | None = Field(
        None, title="Name", description="What the index and `sft_rows_like` call this source."
    )
    sft_rows: int | None = Field(
        None, ge=0, title="SFT rows", description="Give exactly this many rows to SFT."
    )
    sft_fraction: float | None = Field(
        None, ge=0, le=1, title="SFT fraction", description="Give this share of the rows to SFT."
    )
    sft_rows_like: str | None = Field(
        None,
        title="SFT rows like",
        description="Give SFT as many rows as the source of this name has.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_flat_form(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike) or is_table(given):
            return {"source": given}
        if not isinstance(given, dict) or "source" in given:
            return given
        share = {key: value for key, value in given.items() if key in cls.model_fields}
        for key in map(str, given.keys() - share.keys()):
            if key.startswith("sft"):
                raise ValueError(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}")
        return share | {"source": {k: v for k, v in given.items() if k not in share or k == "name"}}

    @model_validator(mode="after")
    def _one_share(self) -> Self:
        check_layout(self.source)
        if [self.sft_rows, self.sft_fraction, self.sft_rows_like].count(None) < 2:
            raise ValueError("give only one of sft_rows, sft_fraction and sft_rows_like.")
        return self

    @property
    def is_shared(self) -> bool:
        """Whether some rows may go to pretraining."""
        return (self.sft_rows, self.sft_fraction, self.sft_rows_like) != (None, None, None)

    def wanted(self, rows: int, rows_by_name: Mapping[str | None, int]) -> int:
        """How many rows SFT asks for, given how many good ones this and each named source has."""
        if self.sft_rows_like is not None:
            return rows_by_name[self.sft_rows_like]
        if self.sft_fraction is not None:
            return round(self.sft_fraction * rows)
        return rows if self.sft_rows is None else self.sft_rows
