"""`tokenkiln try`."""

from typing import Annotated

import typer

from tokenkiln.base.errors import RecipeError
from tokenkiln.cli.recipe_options import (
    AsJson,
    Overrides,
    RecipePath,
    WorkspaceOption,
    load_flow,
    load_options,
)


def register(app: typer.Typer) -> None:
    app.command("try")(try_on_a_sample)


def try_on_a_sample(
    recipe: RecipePath,
    rows: Annotated[int, typer.Option(min=1, metavar="N", help="Rows of each source.")] = 200,
    overrides: Overrides = None,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Show what each step does to the first rows. The output is left alone."""
    from tokenkiln.base.recipe_files import read_recipe
    from tokenkiln.cli.comparisons import print_trial
    from tokenkiln.recipes.common import Recipe
    from tokenkiln.tasks.trial import try_recipe

    values = read_recipe(recipe, overrides or ())
    flow, checked = load_flow(recipe, values)
    if not isinstance(checked, Recipe):
        raise RecipeError(f"{recipe}: `try` takes one recipe. Give one of the pipeline's.")
    trial = try_recipe(flow, checked, load_options(recipe, values, workspace=workspace), rows)
    if as_json:
        print(trial.model_dump_json())
    else:
        print_trial(trial, checked.public_paths.of_file)
