"""What a run of a pipeline would reuse and rebuild."""

from typing import Any

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.recipes.catalog import find_flow
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.pipeline import PipelineRecipe, in_order, member_names
from tokenkiln.tasks.plan.recipe import Plan, StagePlan, plan_run


class PipelinePlan(Plan):
    """Its stages are the sums of its parts'."""

    parts: dict[str, Plan] = {}
    """In the order in which they would run."""


def plan_flow(flow: Any, recipe: Any, options: RunOptions) -> Plan:
    if isinstance(recipe, PipelineRecipe):
        return plan_pipeline(recipe, options)
    return plan_run(flow, recipe, options)


def plan_pipeline(recipe: PipelineRecipe, options: RunOptions) -> PipelinePlan:
    """A part can't be planned further than `publish` while what it reads is yet to be written."""
    names, parts = member_names(recipe.recipes), dict[str, Plan]()
    for number, needs in in_order(recipe.recipes).items():
        member = recipe.recipes[number]
        plan = Plan(output=member.recipe.output)
        if awaited := [names[need] for need in needs if not _is_settled(parts[names[need]])]:
            plan.stages["publish"] = StagePlan(built=None, cached=None)
            plan.forecasts.append(f"Runs after {' and '.join(awaited)}, and redoes what changes.")
        else:
            try:
                plan = plan_run(find_flow(member.flow)[0], member.recipe, member.options(options))
            except TokenkilnError as error:
                raise type(error)(f"{member}: {error}") from error
        parts[names[number]] = plan
    whole = PipelinePlan(output=plan.output, parts=parts)
    for part in parts.values():
        for stage, row in part.stages.items():
            total = whole.stages.setdefault(stage, StagePlan())
            total.built, total.cached = _add(total.built, row.built), _add(total.cached, row.cached)
            total.why += row.why
    return whole


def _is_settled(plan: Plan) -> bool:
    return not plan.problem and plan.stages["publish"].built == 0


def _add(one: int | None, other: int | None) -> int | None:
    return None if one is None or other is None else one + other
