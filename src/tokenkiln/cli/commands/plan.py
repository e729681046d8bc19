"""`tokenkiln plan`."""

from typing import TYPE_CHECKING

import typer

from tokenkiln.cli.recipe_options import (
    AsJson,
    Overrides,
    RecipePath,
    WorkspaceOption,
    load_flow,
    load_options,
)

if TYPE_CHECKING:
    from tokenkiln.tasks.plan.recipe import Plan


def register(app: typer.Typer) -> None:
    app.command()(plan)


def plan(
    recipe: RecipePath,
    overrides: Overrides = None,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Say what a run would reuse and rebuild, and why."""
    from tokenkiln.base.recipe_files import read_recipe
    from tokenkiln.tasks.plan.pipeline import plan_flow

    values = read_recipe(recipe, overrides or ())
    options = load_options(recipe, values, workspace=workspace)
    planned = plan_flow(*load_flow(recipe, values), options)
    print(planned.model_dump_json() if as_json else plan_text(planned))


def plan_text(planned: "Plan") -> str:
    from tokenkiln.cli.display import printable

    parts = getattr(planned, "parts", {}).items()
    lines = [line for name, part in parts for line in (f"== {name}", *_lines(part))]
    return printable("\n".join(lines or _lines(planned)))


def _lines(planned: "Plan") -> list[str]:
    lines = [f"{'stage':<18}{'rebuild':>8}{'reuse':>8}  why"]
    for name, row in planned.stages.items():
        if row.built is not None:
            lines.append(
                f"{name:<18}{row.built:>8,}{row.cached:>8,}  {'; '.join(row.why)}".rstrip()
            )
    unknown = (name for name, row in planned.stages.items() if row.built is None)
    if later := [*planned.later_steps, *unknown]:
        lines.append(f"Then, as far as their inputs change: {', '.join(later)}.")
    lines += planned.forecasts
    if changes := planned.changes.lines():
        lines += [f"Changes since {planned.output} was written:", *(f"  {c}" for c in changes)]
    if planned.problem:
        lines.append(planned.problem)
    elif all(row.built == 0 for row in planned.stages.values()):
        lines.append(f"Nothing to do: {planned.output} is up to date.")
    return lines
