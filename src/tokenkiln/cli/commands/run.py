"""`tokenkiln run`."""

import gc
import os
import sys
import time
from contextlib import ExitStack

import typer

from tokenkiln.cli.recipe_options import (
    AsJson,
    ClusterOption,
    Overrides,
    RecipePath,
    Workers,
    WorkspaceOption,
    load_flow,
    load_options,
)


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    recipe: RecipePath,
    overrides: Overrides = None,
    workspace: WorkspaceOption = None,
    workers: Workers = None,
    cluster: ClusterOption = None,
    as_json: AsJson = False,
) -> None:
    """Run a recipe, reusing all the work that is still valid."""
    started = time.monotonic()
    gc.disable()  # importing Prefect makes a million objects and no garbage
    from tokenkiln.base.recipe_files import read_recipe
    from tokenkiln.cli.early_server import early_server

    values = read_recipe(recipe, overrides or ())
    with ExitStack() as stack:
        with early_server():
            from tokenkiln.base.settings import is_url
            from tokenkiln.cli.warm_up import warm_up
            from tokenkiln.store.addresses import workspace_at
            from tokenkiln.tasks.engine.workers import worker_pool

            flags = {"workspace": workspace, "workers": workers, "cluster": cluster}
            options = load_options(recipe, values, **flags)
            if not options.cluster and not is_url(options.workspace or ""):
                (pool := stack.enter_context(worker_pool(options.workers))).start()
                if tokenizer := values.get("tokenizer"):
                    warm_up(pool, tokenizer, recipe, workspace_at(options.workspace))
            flow, checked = load_flow(recipe, values)

        from tokenkiln.cli.display import print_summary, progress_bars
        from tokenkiln.tasks.engine.connection import connected

        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
        with connected(on_loss=_give_up), progress_bars():
            summary = flow(checked, options)
    print_summary(summary, time.monotonic() - started)
    if as_json:
        print(summary.model_dump_json())


def _give_up(reason: str) -> None:
    """Prefect would go on retrying for minutes. A run is safe to end at any point."""
    print(f"error: {reason}", file=sys.stderr, flush=True)
    os._exit(1)
