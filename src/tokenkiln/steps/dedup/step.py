"""The step `dedup`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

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
from tokenkiln.steps.inference import PlacedModel
from tokenkiln.steps.step import Columns, CorpusOperation, Listed, Run, Step

NEAR_THRESHOLD = 0.8


class Dedup(Step, InferenceSettings):
    """Drop the rows that copy an earlier one, in the order of the sources, files and rows."""

    name = "dedup"
    only_judges = True
    short = "method"
    method: Literal["exact", "near", "semantic", "lines"] = Field(
        "exact",
        description="What counts as a copy. `lines` removes each line that stands earlier in the "
        "corpus, and drops a document that has no other.",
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
        if self.threshold and self.method in ("exact", "lines"):
            raise ValueError("`threshold` is for `method: near` or `semantic`. Set that too.")
        return self

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        by = tuple(self.by) if self.by else None
        passes: list[Comparing] = [(LineCopies if self.method == "lines" else ExactCopies)(by=by)]
        if self.method == "near":
            passes.append(NearCopies(self.threshold or NEAR_THRESHOLD, by=by))
        if self.method == "semantic":
            threshold = self.threshold or SEMANTIC_THRESHOLD
            if self.embeddings:  # the rows may have no text
                passes = [SemanticCopies(None, threshold, by=(self.embeddings,))]
            else:
                model = PlacedModel.find(run, self.model, self, encoding_head)
                passes.append(SemanticCopies(model, threshold, by=by))
        if not self.against:
            return passes
        surveys = run.survey(self.against, [each_pass.survey for each_pass in passes])
        return [
            replace(each_pass, against=found)
            for each_pass, found in zip(passes, surveys, strict=True)
        ]
