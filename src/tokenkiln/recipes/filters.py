"""The recipe's `filters`."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from tokenkiln.base.settings import Settings
from tokenkiln.sources.specs import ReferenceSource
from tokenkiln.steps.user.find import beside_recipe


class QualityFilter(Settings):
    """A classifier trained on the user's own examples."""

    good: list[ReferenceSource] = Field(
        min_length=1,
        title="Good examples",
        description="Sources of records like those to keep.",
        examples=[["good.jsonl"]],
    )
    bad: list[ReferenceSource] = Field(
        min_length=1,
        title="Bad examples",
        description="Sources of records like those to drop.",
        examples=[["bad.jsonl"]],
    )
    threshold: float = Field(
        0.5,
        gt=0,
        lt=1,
        title="Threshold",
        description="A record that is less likely than this to be good is dropped.",
    )


class Filters(Settings):
    """Reasons to drop a record. Each is off until it is set."""

    min_characters: int | None = Field(
        None, gt=0, title="Fewest characters", description="Drop shorter records."
    )
    max_characters: int | None = Field(
        None, gt=0, title="Most characters", description="Drop longer records."
    )
    min_words: int | None = Field(
        None,
        gt=0,
        title="Fewest words",
        description="Drop records with fewer. In unspaced scripts, each character is a word.",
    )
    max_repeated_fraction: float | None = Field(
        None,
        ge=0,
        le=1,
        title="Most repetition",
        description="Drop records in which a greater share repeats earlier text. Try 0.5.",
    )
    max_symbol_fraction: float | None = Field(
        None,
        ge=0,
        le=1,
        title="Most symbols",
        description="Drop records with a greater share of punctuation and symbols. Try 0.4.",
    )
    languages: list[str] | None = Field(
        None, min_length=1, title="Languages", description="Keep only these, such as [en, zh]."
    )
    quality: QualityFilter | None = Field(
        None, title="Quality", description="Keep records like the `good` examples, not the `bad`."
    )
    function: Annotated[str, AfterValidator(beside_recipe)] | None = Field(
        None,
        title="Function",
        description="module:name or file.py:name. It is given a record, and returns True to keep.",
    )

    @model_validator(mode="after")
    def _lengths_leave_room(self) -> Self:
        if self.max_characters and (self.min_characters or 0) > self.max_characters:
            raise ValueError(
                f"`min_characters` is {self.min_characters} and `max_characters` is "
                f"{self.max_characters}, so no record could pass. Swap them."
            )
        return self
