"""What the commands that take a recipe share."""

from pathlib import Path
from typing import Annotated, Any

import typer

RecipePath = Annotated[Path, typer.Argument(metavar="RECIPE.yaml", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY.PATH=VALUE", help="Override a value of the recipe."),
]
WorkspaceOption = Annotated[
    Path | None, typer.Option("--workspace", metavar="DIR", help="The folder of the cache.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]


def load_flow(path: Path, values: dict[str, Any]) -> tuple[Any, Any]:
    """The flow that a recipe file's values name, and those values as its checked recipe."""
    from tokenkiln.flows.catalog import find_flow
    from tokenkiln.recipe_file import validate

    flow, model = find_flow(values.get("flow"), origin=f"{path}: ")
    return flow, validate(model, {key: values[key] for key in values if key != "flow"}, path)
