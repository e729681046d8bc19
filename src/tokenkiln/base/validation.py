"""Checking values against a model, with errors in words."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tokenkiln.base.errors import RecipeError

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], values: dict[str, Any], recipe: Path | None = None) -> Model:
    """Check values against a model. Relative paths start at the recipe file's folder."""
    base = recipe.absolute().parent if recipe else Path.cwd()
    try:
        return model.model_validate(values, context={"base": base})
    except ValidationError as error:
        prefix = f"{recipe}: " if recipe else ""
        raise RecipeError("\n".join(prefix + line for line in problems_in(error))) from error


def problems_in(error: ValidationError) -> list[str]:
    lines = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this key is required; add it."
        elif problem["type"] != "value_error":
            message += f", but it is {problem['input']!r:.80}."
            if problem["type"] == "list_type" and isinstance(problem["input"], str | dict):
                message += " Put it in brackets, or after a dash on a line of its own."
            elif isinstance(problem["input"], str) and problem["input"] == r"\t":
                message += r' YAML reads "\t" as a tab only in double quotes.'
        lines.append(f"{place}: {message}" if place else message)
    return lines
