"""`tokenkiln init`."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(flow: Annotated[str, typer.Argument(metavar="FLOW", help="Such as pretrain.")]) -> None:
    """Print a commented recipe to start from."""
    from tokenkiln.cli.starter import starter_recipe
    from tokenkiln.recipes.catalog import find_flow

    print(starter_recipe(flow, find_flow(flow)[1]), end="")
