"""`tokenkiln inspect`."""

from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(inspect)


def inspect(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET")],
    samples: Annotated[int, typer.Option(min=0, help="Records to show from each split.")] = 3,
) -> None:
    """Show a data set's counts, lengths and decoded samples."""
    from tokenkiln.cli.inspection import print_dataset

    print_dataset(dataset, samples)
