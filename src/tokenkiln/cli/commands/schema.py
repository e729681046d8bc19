"""`tokenkiln schema`."""

import json

import typer


def register(app: typer.Typer) -> None:
    app.command()(schema)


def schema() -> None:
    """Print the recipes' JSON Schema, with which an editor completes and checks them."""
    from tokenkiln.recipes.schema import recipe_schema

    print(json.dumps(recipe_schema(), indent=1))
