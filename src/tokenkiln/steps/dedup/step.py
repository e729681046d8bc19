"""The step `dedup`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tokenkiln.base.settings import NameOrLocation
from tokenkiln.models.heads import ENCODER, encoding_head
from tokenkiln.models.inference import InferenceSettings
from tokenkiln.sources.specs import ReferenceSource
from tokenkiln.steps.dedup.exact import ExactCopies
from tokenkiln.steps.dedup.lines import LineCopies
from tokenkiln.steps.dedup.near import NearCopies
from tokenkiln.steps.dedup.pairs import Comparing
from tokenkiln.steps.dedup.semantic import SEMANTIC_THRESHOLD, SemanticCopies
from tokenkiln.steps.dedup.substrings import RepeatedPassages
from tokenkiln.steps.inference import PlacedModel
from tokenkiln.steps.step import Columns, CorpusOperation, Listed, Run, Step

NEAR_THRESHOLD, MIN_WORDS = 0.8, 50


class Dedup(Step, InferenceSettings):
    """Drop the rows that copy an earlier one, in the order of the sources, files and rows."""

    name = "dedup"
    only_judges = True
    short = "method"
    method: Literal["exact", "near", "semantic", "lines", "substrings"] = Field(
        "exact",
        description="What counts as a copy. `lines` removes each line that stands earlier in the "
        "corpus, and `substrings` each passage. Both drop a document that has nothing else.",
    )
    prefer: str | None = Field(
        None,
        min_length=1,
        description="A column of numbers or dates. The copy with the highest value survives.",
    )
    min_words: int = Field(
        MIN_WORDS,
        ge=2,
        le=1000,
        description="For `substrings`, the shortest passage. In unspaced scripts, each character "
        "is a word.",
    )
    threshold: float | None = Field(
        None,
        ge=0.5,
        le=1,
        description="The least similarity of a copy. Default: 0.8 for `near`, 0.9 for `semantic`.",
    )
    by: Columns | None = Field(
        None, description="Compare these columns, and not the text. Rows with no value stay."
    )
    against: Listed[ReferenceSource] = Field(
        [], description="Sources whose rows count as earlier. They are read as they are."
    )
    model: NameOrLocation = Field(ENCODER, description="For `semantic`, the sentence encoder.")
    long_texts: Literal["start", "whole"] = Field(
        "whole", description="For `semantic`. With `start`, texts that begin alike are copies."
    )
    embeddings: str | None = Field(
        None, description="For `semantic`, a column of vectors to compare, in place of a model."
    )

    @model_validator(mode="after")
    def _options_have_a_use(self) -> Self:
        if self.method != "semantic" and (self.model != ENCODER or self.embeddings):
            raise ValueError("`model` and `embeddings` are for `method: semantic`. Set that too.")
        if self.threshold and self.method in ("exact", "lines", "substrings"):
            raise ValueError("`threshold` is for `method: near` or `semantic`. Set that too.")
        if self.min_words != MIN_WORDS and self.method != "substrings":
            raise ValueError("`min_words` is for `method: substrings`. Set that too.")
        if self.prefer and self.may_change_rows:
            raise ValueError(
                f"`prefer` chooses among whole rows, and `{self.method}` cuts text out of them. "
                "Put `dedup: {method: near, prefer: ...}` before it."
            )
        return self

    @property
    def may_change_rows(self) -> bool:
        return self.method in ("lines", "substrings")

    def published(self) -> dict[str, Any]:
        return super().published() | {"prefer": self.prefer}

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        by = tuple(self.by) if self.by else None
        passes: list[Comparing] = [(LineCopies if self.method == "lines" else ExactCopies)(by=by)]
        if self.method == "substrings":
            passes = [RepeatedPassages(self.min_words, by=by)]
        if self.method == "near":
            passes.append(NearCopies(self.threshold or NEAR_THRESHOLD, by=by))
        if self.method == "semantic":
            threshold = self.threshold or SEMANTIC_THRESHOLD
            if self.embeddings:  # the rows may have no text
                passes = [SemanticCopies(None, threshold, by=(self.embeddings,))]
            else:
                model = PlacedModel.find(run, self.model, self, encoding_head)
                passes.append(SemanticCopies(model, threshold, by=by))
        passes = [replace(each_pass, prefer=self.prefer) for each_pass in passes]
        if not self.against:
            return passes
        surveys = run.survey(self.against, [each_pass.survey for each_pass in passes])
        return [
            replace(each_pass, against=found)
            for each_pass, found in zip(passes, surveys, strict=True)
        ]
