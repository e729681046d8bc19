"""What makes a function one of our flows."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled
from pydantic import BaseModel, WithJsonSchema
from pydantic_core import to_jsonable_python

from tokenkiln.base.credentials import granting
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.home import home
from tokenkiln.base.summary import Summary
from tokenkiln.base.validation import validate
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.recipes.forms import (
    chosen_values,
    fits_server,
    from_form,
    has_secret_url,
    laid_over,
    last_served,
    options_form,
    recipe_form,
)
from tokenkiln.server.internals import end_log_as_cancelled
from tokenkiln.tasks.engine.block_references import resolve_options, resolve_recipe
from tokenkiln.tasks.engine.connection import (
    connected,
    is_being_cancelled,
    is_scheduled,
    watched_run,
)
from tokenkiln.tasks.engine.kiln import RunCancelled, kiln_maker
from tokenkiln.tasks.engine.prefect_ui import log_summary

Parameters = ParamSpec("Parameters")

# The run form takes its descriptions of the two parameters from the docstring.
_ARGUMENTS = """

Args:
    recipe: What to build. Relative paths start at the folder in which runs are served.
    run: Where and how to build it. Nothing here changes the output.
"""


class KilnFlow(Flow[Parameters, Summary]):
    """A flow of a recipe and run options, which finds or starts its server."""

    def __init__(self, function: Callable[Parameters, Summary], name: str) -> None:
        self.model = inspect.signature(function, eval_str=True).parameters["recipe"].annotation
        self.form: dict[str, Any] | None = None
        """The recipe's form, where one is made for a deployment's own values."""

        @wraps(function, assigned=("__module__", "__name__", "__qualname__"))
        def body(recipe: Any, run: Any = None) -> Any:
            return self._run(function, recipe, run)

        # From an annotated function, Prefect would spend each run's time on building a schema.
        del body.__wrapped__
        body.__doc__ = (inspect.getdoc(function) or "") + _ARGUMENTS
        super().__init__(
            body,  # type: ignore[arg-type]
            name=name,
            description=inspect.getdoc(function),
            flow_run_name=self._run_name,
            validate_parameters=False,  # the body does, where it can see its deployment
            persist_result=False,  # or Retry would skip a sub-flow whose output is gone
            result_storage=home() / "failures",  # Prefect stores a failed run's error regardless
        )

    @property
    def __signature__(self) -> inspect.Signature:
        """What `serve` and `prefect deploy` make the run form from."""
        forms = self.form or recipe_form(self.model, {}), options_form(RunOptions)
        plain = inspect.signature(self.fn).parameters.values()
        return inspect.Signature(
            [
                parameter.replace(annotation=Annotated[Any, WithJsonSchema(form)])
                for parameter, form in zip(plain, forms, strict=True)
            ]
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kiln_maker.get():  # a plan is not a run
            return self.fn(*args, **kwargs)
        with connected():
            return super().__call__(*args, **kwargs)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect's own way imports FastAPI, which takes a third of a second."""
        if all(isinstance(value, BaseModel | None) for value in parameters.values()):
            plain = {name: to_jsonable_python(value) for name, value in parameters.items()}
        else:
            plain = super().serialize_parameters(parameters)
        return plain if fits_server(plain) else plain | {"recipe": "(too large to show)"}

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """A deployment's parameters get the short forms and the errors of a recipe file."""
        recipe, run = parameters.get("recipe") or {}, parameters.get("run")
        if not isinstance(recipe, self.model):
            recipe, run = from_form(self.model, recipe), from_form(RunOptions, run)
            folder = None
            if isinstance(recipe, dict):
                recipe = {k: v for k, v in recipe.items() if (k, v) != ("flow", self.name)}
                if saved := self._deployment():
                    recipe, run = self._completed(recipe, run, saved)
                    folder = last_served(saved).get("folder")
            recipe = validate(self.model, recipe)
            if folder and isinstance(
                recipe, Recipe
            ):  # so that its manifest is the one that `tokenkiln run` writes
                recipe = recipe.located(Path(folder))
        if not isinstance(run, RunOptions | None):
            run = validate(RunOptions, run)
        return {"recipe": recipe, "run": run}

    def _deployment(self) -> Any:
        context: Any = FlowRunContext.get()
        if context and context.flow.name == self.name and context.flow_run.deployment_id:
            return context.client.read_deployment(context.flow_run.deployment_id)
        return None

    def _completed(self, recipe: Any, run: Any, deployment: Any) -> tuple[Any, Any]:
        """What a schedule or an incomplete recipe leaves alone has the deployment's value."""
        required = [key for key, field in self.model.model_fields.items() if field.is_required()]
        saved, schedules = (
            deployment.parameters,
            (schedule.parameters for schedule in deployment.schedules),
        )
        # "Copy to new run" takes a schedule's changes from a run that has yet to start.
        is_schedules = is_scheduled() or any(
            schedule and recipe == from_form(self.model, schedule.get("recipe"))
            for schedule in schedules
        )
        is_partial = is_schedules or not all(map(recipe.get, required))
        if (
            not is_schedules
            and recipe.get("sources")
            and "output" in required
            and not recipe.get("output")
        ):
            raise RecipeError(
                "output: this run names its own `sources` and no `output`, and would replace the "
                "deployment's own data set. Give it an `output`."
            )
        if is_partial:
            recipe = laid_over(self.model, from_form(self.model, saved.get("recipe")), recipe) or {}
            recipe = {key: value for key, value in recipe.items() if key != "flow"}
        if is_partial or run is None:
            run = laid_over(RunOptions, from_form(RunOptions, saved.get("run")), run)
        return recipe, run

    def _record(self, checked: dict[str, Any]) -> None:
        """So that the run's page shows the recipe that ran, and "Copy to new run" repeats it."""
        context: Any = FlowRunContext.get()
        if context and context.flow.name == self.name and context.flow_run.deployment_id:
            whole = {name: chosen_values(value) for name, value in checked.items() if value}
            if (
                whole != context.flow_run.parameters
                and fits_server(whole)
                and not has_secret_url(whole)
            ):
                context.client.update_flow_run(context.flow_run.id, parameters=whole)

    def _run_name(self) -> str:
        context: Any = FlowRunContext.get()
        given: str = context.flow_run.name
        if context.flow_run.deployment_id:  # someone may have typed it
            return given
        with suppress(RecipeError):  # the body reports it
            recipe = self.validate_parameters(context.parameters)["recipe"]
            return f"{self.name} {Path(getattr(recipe, 'last', recipe).output).name}"
        return self.name

    def _run(self, function: Callable[..., Summary], recipe: Any, run: Any) -> Any:
        with watched_run():
            try:
                checked = self.validate_parameters({"recipe": recipe, "run": run})
                self._record(checked)
                return _with_blocks(function, **checked)
            except TerminationSignal:
                if is_being_cancelled(of_deployment=True):
                    end_log_as_cancelled()
                raise
            except RunCancelled as cancelled:
                if not FlowRunContext.get():
                    raise
                return Cancelled(message=str(cancelled), data=cancelled)


def _with_blocks(function: Callable[..., Summary], recipe: Any, run: RunOptions | None) -> Summary:
    """The flow's body sees plain values where its recipe and options named blocks."""
    recipe, recipes = resolve_recipe(recipe) if isinstance(recipe, Recipe) else (recipe, {})
    recipe = recipe.without_replaced() if isinstance(recipe, Recipe) else recipe
    run, runs = resolve_options(run) if run else (None, {})
    with granting(recipes | runs):
        summary = function(recipe, run)
    log_summary(summary)
    return summary


def kiln_flow(name: str) -> Callable[[Callable[Parameters, Summary]], KilnFlow[Parameters]]:
    """For a function of `recipe` and `run`."""
    return lambda function: KilnFlow(function, name)
