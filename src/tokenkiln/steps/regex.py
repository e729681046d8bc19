"""The step `regex`."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from tokenkiln.steps.patterns import Expression, Pattern
from tokenkiln.steps.step import TextStep

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


class Regex(TextStep):
    """Replace every match of a regular expression."""

    name = "regex"
    short = "pattern"
    libraries = ("regex",)
    pattern: Expression = Field(
        description="In Python's syntax, with `\\p{...}` too. Flags go first, as in `(?im)`."
    )
    replacement: str = Field("", description="`\\1` and `\\g<name>` stand for groups.")

    def apply(self, batch: "Batch") -> None:
        pattern = Pattern(self.pattern)
        batch.rewrite(lambda texts: pattern.replaced_in(texts, self.replacement), self.columns)

    @model_validator(mode="after")
    def _replacement_fits(self) -> Self:
        import regex

        try:  # with an empty alternative, so that there is a match to expand
            regex.sub(f"{self.pattern}\n|", self.replacement, "")
        except (regex.error, IndexError) as error:
            raise ValueError(
                f"`replacement` doesn't fit the pattern: {error}. Double a literal backslash."
            ) from None
        return self
