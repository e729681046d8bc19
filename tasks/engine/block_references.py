"""Replacing each block://NAME by the block's values, once, as a flow starts."""

from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.validation import validate
from tokenkiln.models.endpoint import checked_address
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.recipes.nested_settings import rewritten
from tokenkiln.tasks.engine.connection import connected

if TYPE_CHECKING:
    from prefect.blocks.core import Block

PREFIX = "block://"
Credentials = dict[str, str]
Kind = TypeVar("Kind", bound="Block")


def names_block(value: object) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def load_block(kind: type[Kind], reference: str) -> Kind:
    name, slug = reference.removeprefix(PREFIX), kind.get_block_type_slug()
    with connected():
        try:
            block: Any = kind.load(name, _sync=True)  # type: ignore[call-arg]
        except ValueError:
            raise RecipeError(
                f"Can't load {reference}: the Prefect server has no valid {slug} block named "
                f"'{name}'. Make it on the UI's Blocks page, once `tokenkiln serve` has run."
            ) from None
    return block  # type: ignore[no-any-return]


def resolve_recipe(recipe: Recipe) -> tuple[Recipe, Credentials]:
    recipe, credentials = _with_saved_settings(recipe)
    keys: Credentials = {}

    def endpoint(owner: BaseModel, key: str, text: str) -> str:
        if key != "endpoint" or not names_block(text):
            return text
        from tokenkiln.blocks import EndpointBlock

        saved = load_block(EndpointBlock, text)
        for name, value in _credentials_in(saved).items():
            if keys.setdefault(name, value) != value:  # one server would be sent the other's key
                raise RecipeError(
                    f"{text} and another endpoint's block differ in {name}, and a run has only "
                    "one. Use each endpoint in a recipe of its own, and join them in a pipeline."
                )
        try:
            return checked_address(saved.endpoint)
        except ValueError as error:
            raise RecipeError(f"The endpoint of {text}: {error}") from None

    return rewritten(recipe, endpoint), credentials | keys


def _with_saved_settings(recipe: Recipe) -> tuple[Recipe, Credentials]:
    """A setting that the recipe changes from its default wins over the block's."""
    tokenizer = getattr(getattr(recipe, "tokenizer", None), "path", None)
    model = getattr(recipe, "model", None)
    if not names_block(tokenizer) and not names_block(model):
        return recipe, {}
    from tokenkiln.blocks import TokenizerBlock, TranslatorBlock

    values = _chosen(recipe)
    credentials: Credentials = {}
    if names_block(tokenizer):
        saved = load_block(TokenizerBlock, str(tokenizer))
        values["tokenizer"] = saved.settings | _chosen(values["tokenizer"]) | {"path": saved.path}
        credentials |= _credentials_in(saved)
    if names_block(model):
        translator = load_block(TranslatorBlock, str(model))
        values = translator.settings | values | {"model": translator.model}
        credentials |= _credentials_in(translator)
    try:
        return validate(type(recipe), values).located(recipe.folder), credentials
    except RecipeError as error:
        names = " and ".join(str(name) for name in (tokenizer, model) if names_block(name))
        raise RecipeError(f"With the settings of {names}: {error}") from None


def resolve_options(options: RunOptions) -> tuple[RunOptions, Credentials]:
    """A compute block is left to `open_kiln`, which starts its cluster."""
    if not names_block(options.workspace):
        return options, {}
    from tokenkiln.blocks import WorkspaceBlock

    saved = load_block(WorkspaceBlock, str(options.workspace))
    values = options.model_dump() | {"workspace": saved.path or None}
    return validate(RunOptions, values), _credentials_in(saved)


def _chosen(settings: BaseModel) -> dict[str, Any]:
    """The fields that differ from their defaults. A dump would have redacted their URLs."""
    fields = type(settings).model_fields
    return {name: value for name, value in settings if value != fields[name].default}


def _credentials_in(block: Any) -> Credentials:
    return {name: str(value) for name, value in block.credentials.get_secret_value().items()}
