"""The flows and their recipes. Each is imported on first use, so one doesn't slow another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenkiln.recipes.catalog import FLOWS

if TYPE_CHECKING:
    from tokenkiln.base.summary import Summary as Summary
    from tokenkiln.flows.curation import CurateRecipe as CurateRecipe
    from tokenkiln.flows.curation import curate as curate
    from tokenkiln.flows.preference_pairs import PreferenceRecipe as PreferenceRecipe
    from tokenkiln.flows.preference_pairs import preference as preference
    from tokenkiln.flows.pretraining import PretrainRecipe as PretrainRecipe
    from tokenkiln.flows.pretraining import pretrain as pretrain
    from tokenkiln.flows.rl_prompts import PromptsRecipe as PromptsRecipe
    from tokenkiln.flows.rl_prompts import prompts as prompts
    from tokenkiln.flows.several_recipes import pipeline as pipeline
    from tokenkiln.flows.supervised import SftRecipe as SftRecipe
    from tokenkiln.flows.supervised import sft as sft
    from tokenkiln.flows.tokenizer_training import TrainTokenizerRecipe as TrainTokenizerRecipe
    from tokenkiln.flows.tokenizer_training import train_tokenizer as train_tokenizer
    from tokenkiln.flows.translation import TranslateRecipe as TranslateRecipe
    from tokenkiln.flows.translation import translate as translate
    from tokenkiln.flows.unpaired_labels import UnpairedRecipe as UnpairedRecipe
    from tokenkiln.flows.unpaired_labels import unpaired as unpaired
    from tokenkiln.flows.whole_curriculum import CurriculumRecipe as CurriculumRecipe
    from tokenkiln.flows.whole_curriculum import curriculum as curriculum
    from tokenkiln.recipes.common import RunOptions as RunOptions
    from tokenkiln.recipes.pipeline import PipelineRecipe as PipelineRecipe

_HOMES = {"RunOptions": "tokenkiln.recipes.common", "Summary": "tokenkiln.base.summary"} | {
    name: entry.module for entry in FLOWS.values() for name in (entry.function, entry.recipe)
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
