"""What decides a translation, as the user gives it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tokenkiln.base.settings import NameOrLocation, Settings
from tokenkiln.models.devices import DeviceNames
from tokenkiln.models.endpoint import Address, AskingSettings

_NLLB = "facebook/nllb-200-1.3B"


class ModelSettings(Settings):
    """A translation model, and how it is run."""

    model: NameOrLocation = Field(
        _NLLB,
        title="Model",
        description="A hub name or a folder: NLLB, M2M100, Marian or T5. "
        "NLLB's weights are for non-commercial use only (CC BY-NC 4.0).",
    )
    endpoint: Address | None = Field(
        None,
        title="Endpoint",
        description="A server with OpenAI's protocol, whose LLM `model` then translates.",
    )
    revision: str | None = Field(
        None, title="Revision", description="The model's branch, tag or commit on the hub."
    )
    engine: Literal["auto", "ctranslate2", "transformers"] = Field(
        "auto", title="Engine", description="auto is ctranslate2 on a CPU, transformers on a GPU."
    )
    precision: Literal["auto", "int8", "float16", "bfloat16", "float32"] = Field(
        "auto",
        title="Precision",
        description="auto is int8 for ctranslate2; for transformers, half precision on a GPU.",
    )
    beams: int = Field(
        1, ge=1, le=64, title="Beams", description="The search's width; 1 is greedy."
    )
    batch_tokens: int | None = Field(
        None,
        gt=0,
        title="Batch size",
        description="Source tokens in a batch, padding and beams counted. "
        "Default: 2,048 on a CPU, 8,192 on a GPU.",
    )


class TranslatorSettings(AskingSettings, ModelSettings):
    """A model, and the languages that it translates between."""

    source_language: str = Field(
        "en", title="Source language", description="An NLLB code (eng_Latn) or an ISO code (en)."
    )
    target_language: str = Field(
        title="Target language",
        description="An NLLB code (slk_Latn) or an ISO code (sk).",
        examples=["sk"],
    )
    translate_tables: bool = Field(
        False,
        title="Translate tables",
        description="Translate the cells of Markdown tables, which otherwise stay as they are.",
    )

    @model_validator(mode="after")
    def _llm_is_named(self) -> Self:
        if self.endpoint and self.model == _NLLB:
            raise ValueError("with `endpoint`, set `model` to the LLM's name on that server.")
        return self


class TranslationOptions(TranslatorSettings):
    """The keys of the step `translate`, and of the flow."""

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
        "drop",
        title="Flagged rows",
        description="keep or drop the rows with a sentence that the model failed to translate.",
    )
    chunk_bytes: int | None = Field(
        None,
        ge=256,
        title="Chunk size",
        description="The text that a device takes at a time, and that a crash can cost. "
        "Default: 64 KiB on a CPU, 256 KiB on a GPU.",
    )
