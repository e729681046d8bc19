"""Text to a tokenizer of its own."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from tokenkiln.base.summary import Summary
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import Product, publish
from tokenkiln.tasks.steps import read_sources
from tokenkiln.tasks.tokenizer_sample import draw_sample
from tokenkiln.tokenizers.encoder import Tokenizer
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import preparation
from tokenkiln.tokenizers.training import (
    OWN_SPECIALS,
    UNKNOWN,
    Algorithm,
    Design,
    Normalization,
    Whitespace,
    evaluate,
    training,
)

STAGES = ("load", "tally", "draw", "sample", "train", "tokenizer", "evaluate", "publish")


class TrainTokenizerRecipe(Recipe):
    """Text to a tokenizer of its own."""

    algorithm: Algorithm = Field(
        "bpe", title="Algorithm", description="bpe merges bytes; sentencepiece merges characters."
    )
    whitespace: Whitespace = Field(
        "lead",
        title="White space",
        description="A space joins the next word (lead) or the one before (trail).",
    )
    vocab_size: int = Field(
        32_000, le=2**22, title="Vocabulary size", description="Entries, special tokens included."
    )
    special_tokens: list[Annotated[str, StringConstraints(min_length=2)]] = Field(
        [], title="Special tokens", description="More of them, after the end, padding and start."
    )
    split_digits: bool = Field(
        False, title="Split digits", description="Make each digit a token of its own."
    )
    normalization: Normalization | None = Field(
        None, title="Normalisation", description="NFC or NFKC, applied before any text is encoded."
    )
    sample_bytes: int = Field(
        32 * 2**20, ge=2**14, title="Sample size", description="The most text to train on."
    )
    seed: int = Field(42, ge=0, lt=2**64, title="Seed", description="Decides the sample.")
    test_fraction: float = Field(
        0.1,
        ge=0,
        lt=1,
        title="Test fraction",
        description="The share of records held out, on which bytes per token is measured.",
    )
    split_by: str | None = Field(
        None, title="Split by", description="A column whose value decides a record's split."
    )

    @field_validator("normalization", mode="before")
    @classmethod
    def _in_any_case(cls, given: object) -> object:
        return given.upper() if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        tokens = [*OWN_SPECIALS.values(), *self.special_tokens]
        tokens += [UNKNOWN] * (self.algorithm == "sentencepiece")
        if twice := [token for token in self.special_tokens if tokens.count(token) > 1]:
            raise ValueError(f"special_tokens: {twice[0]} is there already. Leave it out.")
        if self.vocab_size < (least := 256 + len(tokens)):
            raise ValueError(
                f"vocab_size: {self.vocab_size} can't hold every byte and the special tokens. "
                f"Make it at least {least}."
            )
        if any(source.repeat > 1 for source in self.sources):
            raise ValueError("sources: a sample takes each text once. Use `weight`, not `repeat`.")
        if any(s.test_fraction is not None or s.validation_fraction for s in self.sources):
            raise ValueError("sources: this flow takes only the recipe's `test_fraction`.")
        if len({source.weight is None for source in self.sources}) > 1:
            raise ValueError("sources: give a `weight` to every source, or to none.")
        return self


@kiln_flow("train-tokenizer")
def train_tokenizer(recipe: TrainTokenizerRecipe, run: RunOptions | None = None) -> Summary:
    """Train a tokenizer on a sample of the sources, and measure it on held-out text."""
    design = Design(
        recipe.algorithm,
        recipe.whitespace,
        recipe.vocab_size,
        recipe.special_tokens,
        recipe.split_digits,
        recipe.normalization,
    )
    with open_kiln(recipe, run, STAGES) as kiln:
        corpus = read_sources(kiln, recipe)
        sample = draw_sample(
            kiln,
            recipe,
            corpus,
            most_bytes=recipe.sample_bytes,
            seed=recipe.seed,
            test_fraction=recipe.test_fraction,
        )
        trained = kiln.build(training(design, sample.file("train")))
        spec = TokenizerSpec(path=f"{recipe.algorithm}-{recipe.whitespace}")
        tokenizer = Tokenizer.of(kiln.build(preparation(spec, trained.files())), spec)
        measured = kiln.build(evaluate(tokenizer.encoder, sample.file("test")).about(spec.name))
        for entry in (trained, measured):
            kiln.account.note(entry)
        facts = {"tokenizer": {"name": tokenizer.name, **tokenizer.facts}}
        product = Product("train-tokenizer", trained.files(), sample.facts["splits"], facts)
        return publish(kiln, recipe, corpus, product)
