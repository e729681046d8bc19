"""What makes a function one of our flows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

from prefect import Flow
from prefect.runtime import flow_run
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tokenkiln.summary import Summary
from tokenkiln.tasks.connection import connected

Parameters = ParamSpec("Parameters")


class _ConnectedFlow(Flow[Parameters, Summary]):
    """Finds or starts a server when called, where Prefect would start a slow temporary one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with connected():
            return super().__call__(*args, **kwargs)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect's own way imports FastAPI, which takes a third of a second."""
        if all(isinstance(value, BaseModel | None) for value in parameters.values()):
            return {name: to_jsonable_python(value) for name, value in parameters.items()}
        return super().serialize_parameters(parameters)


def _run_name() -> str:
    recipe = flow_run.parameters.get("recipe")
    output = recipe.get("output", "") if isinstance(recipe, dict) else getattr(recipe, "output", "")
    return f"{flow_run.flow_name} {Path(output).name}"


def kiln_flow(name: str) -> Callable[[Callable[Parameters, Summary]], Flow[Parameters, Summary]]:
    # A persisted result would let Retry skip a sub-flow whose output is gone.
    return lambda function: _ConnectedFlow(
        function, name=name, flow_run_name=_run_name, persist_result=False
    )
