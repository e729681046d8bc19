"""Rows in, rows out: cleaned, measured and filtered by steps."""

from tokenkiln.base.summary import Summary
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.row_flows import RowRecipe
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import publish
from tokenkiln.tasks.publish.unchanged import summary_if_unchanged
from tokenkiln.tasks.reading_summary import warn_of_unread_conversations
from tokenkiln.tasks.sources.load import load_sources
from tokenkiln.tasks.steps import prepare_cleaning
from tokenkiln.tasks.write_rows import write_rows

STAGES = ("load", "steps", "publish")


class CurateRecipe(RowRecipe):
    """Rows in, rows out: cleaned, measured and filtered by steps."""


@kiln_flow("curate")
def curate(recipe: CurateRecipe, run: RunOptions | None = None) -> Summary:
    """Apply steps to rows, and write those that are left, in the input's order."""
    with open_kiln(recipe, run, STAGES) as kiln:
        clean, loaded = prepare_cleaning(kiln, recipe), load_sources(kiln, recipe)
        if summary := summary_if_unchanged(kiln, clean, loaded):
            return summary
        corpus = clean(loaded)
        if any(recipe.cleaning_steps()):
            warn_of_unread_conversations(kiln.account, corpus)
        return publish(kiln, recipe, corpus, write_rows(kiln, recipe, corpus, "curate"))
