"""For the commands that take no recipe: reaching a workspace, and an output's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tokenkiln.ask.tables import Tables

Output = Annotated[str, typer.Argument(metavar="OUTPUT", show_default=False)]
RunWorkspace = Annotated[
    str | None,
    typer.Option("--workspace", metavar="DIR", help="The run's, if another machine ran it."),
]
DroppedOutput = Annotated[
    str | None,
    typer.Option("--dropped", metavar="DIR", help="The run's `dropped_output`, in place of that."),
]


@contextmanager
def reached(workspace: str | None) -> Iterator[str | None]:
    """A block's address, with its credentials granted."""
    from tokenkiln.base.credentials import granting

    credentials: dict[str, str] = {}
    if workspace and workspace.startswith("block://"):
        from tokenkiln.recipes.common import RunOptions
        from tokenkiln.tasks.engine.block_references import resolve_options

        options, credentials = resolve_options(RunOptions(workspace=workspace))
        workspace = options.workspace
    with granting(credentials):
        yield workspace


@contextmanager
def open_tables(output: str, workspace: str | None, dropped: str | None) -> "Iterator[Tables]":
    from tokenkiln.ask.tables import Tables
    from tokenkiln.output.dataset import open_dataset

    with reached(workspace) as address, Tables(open_dataset(output), address, dropped) as tables:
        yield tables
