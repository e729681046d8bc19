"""The step `lines`."""

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from tokenkiln.records.ragged import Array
from tokenkiln.steps.patterns import Expression, Pattern
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Listed, TextStep
from tokenkiln.steps.words import measured

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch


class Lines(TextStep):
    """Remove lines from each text. Blank lines stay, and a document left with no other goes."""

    name = "lines"
    short = "drop"
    libraries = ("regex", "unicodedata")
    drop: Listed[Expression] = Field([], description="Remove lines in which any of these is found.")
    keep: Listed[Expression] = Field([], description="Remove lines in which none of these is.")
    min_characters: int | None = Field(None, gt=0, description="Remove shorter lines.")
    max_characters: int | None = Field(None, gt=0, description="Remove longer lines.")
    min_words: int | None = Field(None, gt=0, description="Remove lines with fewer words.")
    unique: bool = Field(False, description="Remove lines that stand earlier in the same text.")

    def apply(self, batch: "Batch") -> None:
        explain(batch, Rule("no_lines", "Every line of the text was removed."))
        batch.keep_lines(self._is_kept, "no_lines", self.columns)

    def _is_kept(self, lines: "pa.Array", owners: Array) -> Array:
        import pyarrow.compute as pc

        from tokenkiln.records.columns import to_numbers

        lengths = to_numbers(pc.utf8_length(lines))
        stays = (lengths >= (self.min_characters or 0)) & (
            lengths <= (self.max_characters or 2**62)
        )
        for source in self.drop:
            stays &= ~Pattern(source).found_in(lines)
        if self.keep:
            stays &= np.any([Pattern(source).found_in(lines) for source in self.keep], axis=0)
        if self.min_words:
            stays &= measured(lines.to_pylist(), lambda words: words.counts) >= self.min_words
        if self.unique:
            keys = owners * len(lines) + to_numbers(lines.dictionary_encode().indices)
            is_first = np.zeros(len(lines), bool)
            is_first[np.unique(keys, return_index=True)[1]] = True
            stays &= is_first
        return np.asarray(stays)

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not any(value for name, value in self if name != "columns"):
            raise ValueError("say which lines go, as in {min_words: 3} or {drop: '^Read more'}.")
        return self
