"""Answers that are each desirable or not, for KTO."""

from collections.abc import Iterator

from pydantic import Field, field_validator

from tokenkiln.base.summary import Summary
from tokenkiln.formats.export import ChatFormatName
from tokenkiln.recipes.chat_flows import PairRecipe
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.shorthand import Unpair
from tokenkiln.steps.step import Step
from tokenkiln.tasks.chat import STAGES, ChatEncoding, load_chat_tokenizer, order_chats, write_chats
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import publish
from tokenkiln.tasks.steps import read_sources


class UnpairedRecipe(PairRecipe):
    """Answers that are each desirable or not, for KTO."""

    formats: list[ChatFormatName] = Field(
        ["npy"],
        min_length=1,
        title="Formats",
        description="What to write: npy, jsonl, parquet, trl.",
    )

    kind = "unpaired"

    def cleaning_steps(self) -> Iterator[tuple[str, Step]]:
        """Steps may make or mend pairs. Those at the end that only judge see each answer."""
        steps = list(super().cleaning_steps())
        at = max((n + 1 for n, (_, step) in enumerate(steps) if not step.only_judges), default=0)
        yield from [*steps[:at], (Unpair.name, Unpair()), *steps[at:]]

    @field_validator("formats")
    @classmethod
    def _can_hold_labels(cls, formats: list[str]) -> list[str]:
        if "cortex" in formats:
            raise ValueError("Cortex has no KTO trainer. Choose from: npy, jsonl, parquet, trl.")
        return formats


@kiln_flow("unpaired")
def unpaired(recipe: UnpairedRecipe, run: RunOptions | None = None) -> Summary:
    """Write a prompt, a completion and a label for each labelled row, and two for each pair."""
    with open_kiln(recipe, run, STAGES) as kiln:
        chat = load_chat_tokenizer(kiln, recipe)
        encoding = ChatEncoding(recipe, chat.format)
        corpus = read_sources(kiln, recipe, encoding)
        chats = order_chats(kiln, corpus, encoding)
        return publish(kiln, recipe, corpus, write_chats(kiln, recipe, "unpaired", chats, chat))
