"""Stages: plain functions whose results are cached by what they are given."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Self

from tokenkiln.store.files import digest_json

Arguments = ParamSpec("Arguments")
Facts = dict[str, Any]
"""What a stage returns: a little JSON about the files that it wrote."""

UNKEYED = {"keyed": False}
"""Metadata for a dataclass field that says where a thing is, not what it is."""


def identity(value: Any) -> Any:
    """The JSON that stands for a value in a cache key. A bare path is refused: use a FileRef."""
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "cache_identity"):
        return identity(value.cache_identity())
    if isinstance(value, list | tuple):
        return [identity(item) for item in value]
    if isinstance(value, Mapping):
        return {key: identity(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        keyed = (field for field in dataclasses.fields(value) if field.metadata.get("keyed", True))
        return {field.name: identity(getattr(value, field.name)) for field in keyed}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"A {type(value).__name__} can't be part of a cache key.")


class Stage(Generic[Arguments]):
    """Calling a stage runs nothing: it gives the Job that a workspace or a run builds."""

    def __init__(
        self, name: str, version: int, function: Callable[Concatenate[Path, Arguments], Facts]
    ) -> None:
        self.name, self.version, self.function = name, version, function
        self._parameters = list(inspect.signature(function).parameters)[1:]

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> "Job":
        return Job(self, dict(zip(self._parameters[: len(args)], args, strict=True)) | kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_stage, (self.function.__module__, self.function.__name__)


def _find_stage(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def stage(
    name: str, *, version: int
) -> Callable[[Callable[Concatenate[Path, Arguments], Facts]], Stage[Arguments]]:
    """Make a stage of a module-level function that writes into the folder given first.

    Its files and facts must follow from its other arguments alone. Raise the version whenever
    they change, or existing caches will go on serving the old ones.
    """
    return lambda function: Stage(name, version, function)


class Job:
    """One call of a stage. Not a dataclass, so that Prefect doesn't walk its arguments."""

    def __init__(self, stage: Stage[...], arguments: dict[str, Any]) -> None:
        self.stage, self.arguments = stage, arguments
        self.label = ""
        self.size = 0

    def about(self, label: str, size: int = 0) -> Self:
        """Say what the job works on, and how many bytes, for task names and progress bars."""
        self.label, self.size = label, size
        return self

    @cached_property
    def inputs(self) -> dict[str, str]:
        """A digest of each argument."""
        return {name: digest_json(identity(value)) for name, value in self.arguments.items()}

    @cached_property
    def key(self) -> str:
        function = self.stage.function
        origin = f"{function.__module__}.{function.__name__}"  # stages may share a name
        return digest_json([self.stage.name, origin, self.stage.version, self.inputs])

    def run(self, out: Path) -> Facts:
        return self.stage.function(out, **self.arguments)
