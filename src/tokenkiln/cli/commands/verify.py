"""`tokenkiln verify`."""

from typing import Annotated

import typer

from tokenkiln.base.errors import DataError


def register(app: typer.Typer) -> None:
    app.command()(verify)


def verify(dataset: Annotated[str, typer.Argument(metavar="DATASET")]) -> None:
    """Check a data set's checksums and invariants. Exits with 1 on damage."""
    from tokenkiln.output.dataset import fresh_copy
    from tokenkiln.output.verify import find_damage

    with fresh_copy(dataset) as folder:
        damage = find_damage(folder)
    if damage:
        listed = "".join(f"\n  {line}" for line in damage)
        raise DataError(f"{dataset} is damaged:{listed}\nRun its recipe again to restore it.")
    print(f"{dataset} is whole.")
