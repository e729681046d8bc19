"""`tokenkiln verify`."""

from pathlib import Path
from typing import Annotated

import typer

from tokenkiln.errors import DataError


def register(app: typer.Typer) -> None:
    app.command()(verify)


def verify(dataset: Annotated[Path, typer.Argument(metavar="DATASET")]) -> None:
    """Check a data set's checksums and invariants. Exits with 1 on damage."""
    from tokenkiln.output.verifying import find_damage

    if damage := find_damage(dataset):
        listed = "".join(f"\n  {line}" for line in damage)
        raise DataError(f"{dataset} is damaged:{listed}\nRun its recipe again to restore it.")
    print(f"{dataset} is whole.")
