"""Prompts for reinforcement learning, which end where the model begins to write."""

from dataclasses import replace

from tokenkiln.base.summary import Summary
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.recipes.chat_flows import ChatRecipe, PromptSettings
from tokenkiln.recipes.common import RunOptions
from tokenkiln.records.spans import Span
from tokenkiln.sources.corpus import Corpus
from tokenkiln.sources.place import Place
from tokenkiln.tasks.chat import (
    STAGES,
    ChatEncoding,
    ChatTokenizer,
    load_chat_tokenizer,
    order_chats,
    write_chats,
)
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import Kiln, open_kiln
from tokenkiln.tasks.publish.assemble import Product, publish
from tokenkiln.tasks.steps import read_sources


class PromptsRecipe(PromptSettings, ChatRecipe):
    """Prompts for reinforcement learning, which end where the model begins to write."""

    def chat_reader(self, number: int, source: Place) -> ChatReader:
        return self.for_prompts(super().chat_reader(number, source))

    def carried_columns(self, default: tuple[str, ...]) -> tuple[str, ...] | None:
        """All by default, since a reward function may need any."""
        return None if self.keep_columns is None else super().carried_columns(default)


@kiln_flow("prompts")
def prompts(recipe: PromptsRecipe, run: RunOptions | None = None) -> Summary:
    """Render prompts that end in the generation prefix, with their reference answers."""
    with open_kiln(recipe, run, STAGES) as kiln:
        chat = load_chat_tokenizer(kiln, recipe)
        corpus = read_sources(kiln, recipe, ChatEncoding(recipe, chat.format))
        return publish(kiln, recipe, corpus, prompts_product(kiln, recipe, corpus, chat))


def prompts_product(
    kiln: Kiln, recipe: PromptsRecipe, corpus: Corpus, chat: ChatTokenizer
) -> Product:
    chats = order_chats(kiln, corpus, ChatEncoding(recipe, chat.format))
    if not any(records.total("answer-tokens") for records in chats.splits.values()):
        chats = replace(
            chats, splits={n: _without_answers(records) for n, records in chats.splits.items()}
        )
    return write_chats(kiln, recipe, "prompts", chats, chat)


def _without_answers(records: Span) -> Span:
    dtypes = {name: dtype for name, dtype in records.dtypes.items() if name != "answer-tokens"}
    return replace(records, dtypes=dtypes)
