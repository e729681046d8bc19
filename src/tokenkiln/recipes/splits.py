"""The settings that hold records out of training."""

from typing import Self

from pydantic import Field, model_validator

from tokenkiln.recipes.common import Recipe
from tokenkiln.records.hashing import TEST, VALIDATION, Fractions
from tokenkiln.sources.place import Place


class SplitRecipe(Recipe):
    """What the flows that write splits add."""

    validation_fraction: float = Field(
        0.0,
        ge=0,
        lt=1,
        title="Validation fraction",
        description="The share of records held out in the validation split.",
    )
    test_fraction: float = Field(
        0.0,
        ge=0,
        lt=1,
        title="Test fraction",
        description="The share of records held out in the test split.",
    )
    split_by: str | None = Field(
        None,
        title="Split by",
        description="A column, such as an id, whose value decides a record's split. "
        "By default, its content does.",
    )

    def fractions(self, source: Place) -> Fractions:
        """The source's own, and else the recipe's."""
        validation, test = source.validation_fraction, source.test_fraction
        return Fractions(
            self.validation_fraction if validation is None else validation,
            self.test_fraction if test is None else test,
        )

    @property
    def held_out_splits(self) -> list[str]:
        fractions = set(map(self.fractions, self.all_sources))
        return [split for split in (VALIDATION, TEST) if any(each.of(split) for each in fractions)]

    @model_validator(mode="after")
    def _some_are_left_to_train_on(self) -> Self:
        for source in self.all_sources:
            if (held_out := self.fractions(source).held_out) >= 1:
                raise ValueError(
                    f"`validation_fraction` and `test_fraction` add up to {held_out:g} for "
                    f"{source.label}, which leaves nothing to train on. Lower one."
                )
        return self
