"""A step as a recipe writes it: a name, a mapping with one key, or in Python a function."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError, ValidationInfo, WithJsonSchema

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import parse_yaml
from tokenkiln.base.validation import problems_in
from tokenkiln.steps.step import STEPS, Step


def parse_step(given: Any, info: ValidationInfo) -> Step:
    if isinstance(given, Step):
        return given
    if callable(given):
        given = {"use": given}
    if isinstance(given, str):
        given = (
            parse_yaml(given.strip().removeprefix("- "), "The step")
            if ":" in given
            else {given.strip(): None}
        )
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError(
            "a step is a name, or a mapping with one key, such as `- regex: {pattern: ...}`. "
            "Put its options under its name, and a dash before each step."
        )
    ((name, options),) = given.items()
    try:
        return STEPS[str(name)].from_recipe(options, info.context)
    except ValidationError as error:
        raise ValueError(f"{name}: {' '.join(problems_in(error))}") from None
    except RecipeError:
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


# Any, so that each is dumped as its own class; and the run form doesn't grow with the steps.
AnyStep = Annotated[Any, BeforeValidator(parse_step), WithJsonSchema({})]
