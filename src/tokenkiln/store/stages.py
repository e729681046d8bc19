"""Stages: plain functions whose results are cached by what they are given."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.memory import running
from tokenkiln.store.files import digest_json
from tokenkiln.store.keys import identity, library_versions

Arguments = ParamSpec("Arguments")
Facts = dict[str, Any]
"""What a stage returns: a little JSON about the files that it wrote."""
Cost = Literal["small", "large", "outside"]
"""`plan` runs small work, in a scratch folder, since later jobs are known only from it. It runs
large work only to count an LLM's requests, and never outside work: a model, or a user's code."""


class Stage(Generic[Arguments]):
    """Calling a stage runs nothing: it gives the Job that a workspace or a run builds."""

    def __init__(
        self,
        name: str,
        version: int,
        libraries: Sequence[str],
        function: Callable[Concatenate[Path, Arguments], Facts],
        holds: Callable[..., bool] | None,
        cost: Cost,
    ) -> None:
        self.holds, self.cost = holds, cost
        self.name, self.version, self.libraries, self.function = name, version, libraries, function
        self._parameters = list(inspect.signature(function).parameters)[1:]

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> "Job":
        return Job(self, dict(zip(self._parameters[: len(args)], args, strict=True)) | kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_stage, (self.function.__module__, self.function.__name__)


def _find_stage(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def stage(
    name: str,
    *,
    version: int,
    libraries: Sequence[str] = (),
    holds: Callable[..., bool] | None = None,
    cost: Cost = "large",
) -> Callable[[Callable[Concatenate[Path, Arguments], Facts]], Stage[Arguments]]:
    """Make a stage of a module-level function that writes into the folder given first.

    Its files and facts must follow from its other arguments and its `libraries` alone. Raise the
    version whenever they change, or existing caches will go on serving the old ones.

    Where a job learns of further inputs only as it runs, it lists them in its facts, and
    `holds(facts, **arguments)` says whether an entry is still good.
    """
    return lambda function: Stage(name, version, libraries, function, holds, cost)


class Job:
    """One call of a stage. Not a dataclass, so that Prefect doesn't walk its arguments."""

    def __init__(self, stage: Stage[...], arguments: dict[str, Any]) -> None:
        self.stage, self.arguments = stage, arguments
        self.name, self.cost = stage.name, stage.cost
        self.label = self.step = self.subject = ""
        self.size = 0
        self.may_be_hollow = False
        """Whether an entry will do whose files have been removed, and only its record kept."""
        self._sent_key: str | None = None

    def about(self, label: str, size: int = 0) -> Self:
        """Say what the job works on, and how many bytes, for task names and progress bars."""
        self.label, self.size = label, size
        return self

    def of_step(self, name: str, step: str, subject: str = "") -> Self:
        """Give the job its operation's name, and the place in the recipe that asked for it."""
        self.name, self.step, self.subject = name, step, subject
        return self

    @cached_property
    def inputs(self) -> dict[str, str]:
        """A digest of each thing that shapes the result."""
        shaping = self.arguments | {
            "stage version": self.stage.version,
            "libraries": library_versions(self.stage.libraries),
        }
        return {name: digest_json(identity(value)) for name, value in shaping.items()}

    @cached_property
    def key(self) -> str:
        return digest_json([self.name, self.stage.function.__name__, self.inputs])

    def __getstate__(self) -> dict[str, Any]:
        """Whoever receives a job works out its key afresh, from the code that it has."""
        state = vars(self) | {"_sent_key": self._sent_key or self.key}
        return {name: value for name, value in state.items() if name not in ("key", "inputs")}

    def check_key(self) -> None:
        if self._sent_key not in (None, self.key):
            raise RecipeError(
                f"A worker has other code or libraries for the stage {self.name} than the run "
                "that sent it the job. Install the same versions on every machine."
            )

    def holds(self, facts: Facts) -> bool:
        return self.stage.holds is None or self.stage.holds(facts, **self.arguments)

    def run(self, out: Path) -> Facts:
        with running(self.stage.name):
            return self.stage.function(out, **self.arguments)
