"""The step `use`: a function of the user's own."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, PrivateAttr

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import Quoted
from tokenkiln.steps.step import Operation, Run, Step
from tokenkiln.steps.user.decorators import mark_of
from tokenkiln.steps.user.find import beside_recipe, find_function, freeze_function
from tokenkiln.steps.user.operations import OPERATIONS

_UNMARKED = (
    "is not marked as a step. Decorate it with rewrite, annotate, keep or expand, from "
    "tokenkiln.steps."
)


class Use(Step):
    """Run a function of your own, which `rewrite`, `annotate`, `keep` or `expand` decorates."""

    name = "use"
    short = "function"
    function: Annotated[str, AfterValidator(beside_recipe)] = Field(
        description="file.py:name or module:name. In Python, the function itself."
    )
    arguments: dict[str, JsonValue] = Field(
        {}, serialization_alias="with", description="Its keyword arguments."
    )
    _live: Callable[..., Any] | None = PrivateAttr(None)
    _verbatim: tuple[str, ...] = PrivateAttr(())

    @classmethod
    def from_recipe(cls, given: Any, context: Any) -> Self:
        options = given if isinstance(given, dict) else {"function": given}
        options = {"arguments" if key == "with" else key: value for key, value in options.items()}
        if callable(live := options.get("function")):
            if not mark_of(live):
                raise ValueError(f"{_name_of(live)} {_UNMARKED}")
            options["function"] = f"python:{_name_of(live)}"
        step = super().from_recipe(options, None if callable(live) else context)
        step._live = live if callable(live) else None
        is_from_python = context is None or callable(live)
        step._verbatim = tuple(
            name
            for name in step.arguments
            if is_from_python or _is_quoted(options["arguments"][name])
        )
        return step

    def in_recipe(self, options: dict[str, Any]) -> Any:
        return {"with" if key == "arguments" else key: value for key, value in options.items()}

    @property
    def title(self) -> str:
        return self.function.rpartition(":")[2]

    def operations(self, run: Run) -> Sequence[Operation]:
        if self._live:
            function, mark = freeze_function(self._live, self.title), mark_of(self._live)
        else:
            function, mark = run.call("find function", self.title, find_function, self.function)
        if mark is None:
            raise RecipeError(f"{function} {_UNMARKED}")
        function = function.in_this_environment().called_with(self.arguments)
        return [OPERATIONS[mark.kind](function, mark.reads, self.arguments, self._verbatim)]


def _name_of(function: Any) -> str:
    named = function.func if isinstance(function, partial) else function
    return re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))


def _is_quoted(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Quoted) or any(map(_is_quoted, inner))
