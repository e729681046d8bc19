"""How a recipe names a tokenizer."""

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tokenkiln.settings import NameOrLocation, Settings


class TokenizerSpec(Settings):
    """A tokenizer, and what to override in it."""

    path: NameOrLocation = Field(title="Path", description="A hub name, a file or a folder.")
    revision: str | None = Field(
        None, title="Revision", description="A branch, tag or commit on the hub. Default: main."
    )
    eos_token_id: int | None = Field(
        None, ge=0, title="End token id", description="Default: the tokenizer's own."
    )
    bos_token_id: int | None = Field(
        None, ge=0, title="Start token id", description="Default: the tokenizer's own."
    )
    pad_token_id: int | None = Field(
        None, ge=0, title="Padding token id", description="Default: the tokenizer's own."
    )
    check: Literal["sample", "all"] = Field(
        "sample",
        title="Check",
        description="How much of a fast engine's work the reference engine repeats.",
    )


def _from_short_form(given: Any) -> Any:
    return {"path": given} if isinstance(given, str | os.PathLike) else given


TokenizerSetting = Annotated[TokenizerSpec, BeforeValidator(_from_short_form)]
