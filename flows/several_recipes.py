"""Several recipes as one run."""

from collections import Counter, defaultdict

from tokenkiln.base.errors import RecipeError, TokenkilnError, explain
from tokenkiln.base.summary import RecordCounts, StageCounts, Summary
from tokenkiln.recipes.catalog import find_flow
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.pipeline import PipelineRecipe, in_order, member_names
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import RunCancelled
from tokenkiln.tasks.engine.prefect_ui import describe_parts, log


@kiln_flow("pipeline")
def pipeline(recipe: PipelineRecipe, run: RunOptions | None = None) -> Summary:
    """Run each recipe as a sub-flow, after those whose outputs it reads."""
    done: dict[str, Summary] = {}
    problems: dict[int, str] = {}
    errors: list[Exception] = []
    names = member_names(recipe.recipes)
    for number, needs in in_order(recipe.recipes).items():
        member = recipe.recipes[number]
        if missing := [recipe.recipes[need].origin for need in needs if need in problems]:
            problems[number] = f"{member} was not run: it needs {' and '.join(missing)}."
            log(problems[number])
            continue
        log(f"Running {member}")
        try:
            done[names[number]] = find_flow(member.flow)[0](member.recipe, member.options(run))
        except RunCancelled:
            raise
        except Exception as error:
            errors.append(error)
            problems[number] = f"{member} failed: {explain(error)}"
            log(problems[number])
    if errors:
        kind = RecipeError if all(isinstance(e, RecipeError) for e in errors) else TokenkilnError
        ending = f"{len(done)} of {len(recipe.recipes)} recipes finished. Run again to go on."
        raise kind("\n".join([*problems.values(), ending])) from errors[0]
    describe_parts(summary := _together(done))
    return summary


def _together(named: dict[str, Summary]) -> Summary:
    """The counts are the parts' sums, and the output is the last one's."""
    parts = list(named.values())
    stages: dict[str, StageCounts] = defaultdict(StageCounts)
    dropped: Counter[str] = Counter()
    for part in parts:
        dropped.update(part.records.dropped)
        for name, counts in part.stages.items():
            stages[name].built += counts.built
            stages[name].cached += counts.cached
    records = RecordCounts(
        read=sum(part.records.read for part in parts),
        added=sum(part.records.added for part in parts),
        kept=sum(part.records.kept for part in parts),
        dropped=dict(sorted(dropped.items())),
    )
    warnings = [f"{name}: {each}" for name, part in named.items() for each in part.warnings]
    return Summary(
        output=parts[-1].output, records=records, stages=stages, warnings=warnings, parts=named
    )
