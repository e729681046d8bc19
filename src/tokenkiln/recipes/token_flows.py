"""The settings of the flows that write token ids."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from tokenkiln.base.settings import Count
from tokenkiln.recipes.filters import Filters
from tokenkiln.recipes.mixing import Mix, Phase, check_phase_names, source_weights
from tokenkiln.recipes.shorthand import filter_steps
from tokenkiln.recipes.splits import SplitRecipe
from tokenkiln.sources.specs import ReferenceSource
from tokenkiln.steps.decontaminate.step import Decontaminate
from tokenkiln.steps.dedup.step import NEAR_THRESHOLD, Dedup
from tokenkiln.steps.normalize import STRIP
from tokenkiln.steps.step import Step
from tokenkiln.tokenizers.spec import TokenizerSetting

_RUN_WORDS = 13


class TokenRecipe(SplitRecipe):
    """What the flows that write shuffled, split token ids add."""

    tokenizer: TokenizerSetting = Field(
        title="Tokenizer",
        description="A hub name, a file, a folder or a URL.",
        examples=["openai-community/gpt2"],
    )
    seed: int = Field(42, ge=0, lt=2**64, title="Seed", description="Decides the shuffle.")
    files_per_split: int | None = Field(
        None,
        gt=0,
        le=99_999,
        title="Files per split",
        description="How many token files a split has. By default, one for each 250M tokens.",
    )
    dedup: Literal["none", "exact", "near"] = Field(
        "none",
        title="Deduplication",
        description="Which duplicates to drop: none, exact, near. Exact ones are counted anyway.",
    )
    dedup_threshold: float = Field(
        NEAR_THRESHOLD,
        ge=0.5,
        le=1,
        title="Near threshold",
        description="For `dedup: near`, the least similarity that makes a record a duplicate.",
    )
    filters: Filters | None = Field(
        None,
        title="Filters",
        description=f"Which records to drop, by these keys: {', '.join(Filters.model_fields)}.",
    )
    decontaminate: list[ReferenceSource] = Field(
        [],
        title="Evaluation sets",
        description="Drop the records that share a run of words with these sources.",
    )
    decontaminate_words: int = Field(
        _RUN_WORDS,
        gt=0,
        le=1000,
        title="Words in a run",
        description="How long such a run is. In unspaced scripts, each character is a word.",
    )
    total_tokens: Count | None = Field(
        None,
        lt=2**62,
        title="Total tokens",
        description="Repeat or sample the sources to make the train split this large.",
    )
    mix: Mix | None = Field(
        None, title="Mix", description="Share the training tokens among a column's values."
    )
    phases: list[Phase] = Field(
        [],
        title="Phases",
        description="Training splits in place of train, in order, each with its size and weights.",
    )
    strip: bool = Field(
        False, title="Strip", description="Strip the white space around each text or message."
    )
    takes_documents: ClassVar[bool] = True

    @property
    def is_mixed(self) -> bool:
        return bool(self.mix or self.phases or self.total_tokens or self.all_sources[0].weight)

    def cleaning_steps(self) -> Iterator[tuple[str, Step]]:
        """The quotas that end `steps` come after the keys too, which would spoil their number."""
        steps, last = list(super().cleaning_steps()), len(self.steps)
        while last and self.steps[last - 1].fills_quota:
            last -= 1
        yield from (*steps[:last], *steps[len(self.steps) :])
        yield from self._steps_of_keys()
        yield from steps[last : len(self.steps)]

    def _steps_of_keys(self) -> Iterator[tuple[str, Step]]:
        if self.strip and self.takes_documents:
            yield "strip", STRIP
        if self.decontaminate:
            step = Decontaminate(sources=self.decontaminate, words=self.decontaminate_words)
            yield "decontaminate", step
        if self.filters:
            yield from filter_steps(self.filters)
        if self.dedup != "none":
            threshold = None if self.dedup == "exact" else self.dedup_threshold
            yield "dedup", Dedup(method=self.dedup, threshold=threshold)

    @model_validator(mode="after")
    def _options_have_their_keys(self) -> Self:
        if self.dedup != "near" and self.dedup_threshold != NEAR_THRESHOLD:
            raise ValueError(
                "`dedup_threshold` does nothing without the key `dedup: near`. Add that, or "
                "remove it. The step `dedup` has its own `threshold`."
            )
        if not self.decontaminate and self.decontaminate_words != _RUN_WORDS:
            raise ValueError(
                "`decontaminate_words` does nothing without the key `decontaminate`. Add that, or "
                "remove it. The step `decontaminate` has its own `words`."
            )
        return self

    @model_validator(mode="after")
    def _weights_are_whole(self) -> Self:
        if any(source.weight for source in self.sources):
            for number, source in enumerate(self.sources):
                if source.weight is None:
                    raise ValueError(
                        f"sources.{number} has no `weight`, and another source has. "
                        "Give every source one, or none."
                    )
                if source.repeat > 1:
                    raise ValueError(
                        f"sources.{number} has both `weight` and `repeat`. The weight decides how "
                        "often it is repeated, so remove one."
                    )
        return self

    @model_validator(mode="after")
    def _shares_are_set_once(self) -> Self:
        if not (key := "phases" if self.phases else "mix" if self.mix else None):
            return self
        for number, source in enumerate(self.sources):
            if source.weight or source.repeat > 1:
                raise ValueError(
                    f"sources.{number} has a `{'weight' if source.weight else 'repeat'}`, but "
                    f"`{key}` decides how often each record appears. Remove one."
                )
        if self.phases and self.total_tokens:
            raise ValueError("each of the `phases` has its own `total_tokens`. Remove the other.")
        check_phase_names(self.phases)
        if not (self.mix and self.mix.by):
            source_weights("mix.weights", self.mix.weights if self.mix else None, self.sources)
            for number, phase in enumerate(self.phases):
                source_weights(f"phases.{number}.weights", phase.weights, self.sources)
        return self
