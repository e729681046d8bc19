"""`tokenkiln run`."""

import gc
import time
from typing import Annotated

import typer

from tokenkiln.cli.recipe_options import AsJson, Overrides, RecipePath, WorkspaceOption, load_flow

Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Worker processes. Default: one a core.")
]


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    recipe: RecipePath,
    overrides: Overrides = None,
    workspace: WorkspaceOption = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Run a recipe, reusing all the work that is still valid."""
    started = time.monotonic()
    gc.disable()  # importing Prefect makes a million objects and no garbage
    from tokenkiln import head_start
    from tokenkiln.recipe_file import read_recipe, validate
    from tokenkiln.workers import worker_pool

    values = read_recipe(recipe, overrides or ())
    with worker_pool(workers) as pool:
        head_start.begin(pool, values, recipe, workspace)
        flow, checked = load_flow(recipe, values)

        from tokenkiln.cli.display import print_summary, progress_bars
        from tokenkiln.recipes import RunOptions

        options = validate(RunOptions, {"workspace": workspace, "workers": workers})
        gc.freeze()
        gc.enable()
        with progress_bars():
            summary = flow(checked, options)
    print_summary(summary, time.monotonic() - started)
    if as_json:
        print(summary.model_dump_json())
