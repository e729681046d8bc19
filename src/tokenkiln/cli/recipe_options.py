"""What the commands that take a recipe share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tokenkiln.recipes.common import RunOptions, Schedule

RecipePath = Annotated[Path, typer.Argument(metavar="RECIPE.yaml", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY.PATH=VALUE", help="Override a value of the recipe."),
]
WorkspaceOption = Annotated[
    str | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        help="The cache: a folder, s3://BUCKET/PREFIX, gs://... or block://NAME.",
    ),
]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Worker processes. Default: one a core.")
]
ClusterOption = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or block://NAME."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]


def load_flow(path: Path | None, values: dict[str, Any]) -> tuple[Any, Any]:
    """The flow that a recipe file's values name, and those values as its checked recipe."""
    from tokenkiln.recipes.catalog import checked_recipe

    load_schedule(path, values)
    return checked_recipe(path, values)


def load_options(path: Path | None, values: dict[str, Any], **flags: object) -> "RunOptions":
    """The file's `run`, under the command's flags."""
    from tokenkiln.base.validation import validate
    from tokenkiln.recipes.catalog import checked_section
    from tokenkiln.recipes.common import RunOptions

    given = validate(RunOptions, flags).model_dump(exclude_none=True)
    saved = checked_section(RunOptions, path, "run", values.get("run") or {})
    return saved.model_copy(update=given)


def load_schedule(path: Path | None, values: dict[str, Any]) -> "Schedule | None":
    from tokenkiln.recipes.catalog import checked_section
    from tokenkiln.recipes.common import Schedule

    if (given := values.get("schedule")) is None:
        return None
    given = {"cron": given} if isinstance(given, str) else given
    return checked_section(Schedule, path, "schedule", given)
