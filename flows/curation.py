"""Rows in, rows out: cleaned, measured and filtered by steps."""

from tokenkiln.base.summary import Summary
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.row_flows import RowRecipe
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import publish
from tokenkiln.tasks.reading_summary import warn_of_unread_conversations
from tokenkiln.tasks.steps import read_sources
from tokenkiln.tasks.write_rows import write_rows

STAGES = ("load", "steps", "publish")


class CurateRecipe(RowRecipe):
    """Rows in, rows out: cleaned, measured and filtered by steps."""


@kiln_flow("curate")
def curate(recipe: CurateRecipe, run: RunOptions | None = None) -> Summary:
    """Apply steps to rows, and write those that are left, in the input's order."""
    with open_kiln(recipe, run, STAGES) as kiln:
        corpus = read_sources(kiln, recipe)
        if any(recipe.cleaning_steps()):
            warn_of_unread_conversations(kiln.account, corpus)
        return publish(kiln, recipe, corpus, write_rows(kiln, recipe, corpus, "curate"))
