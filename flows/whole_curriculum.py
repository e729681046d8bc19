"""Pretraining, long-context, SFT and RL data from one recipe."""

from functools import partial

from tokenkiln.base.summary import Summary
from tokenkiln.curriculum.divide import MIDTRAIN, PRETRAIN, PROMPTS, SFT
from tokenkiln.flows.pretraining import PretrainRecipe, pretraining_product
from tokenkiln.flows.rl_prompts import PromptsRecipe, prompts_product
from tokenkiln.flows.supervised import SftRecipe, sft_product
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.curriculum_flow import CurriculumSettings
from tokenkiln.tasks.chat import STAGES, exported_tokenizer, load_chat_tokenizer
from tokenkiln.tasks.curriculum.build_parts import Parts
from tokenkiln.tasks.curriculum.split_sources import divide_sources
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import publish

_STAGES = (*STAGES[:3], "census", "allot", "divide", *STAGES[3:])


class CurriculumRecipe(CurriculumSettings):
    """Pretraining, long-context, SFT and RL data from one recipe."""


@kiln_flow("curriculum")
def curriculum(recipe: CurriculumRecipe, run: RunOptions | None = None) -> Summary:
    """Divide the sources among pretrain, midtrain, sft and prompts, each a sub-flow."""
    with open_kiln(recipe, run, _STAGES) as kiln, kiln.workspace.scratch() as scratch:
        chat = load_chat_tokenizer(kiln, recipe)
        chat.tokenizer.required_id("eos", "choose another tokenizer")
        loaded, shares = divide_sources(kiln, recipe)
        parts = Parts(kiln, recipe, shares, exported_tokenizer(kiln, recipe, chat), scratch)
        for name, files in ((PRETRAIN, recipe.pretrain_files), (MIDTRAIN, recipe.midtrain_files)):
            make = partial(pretraining_product, tokenizer=chat.tokenizer)
            parts.build(name, PretrainRecipe, make, files_per_split=files)
        parts.build(SFT, SftRecipe, partial(sft_product, chat=chat))
        parts.build(PROMPTS, PromptsRecipe, partial(prompts_product, chat=chat))
        return publish(kiln, recipe, loaded, parts.product())
