"""The flows by the names that recipes and deployments use."""

from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.base.validation import validate


class FlowEntry(NamedTuple):
    module: str
    function: str
    recipe: str


FLOWS = {
    "curate": FlowEntry("tokenkiln.flows.curation", "curate", "CurateRecipe"),
    "pretrain": FlowEntry("tokenkiln.flows.pretraining", "pretrain", "PretrainRecipe"),
    "sft": FlowEntry("tokenkiln.flows.supervised", "sft", "SftRecipe"),
    "preference": FlowEntry("tokenkiln.flows.preference_pairs", "preference", "PreferenceRecipe"),
    "unpaired": FlowEntry("tokenkiln.flows.unpaired_labels", "unpaired", "UnpairedRecipe"),
    "prompts": FlowEntry("tokenkiln.flows.rl_prompts", "prompts", "PromptsRecipe"),
    "curriculum": FlowEntry("tokenkiln.flows.whole_curriculum", "curriculum", "CurriculumRecipe"),
    "translate": FlowEntry("tokenkiln.flows.translation", "translate", "TranslateRecipe"),
    "train-tokenizer": FlowEntry(
        "tokenkiln.flows.tokenizer_training", "train_tokenizer", "TrainTokenizerRecipe"
    ),
    "pipeline": FlowEntry("tokenkiln.flows.several_recipes", "pipeline", "PipelineRecipe"),
}


def find_flow(name: object, origin: str = "") -> tuple[Any, Any]:
    """A flow and its recipe model."""
    if not isinstance(name, str) or name not in FLOWS:
        problem = "the key `flow` is missing" if name is None else f"there is no flow '{name}'"
        raise RecipeError(f"{origin}{problem}. {suggestion(str(name), FLOWS)}")
    module = import_module(FLOWS[name].module)
    return getattr(module, FLOWS[name].function), getattr(module, FLOWS[name].recipe)


Model = TypeVar("Model", bound=BaseModel)

_FILE_KEYS = ("flow", "run", "schedule")
"""The keys of a recipe file that say which flow runs, how and when, and not what it builds."""


def checked_recipe(path: Path, values: dict[str, Any]) -> tuple[Any, Any]:
    """The flow that the values name, and those values as its recipe."""
    flow, model = find_flow(values.get("flow"), origin=f"{path}: ")
    known = [*_FILE_KEYS, *model.model_fields]
    for key in (str(key) for key in values if key not in known):
        if (nearest := get_close_matches(key, known, n=1)) and nearest[0] in _FILE_KEYS:
            raise RecipeError(f"{path}: unknown key '{key}'. Did you mean '{nearest[0]}'?")
    return flow, validate(model, {k: v for k, v in values.items() if k not in _FILE_KEYS}, path)


def checked_section(model: type[Model], path: Path, key: str, given: Any) -> Model:
    try:
        return validate(model, given, path)
    except RecipeError as error:
        raise RecipeError(str(error).replace(f"{path}: ", f"{path}: {key}: ")) from None
