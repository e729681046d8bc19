"""`tokenkiln query` and `tokenkiln why`."""

from typing import Annotated

import typer

from tokenkiln.base.errors import RecipeError
from tokenkiln.cli.recipe_options import AsJson
from tokenkiln.cli.workspaces import DroppedOutput, Output, RunWorkspace, open_tables


def register(app: typer.Typer) -> None:
    app.command()(query)
    app.command()(why)


def query(
    output: Output,
    sql: Annotated[str, typer.Argument(metavar="SQL", show_default=False)],
    workspace: RunWorkspace = None,
    dropped: DroppedOutput = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects.")] = False,
) -> None:
    """Ask an output in SQL. Its tables are `kept` and `dropped`."""
    from tokenkiln.cli.answers import print_json_rows, print_rows, print_warnings

    with open_tables(output, workspace, dropped) as tables:
        (print_json_rows if as_json else print_rows)(tables.query(sql))
    print_warnings(tables.warnings)


def why(
    output: Output,
    place: Annotated[str, typer.Argument(metavar="FILE:LINE", show_default=False)],
    workspace: RunWorkspace = None,
    dropped: DroppedOutput = None,
    as_json: AsJson = False,
) -> None:
    """Say what became of one input row, and what each step measured and changed."""
    from tokenkiln.ask.why import why as find_fate
    from tokenkiln.cli.answers import print_fate, print_json, print_warnings

    file, _, line = place.rpartition(":")
    if not (file and line.isdecimal() and 0 < int(line) < 2**40):
        raise RecipeError(f"{place}: give a file and a line from 1, as in data/a.jsonl:13.")
    with open_tables(output, workspace, dropped) as tables:
        fate = find_fate(tables, file, int(line))
    print_json(fate.model_dump()) if as_json else print_fate(fate)
    print_warnings(fate.warnings)
