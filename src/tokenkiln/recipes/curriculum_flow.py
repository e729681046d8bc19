"""The settings of a whole curriculum."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from tokenkiln.base.errors import suggestion
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.formats.export import FORMATS, TokenFormat
from tokenkiln.recipes.chat_flows import ChatRecipe, PromptSettings, SftSettings, check_layout
from tokenkiln.recipes.chat_shares import ConversationSource
from tokenkiln.recipes.common import Recipe
from tokenkiln.recipes.sources import Source
from tokenkiln.sources.place import Place


class CurriculumSettings(PromptSettings, SftSettings, ChatRecipe):
    sources: list[Source] = Field(
        [], title="Text sources", description="Plain text, for pretrain and midtrain."
    )
    conversations: list[ConversationSource] = Field(
        min_length=1,
        title="Conversation sources",
        description="Sources for SFT. With sft_rows, sft_fraction or sft_rows_like, a source "
        "gives the rest of its rows to pretraining.",
        examples=[[{"path": "data/chats.jsonl", "sft_fraction": 0.5}]],
    )
    prompts: list[Source] = Field(
        [], title="Prompt sources", description="Sources of prompts for reinforcement learning."
    )
    formats: list[TokenFormat] = Field(
        ["npy"],
        min_length=1,
        title="Formats",
        description="What to write: npy, jsonl, parquet, cortex; trl for the chat parts; "
        "hf for the others.",
    )
    pretrain_max_characters: int = Field(
        768,
        gt=0,
        title="Longest pretrain text",
        description="Text of at most this many characters goes to pretrain, and more to midtrain.",
    )
    pretrain_files: int = Field(
        2, gt=0, le=99_999, title="Pretrain files", description="Token files in each split."
    )
    midtrain_files: int = Field(
        1, gt=0, le=99_999, title="Midtrain files", description="Token files in each split."
    )
    block_tokens: int = Field(
        1024, gt=0, lt=2**31, title="Block size", description="Tokens in each row of the hf format."
    )

    takes_documents: ClassVar[bool] = True

    def chat_reader(self, number: int, source: Place) -> ChatReader:
        if number < len(self.sources):
            return Recipe.chat_reader(self, number, source)
        reader, first_prompts = (
            super().chat_reader(number, source),
            len(self.all_sources) - len(self.prompts),
        )
        return reader if number < first_prompts else self.for_prompts(reader)

    @property
    def all_sources(self) -> list[Source]:
        return [*self.sources, *(each.source for each in self.conversations), *self.prompts]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [each.name for each in self.conversations if each.name is not None]
        if len(set(names)) < len(names):
            raise ValueError(f"two conversations are named '{max(names, key=names.count)}'.")
        for each in self.conversations:
            if (like := each.sft_rows_like) is not None and like not in names:
                hint = suggestion(like, names) if names else "Give that source a `name`."
                raise ValueError(f"`sft_rows_like` is '{like}', which no source is named. {hint}")
        for source in self.prompts:
            check_layout(source)
        if self.total_tokens or any(source.weight for source in self.all_sources):
            raise ValueError(
                "`weight` and `total_tokens` are about one data set, and a curriculum has several. "
                "Use `repeat`, or run a part's own flow."
            )
        if self.mix or self.phases:
            raise ValueError(
                "`mix` and `phases` are about one data set, and a curriculum has several. "
                "Run a part's own flow."
            )
        if not {"text", "chat"} <= {kind for name in self.formats for kind in FORMATS[name].takes}:
            raise ValueError(f"{self.formats[0]} suits only some parts. Add npy to `formats`.")
        return self
