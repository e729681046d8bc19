"""`tokenkiln.run`, `plan`, `try_recipe` and `diff`. Each imports Prefect only when it needs to."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import BaseModel

from tokenkiln.api.jupyter import RunDisplay, is_notebook, use_plain_displays
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.display import print_summary, progress_bars
from tokenkiln.cli.recipe_options import load_flow, load_options

if TYPE_CHECKING:
    from tokenkiln.base.summary import Summary
    from tokenkiln.comparison.match import Comparison
    from tokenkiln.output.dataset import Dataset
    from tokenkiln.recipes.common import RunOptions
    from tokenkiln.tasks.plan.recipe import Plan
    from tokenkiln.tasks.trial import Trial

Location: TypeAlias = str | os.PathLike[str]
AnyRecipe: TypeAlias = Location | Mapping[str, Any] | BaseModel | list[Any]
"""A recipe's file, its keys and values, its model, or a list of those, which is a pipeline."""


def run(
    recipe: AnyRecipe,
    *,
    workspace: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    quiet: bool = False,
) -> Summary:
    """Run a recipe or a pipeline, reusing all the work that is still valid.

    Unless `quiet`, it shows its progress and its summary.
    """
    started = time.monotonic()
    flow, checked, options = _loaded(recipe, workspace=workspace, workers=workers, cluster=cluster)
    display = RunDisplay() if is_notebook() and not quiet else None
    with _without_prefects_log(), nullcontext() if quiet else display or progress_bars():
        summary: Summary = flow(checked, options)
    if display:
        display.finish(summary, time.monotonic() - started)
    elif not quiet:
        print_summary(summary, time.monotonic() - started)
    return summary


def plan(recipe: AnyRecipe, *, workspace: Location | None = None) -> Plan:
    """Say what a run would reuse and rebuild, and why."""
    from tokenkiln.tasks.plan.pipeline import plan_flow

    return plan_flow(*_loaded(recipe, workspace=workspace))


def try_recipe(recipe: AnyRecipe, rows: int = 200, *, workspace: Location | None = None) -> Trial:
    """What each step does to the first rows of each source. The output is left alone."""
    from tokenkiln.tasks import trial

    flow, checked, options = _loaded(recipe, workspace=workspace)
    if flow.name == "pipeline":
        raise RecipeError("`try_recipe` takes one recipe. Give one of the pipeline's.")
    if rows < 1:
        raise RecipeError(f"`rows` is {rows}. Give 1 or more.")
    return trial.try_recipe(flow, checked, options, rows)


def diff(
    before: Location | Dataset, after: Location | Dataset, by: str | None = None, samples: int = 5
) -> Comparison:
    """Say which records came, went and changed from one output to another."""
    from tokenkiln.comparison.match import compare_outputs
    from tokenkiln.output.dataset import Dataset, open_dataset

    use_plain_displays()
    old, new = (
        each if isinstance(each, Dataset) else open_dataset(each) for each in (before, after)
    )
    return compare_outputs(old, new, by, samples)


def _loaded(recipe: AnyRecipe, **flags: object) -> tuple[Any, Any, RunOptions]:
    """The flow, its checked recipe and its options."""
    from tokenkiln.recipes.catalog import find_flow, flow_of

    os.environ.setdefault("DO_NOT_TRACK", "1")
    use_plain_displays()
    if isinstance(recipe, BaseModel):
        return find_flow(flow_of(recipe))[0], recipe, load_options(None, {}, **flags)
    path = None
    if isinstance(recipe, str | os.PathLike):
        values = read_recipe(path := Path(recipe).expanduser())
    elif isinstance(recipe, list):
        values = {"flow": "pipeline", "recipes": recipe}
    elif isinstance(recipe, Mapping):
        values = dict(recipe)
    else:
        raise RecipeError(
            f"A {type(recipe).__name__} is no recipe. Give a recipe's file, or a mapping such as "
            "{'flow': 'curate', 'sources': [table], 'output': 'out'}."
        )
    return *load_flow(path, values), load_options(path, values, **flags)


@contextmanager
def _without_prefects_log() -> Iterator[None]:
    """The server still has it. Inside a user's own flow, the terminal's log is theirs."""
    from prefect.context import FlowRunContext

    def is_shown(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    loggers = () if FlowRunContext.get() else map(logging.getLogger, ("", "prefect"))
    consoles = [each for logger in loggers for each in logger.handlers if each.name == "console"]
    for console in consoles:
        console.addFilter(is_shown)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(is_shown)
