"""The recipe of the translate flow."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tokenkiln.recipes import Recipe
from tokenkiln.translation.devices import DeviceNames
from tokenkiln.translation.settings import TranslatorSettings


class TranslateRecipe(TranslatorSettings, Recipe):
    """A data set in another language, with its other columns and its layout intact."""

    columns: list[str] | None = Field(
        None,
        min_length=1,
        title="Columns",
        description="The columns to translate; a.b for a nested one. Default: detected.",
    )
    devices: DeviceNames = Field(
        "auto",
        title="Devices",
        description="auto (every visible GPU, else the CPU), or a list such as [cuda:0, cuda:1].",
    )
    flagged: Literal["keep", "drop"] = Field(
        "keep",
        title="Flagged rows",
        description="keep or drop the rows with a sentence that the model failed to translate.",
    )
    formats: list[Literal["hf", "jsonl", "parquet"]] = Field(
        ["hf"], min_length=1, title="Formats", description="What to write: hf, jsonl, parquet."
    )
    chunk_bytes: int | None = Field(
        None,
        ge=256,
        title="Chunk size",
        description="The text that a device takes at a time, and that a crash can cost. "
        "Default: 64 KiB on a CPU, 256 KiB on a GPU.",
    )

    @property
    def translator(self) -> TranslatorSettings:
        return TranslatorSettings(**self.model_dump(include=set(TranslatorSettings.model_fields)))

    @model_validator(mode="after")
    def _refuse_mixing(self) -> Self:
        if any(source.repeat != 1 or source.weight is not None for source in self.sources):
            raise ValueError(
                "translate writes each row once, so a source takes no `repeat` or `weight`. "
                "Set them in the recipe that reads the translation."
            )
        return self
