"""`tokenkiln serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokenkiln.cli.recipe_options import (
    ClusterOption,
    Workers,
    WorkspaceOption,
    load_flow,
    load_options,
    load_schedule,
)

Recipes = Annotated[list[Path] | None, typer.Argument(metavar="[RECIPE.yaml]...")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="How many runs work at once.")]


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    recipes: Recipes = None,
    workspace: WorkspaceOption = None,
    workers: Workers = None,
    cluster: ClusterOption = None,
    limit: Limit = 2,
) -> None:
    """Register a deployment for each flow and each recipe, and run them until stopped."""
    # A service's log is its only display.
    if os.environ.get("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL") == "CRITICAL":
        os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "INFO"
        os.environ["PREFECT_LOGGING_INTERNAL_LEVEL"] = "ERROR"
    from tokenkiln.base.recipe_files import read_recipe
    from tokenkiln.service.deployments import default_deployments, recipe_deployment, serve_all

    flags = {"workspace": workspace, "workers": workers, "cluster": cluster}
    deployments = []
    for path in recipes or ():
        values = read_recipe(path)
        options, schedule = load_options(path, values, **flags), load_schedule(path, values)
        deployments.append(recipe_deployment(path, *load_flow(path, values), options, schedule))
    serve_all(deployments, default_deployments(load_options(Path(), {}, **flags)), limit)
