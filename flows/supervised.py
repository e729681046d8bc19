"""Conversations to token ids with loss masks."""

from tokenkiln.base.summary import Summary
from tokenkiln.recipes.chat_flows import ChatRecipe, SftSettings
from tokenkiln.recipes.common import RunOptions
from tokenkiln.sources.corpus import Corpus
from tokenkiln.tasks.chat import (
    STAGES,
    ChatEncoding,
    ChatTokenizer,
    load_chat_tokenizer,
    order_chats,
    pack_records,
    write_chats,
)
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import Kiln, open_kiln
from tokenkiln.tasks.publish.assemble import Product, publish
from tokenkiln.tasks.steps import read_sources


class SftRecipe(SftSettings, ChatRecipe):
    """Conversations to token ids with loss masks."""


@kiln_flow("sft")
def sft(recipe: SftRecipe, run: RunOptions | None = None) -> Summary:
    """Render conversations with a chat template, and mark the tokens to train on."""
    with open_kiln(recipe, run, (*STAGES, "pack")) as kiln:
        chat = load_chat_tokenizer(kiln, recipe)
        corpus = read_sources(kiln, recipe, _encoding(recipe, chat))
        return publish(kiln, recipe, corpus, sft_product(kiln, recipe, corpus, chat))


def sft_product(kiln: Kiln, recipe: SftRecipe, corpus: Corpus, chat: ChatTokenizer) -> Product:
    chats = order_chats(kiln, corpus, _encoding(recipe, chat))
    if recipe.packing:
        chats = pack_records(kiln, chats, recipe.max_tokens)
    return write_chats(kiln, recipe, "sft", chats, chat)


def _encoding(recipe: SftRecipe, chat: ChatTokenizer) -> ChatEncoding:
    return ChatEncoding(recipe, chat.format, recipe.train_on, recipe.too_long == "truncate")
