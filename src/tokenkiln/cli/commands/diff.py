"""`tokenkiln diff`."""

from typing import Annotated

import typer

from tokenkiln.cli.recipe_options import AsJson


def register(app: typer.Typer) -> None:
    app.command()(diff)


def diff(
    before: Annotated[str, typer.Argument(metavar="A")],
    after: Annotated[str, typer.Argument(metavar="B")],
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What names a record. Default: id or url, if unique."),
    ] = None,
    samples: Annotated[int, typer.Option(min=0, help="Records to show of each kind.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Say which records came, went and changed from one output to another."""
    from tokenkiln.cli.comparisons import print_comparison
    from tokenkiln.comparison.match import compare_outputs
    from tokenkiln.output.dataset import open_dataset

    comparison = compare_outputs(open_dataset(before), open_dataset(after), by, samples)
    if as_json:
        print(comparison.model_dump_json())
    else:
        print_comparison(comparison)
