"""The settings that the chat flows share."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Literal

import orjson
from pydantic import Field, JsonValue, field_validator

from tokenkiln.base.errors import suggestion
from tokenkiln.base.settings import NameOrLocation, Settings
from tokenkiln.chat.read.layouts import LAYOUTS
from tokenkiln.chat.read.reader import ChatReader, Kind
from tokenkiln.formats.export import ChatFormatName
from tokenkiln.recipes.sources import Source
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.sources.place import Place
from tokenkiln.tokenizers.spec import TokenizerSetting

_SET_BY_US = ("messages", "tools", "documents", "add_generation_prompt")


def check_layout(source: Place) -> None:
    if source.layout is not None and source.layout not in LAYOUTS:
        hint = suggestion(source.layout, LAYOUTS)
        raise ValueError(f"there is no `layout` '{source.layout}'. {hint}")


class ChatRecipe(TokenRecipe):
    """What the flows that render conversations add."""

    sources: list[Source] = Field(
        min_length=1,
        title="Sources",
        description="Where the conversations come from.",
        examples=[[{"path": "data/chats.jsonl"}]],
    )
    tokenizer: TokenizerSetting = Field(
        title="Tokenizer",
        description="A hub name, a file, a folder or a URL.",
        examples=["HuggingFaceTB/SmolLM2-135M-Instruct"],
    )
    formats: list[ChatFormatName] = Field(
        ["npy"],
        min_length=1,
        title="Formats",
        description="What to write: npy, jsonl, parquet, trl, cortex.",
    )
    chat_template: NameOrLocation | None = Field(
        None,
        title="Chat template",
        description="chatml, llama3, cortex or a Jinja file. Default: the tokenizer's own.",
    )
    template_variables: dict[str, JsonValue] = Field(
        {},
        title="Template variables",
        description="Further values for the template, such as enable_thinking: false.",
    )
    system: str | None = Field(
        None, title="System turn", description="Given to each conversation that has none."
    )
    max_tokens: int = Field(
        2048, gt=0, lt=2**31, title="Most tokens", description="The greatest length of a record."
    )
    unsupported: Literal["keep", "drop"] = Field(
        "keep",
        title="Unsupported rows",
        description="For a row with tools or reasoning that the template can't express: keep it, "
        "with them as plain text, or drop it. It is counted either way.",
    )

    takes_documents: ClassVar[bool] = False
    kind: ClassVar[Kind] = "sft"

    def chat_reader(self, number: int, source: Place) -> ChatReader:
        identity = source.identity.model_dump() if source.identity else None
        reader = super().chat_reader(number, source)
        return replace(
            reader, kind=self.kind, strip=self.strip, system=self.system, identity=identity
        )

    @field_validator("sources")
    @classmethod
    def _known_layouts(cls, sources: list[Any]) -> list[Any]:
        for source in sources:
            check_layout(source)
        return sources

    @field_validator("template_variables")
    @classmethod
    def _typed_variables(cls, variables: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """A recipe file's scalars arrive as text, and "false" is true in a template."""
        typed = dict(variables)
        for name, value in variables.items():
            if name in _SET_BY_US:
                raise ValueError(f"'{name}' is set for each row. Remove it.")
            if isinstance(value, str):
                with suppress(orjson.JSONDecodeError):
                    parsed = orjson.loads(value.lower())
                    typed[name] = parsed if isinstance(parsed, int | float) else value
        return typed


class PairRecipe(ChatRecipe):
    """What the flows that compare answers add."""

    sources: list[Source] = Field(
        min_length=1,
        title="Sources",
        description="Where the judged answers come from.",
        examples=[[{"path": "data/pairs.jsonl"}]],
    )
    better_column: str | None = Field(
        None,
        title="Verdict column",
        description="The column that names the better of response_0 and response_1. "
        "Default: detected.",
    )

    def chat_reader(self, number: int, source: Place) -> ChatReader:
        return replace(super().chat_reader(number, source), better_column=self.better_column)


class SftSettings(Settings):
    train_on: Literal["assistant", "last", "all"] = Field(
        "assistant",
        title="Train on",
        description="What carries loss: every assistant turn, the last one, or all tokens.",
    )
    too_long: Literal["drop", "truncate"] = Field(
        "drop", title="Long rows", description="Drop or truncate a row over `max_tokens`."
    )
    packing: bool = Field(
        False, title="Packing", description="Group whole records into rows of `max_tokens` at most."
    )


class PromptSettings(Settings):
    prompt_turns: Literal["all", "first"] = Field(
        "all",
        title="Turns in a prompt",
        description="All turns before the last answer, or those up to the first user turn.",
    )
    answers: bool = Field(
        True, title="Reference answers", description="Write the answers, where rows have them."
    )

    def for_prompts(self, reader: ChatReader) -> ChatReader:
        return replace(reader, kind="prompts", prompt_turns=self.prompt_turns, answers=self.answers)
