"""The settings of the flows that write token ids."""

from typing import Literal

from pydantic import Field

from tokenkiln.recipes import Recipe
from tokenkiln.tokenizers.spec import TokenizerSetting


class TokenRecipe(Recipe):
    """What the flows that write shuffled, split token ids add."""

    tokenizer: TokenizerSetting = Field(
        title="Tokenizer",
        description="A hub name, a file, a folder or a URL.",
        examples=["openai-community/gpt2"],
    )
    seed: int = Field(42, ge=0, lt=2**64, title="Seed", description="Decides the shuffle.")
    test_fraction: float = Field(
        0.0,
        ge=0,
        lt=1,
        title="Test fraction",
        description="The share of records held out in the test split.",
    )
    files_per_split: int | None = Field(
        None,
        gt=0,
        le=99_999,
        title="Files per split",
        description="How many token files a split has. By default, one for each 250M tokens.",
    )
    dedup: Literal["none", "exact"] = Field(
        "none",
        title="Deduplication",
        description="Which duplicates to drop. They are counted either way.",
    )
