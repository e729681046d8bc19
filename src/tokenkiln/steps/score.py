"""The step `score`: a classifier, a regressor, a reward model, or perplexity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.base.settings import NameOrLocation
from tokenkiln.models.heads import Classifier, scoring_head
from tokenkiln.models.inference import InferenceSettings
from tokenkiln.records.ragged import Array
from tokenkiln.steps.inference import Measuring, ModelInputs, PlacedModel, Results
from tokenkiln.steps.step import CorpusOperation, Listed, Operation, Run, Step

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


class Score(Step, InferenceSettings):
    """Add a model's score for each row, as transformers' own pipeline gives it."""

    name = "score"
    short = "model"
    model: NameOrLocation = Field(description="A hub name or a folder.")
    column: str = Field("score", min_length=1, description="Where the score goes.")
    label: str | None = Field(
        None,
        description="The class whose probability is the score. "
        "Default: the second of two, or else the likeliest.",
    )
    raw: bool = Field(False, description="The logit, with no sigmoid or softmax.")
    of: Listed[str] | None = Field(
        None, description="A column to read, or two to read as a pair. Default: the row's text."
    )

    @property
    def may_change_rows(self) -> bool:
        return False

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        if self.of is not None and len(self.of) not in (1, 2):
            raise RecipeError("score: `of` takes one column, or two for a pair of texts.")
        model = PlacedModel.find(run, self.model, self, scoring_head)
        inference = model.inference
        is_classifier = isinstance(inference.head, Classifier)
        config = inference.model.settings() if is_classifier else {"num_labels": 1}
        labels = _labels(config)
        function = _function(config, len(labels)) if is_classifier and not self.raw else "logit"
        chosen = self._chosen(labels)
        meaning = function if is_classifier else "perplexity"
        if len(labels) > 1:
            meaning += f" of {'the likeliest label' if chosen is None else labels[chosen]}"
        run.account.details.setdefault(self.name, {})[self.column] = {"meaning": meaning}
        texts = ModelInputs(
            tuple(self.of) if self.of else None,
            model.chunk_bytes,
            "",
            True,
            inference.has_chat_template,
        )
        write = partial(Scores, self.column, labels, chosen, function)
        return [Measuring(model, texts, self.name, self.column, write)]

    def published(self) -> dict[str, Any]:
        return super().published() | {"label": self.label, "of": self.of}

    def _chosen(self, labels: list[str]) -> int | None:
        if self.label is None:
            return len(labels) - 1 if len(labels) <= 2 else None
        for spelled in (labels, [label.lower() for label in labels]):
            if found := [
                at for at, label in enumerate(spelled) if label in (self.label, self.label.lower())
            ]:
                return found[0]
        raise RecipeError(
            f"score: the model {self.model} has no label '{self.label}'. "
            + suggestion(self.label, labels)
        )


def _labels(config: dict[str, Any]) -> list[str]:
    if named := config.get("id2label"):
        return [str(named[number]) for number in sorted(named, key=int)]
    return [f"LABEL_{number}" for number in range(config.get("num_labels", 2))]


def _function(config: dict[str, Any], labels: int) -> str:
    kind = config.get("problem_type")
    if kind == "regression":
        return "logit"
    return "sigmoid" if labels == 1 or kind == "multi_label_classification" else "softmax"


@dataclass(frozen=True)
class Scores(Operation):
    name = "scores"
    version = 2
    reads_text = False
    column: str
    labels: Sequence[str]
    chosen: int | None
    function: str
    results: Results

    def apply(self, batch: "Batch") -> None:
        rows, values = self.results.read()
        is_scored = Results.are_numbers(values)
        scores = self._scores(values[is_scored].astype(np.float64).reshape(-1, len(self.labels)))
        best = scores.argmax(axis=1)
        picked = scores[np.arange(len(scores)), best if self.chosen is None else self.chosen]
        is_second = np.diff(rows, prepend=-1) == 0
        for column, side in ((self.column, ~is_second), (f"{self.column}_rejected", is_second)):
            if column == self.column or side.any():
                on_side, places = side[is_scored], rows[is_scored & side].tolist()
                found = {column: self._rounded(picked[on_side]).tolist()}
                if len(self.labels) > 1:
                    found[f"{column}_label"] = [self.labels[at] for at in best[on_side]]
                for name, cells in found.items():
                    by_row = dict(zip(places, cells, strict=True))
                    batch.measure(name, list(map(by_row.get, batch.indexes.tolist())))
        if unscored := len(batch) - len(np.unique(rows[is_scored])):
            batch.facts["details"] = {"score": {self.column: {"null": unscored}}}

    def _rounded(self, scores: Array) -> Array:
        """Not near 0 or 1, where a reward model's very different logits would then tie."""
        is_near_an_end = (np.abs(scores - 0.5) > 0.499) & (self.function != "logit")
        return np.where(is_near_an_end, scores, scores.round(6))

    def _scores(self, logits: Array) -> Array:
        from scipy.special import expit, softmax

        if self.function == "logit" or not len(logits):
            return logits
        return np.asarray(expit(logits) if self.function == "sigmoid" else softmax(logits, axis=1))
