"""`tokenkiln explore`."""

from contextlib import closing
from typing import Annotated

import typer

from tokenkiln.cli.workspaces import DroppedOutput, Output, RunWorkspace, reached


def register(app: typer.Typer) -> None:
    app.command()(explore)


def explore(
    output: Output,
    workspace: RunWorkspace = None,
    dropped: DroppedOutput = None,
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, show_default=False, help="Of 127.0.0.1. Any free one."),
    ] = 0,
) -> None:
    """Look through an output's kept and dropped rows in a browser, and try other cuts."""
    from tokenkiln.ask.tables import Tables
    from tokenkiln.explore.server import Explorer, serve
    from tokenkiln.output.dataset import open_dataset

    def announce(address: str) -> None:
        print(address, flush=True)
        typer.echo("Open that address in a browser. Ctrl-C stops the server.", err=True)

    with (
        reached(workspace) as place,
        closing(Explorer(lambda: Tables(open_dataset(output), place, dropped))) as explorer,
    ):
        serve(explorer, port, announce)
