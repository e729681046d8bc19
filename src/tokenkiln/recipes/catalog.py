"""The flows by the names that recipes and deployments use."""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.base.settings import Settings, advice_on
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


def flow_of(recipe: BaseModel) -> str:
    """Its own class is looked for first, so that the other flows aren't imported."""
    for name in sorted(FLOWS, key=lambda name: FLOWS[name].recipe != type(recipe).__name__):
        if isinstance(recipe, find_flow(name)[1]):
            return name
    raise RecipeError(f"no flow takes a {type(recipe).__name__}. Use one such as CurateRecipe.")


def checked_recipe(path: Path | None, values: dict[str, Any]) -> tuple[Any, Any]:
    """The flow that the values name, and those values as its recipe. `path` is their file."""
    origin = f"{path}: " if path else ""
    flow, model = find_flow(values.get("flow"), origin)
    for key in values:
        if key not in (*_FILE_KEYS, *model.model_fields):
            raise RecipeError(f"{origin}unknown key '{key}'. {_advice(str(key), model)}")
    return flow, validate(model, {k: v for k, v in values.items() if k not in _FILE_KEYS}, path)


def _advice(key: str, model: type[Settings]) -> str:
    from tokenkiln.recipes.common import RunOptions, Schedule
    from tokenkiln.steps.step import STEPS

    for section, settings in (("run", RunOptions), ("schedule", Schedule)):
        if key in settings.model_fields:
            return f"It belongs under `{section}`."
    takers = [name for name in FLOWS if key in find_flow(name)[1].model_fields]
    if key in STEPS.names() and key not in model.misplaced and "steps" in model.model_fields:
        return "It is a step, and belongs in the list `steps`."
    if takers:
        return f"This flow doesn't take it. These do: {', '.join(takers)}."
    return advice_on(key, model, _FILE_KEYS)


def checked_section(model: type[Model], path: Path | None, key: str, given: Any) -> Model:
    try:
        return validate(model, given, path)
    except RecipeError as error:
        origin = f"{path}: " if path else ""
        lines = (f"{origin}{key}: {line.removeprefix(origin)}" for line in str(error).split("\n"))
        raise RecipeError("\n".join(lines)) from None
