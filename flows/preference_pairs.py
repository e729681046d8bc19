"""A better and a worse answer to each prompt, as token ids with loss masks."""

from tokenkiln.base.summary import Summary
from tokenkiln.recipes.chat_flows import PairRecipe
from tokenkiln.recipes.common import RunOptions
from tokenkiln.tasks.chat import STAGES, ChatEncoding, load_chat_tokenizer, order_chats, write_chats
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import publish
from tokenkiln.tasks.steps import read_sources


class PreferenceRecipe(PairRecipe):
    """A better and a worse answer to each prompt, as token ids with loss masks."""

    kind = "preference"


@kiln_flow("preference")
def preference(recipe: PreferenceRecipe, run: RunOptions | None = None) -> Summary:
    """Render both sides of each preference pair, and mark the tokens after the prompt."""
    with open_kiln(recipe, run, STAGES) as kiln:
        chat = load_chat_tokenizer(kiln, recipe)
        encoding = ChatEncoding(recipe, chat.format)
        corpus = read_sources(kiln, recipe, encoding)
        chats = order_chats(kiln, corpus, encoding)
        return publish(kiln, recipe, corpus, write_chats(kiln, recipe, "preference", chats, chat))
