"""The recipes of a pipeline: reading them, and putting each after those that it reads."""

import os
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import permutations, product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationInfo, field_validator, model_serializer

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.base.settings import Settings
from tokenkiln.recipes.catalog import checked_recipe, checked_section, flow_of
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.recipes.dependencies import lies_in, outputs_of, reads_from, with_paths_into
from tokenkiln.recipes.forms import chosen_values


class Member(BaseModel, frozen=True, defer_build=True):
    """One of a pipeline's recipes. It is dumped as one written in place."""

    origin: str
    """Its file's name, or its place in the list."""
    flow: str
    recipe: Any
    run: RunOptions

    def __str__(self) -> str:
        return f"{self.origin} ({self.flow} to {self.recipe.output})"

    def options(self, pipelines: RunOptions | None) -> RunOptions:
        """Its own `run`, under the pipeline's."""
        return self.run.model_copy(update=(pipelines or self.run).model_dump(exclude_none=True))

    @model_serializer
    def _in_place(self) -> dict[str, Any]:
        run = self.run.model_dump(exclude_none=True)
        values = chosen_values(self.recipe)
        where = {"flow": self.flow, "folder": str(self.recipe.folder)}
        return where | values | ({"run": run} if run else {})


def read_members(listed: Sequence[Any], base: Path) -> list[Member]:
    """A pipeline among them gives its own recipes."""
    found = list(_read_all(listed, base, "recipes", RunOptions(), set()))
    outputs = [output for member, _ in found for output in outputs_of(member.recipe)]
    members = [
        member.model_copy(update={"recipe": with_paths_into(member.recipe, outputs, str(folder))})
        for member, folder in found
    ]
    for one, other in permutations(members, 2):
        if any(lies_in(*pair) for pair in product(*(outputs_of(m.recipe) for m in (one, other)))):
            raise RecipeError(f"{one} writes into the output of {other}. Give each its own.")
    in_order(members)
    return members


def member_names(members: Sequence[Member]) -> list[str]:
    """Each output's last name, or the whole of it where two end alike."""
    names = [Path(member.recipe.output).name for member in members]
    return [
        name if names.count(name) == 1 else member.recipe.output
        for name, member in zip(names, members, strict=True)
    ]


def in_order(members: Sequence[Member]) -> dict[int, list[int]]:
    """The number of each, with those that it reads. They keep their order as far as they can."""
    needs: dict[int, list[int]] = {number: [] for number in range(len(members))}
    for reader, writer in permutations(needs, 2):
        if reads_from(members[reader].recipe, members[writer].recipe):
            needs[reader].append(writer)
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        circle = " is read by ".join(str(members[number]) for number in error.args[1])
        raise RecipeError(
            f"these form a circle, so none can go first: {circle}. Change a source or an output."
        ) from None
    ready: set[int] = set()
    ordered = {}
    while ready := ready | set(sorter.get_ready()):
        ready.remove(first := min(ready))
        ordered[first] = needs[first]
        sorter.done(first)
    return ordered


def _read_all(
    listed: Sequence[Any], base: Path, key: str, run: RunOptions, seen: set[Path]
) -> Iterator[tuple[Member, Path]]:
    """Each with the folder at which its relative paths start."""
    for number, given in enumerate(listed):
        place = f"{key}.{number}"
        if isinstance(given, Member):
            yield given, base
        elif isinstance(given, Recipe):
            yield Member(origin=place, flow=flow_of(given), recipe=given, run=run), base
        elif isinstance(given, dict):
            values = dict(given)
            folder = base / str(values.pop("folder", None) or "")
            try:
                yield from _read_one(values, folder / place, run, seen)
            except RecipeError as error:  # it is no file, so its place is enough
                raise RecipeError(str(error).replace(f"{folder / place}: ", f"{place}: ")) from None
        elif isinstance(given, str | os.PathLike):
            path = base / os.path.expanduser(given)
            if path.resolve() in seen:
                raise RecipeError(
                    f"{path} is listed twice, or in a circle of pipelines. List it once."
                )
            seen.add(path.resolve())
            yield from _read_one(read_recipe(path), path, run, seen)
        else:
            raise RecipeError(f"{place} must be a recipe's file, or a recipe with its `flow`.")


def _read_one(
    values: dict[str, Any], path: Path, outer: RunOptions, seen: set[Path]
) -> Iterator[tuple[Member, Path]]:
    of_member = checked_section(RunOptions, path, "run", values.get("run") or {})
    run = of_member.model_copy(update=outer.model_dump(exclude_none=True))
    is_pipeline = values.get("flow") == "pipeline" and isinstance(values.get("recipes"), list)
    if is_pipeline and values.keys() <= {"flow", "recipes", "run", "schedule"}:
        yield from _read_all(values["recipes"], path.parent, f"{path.name}: recipes", run, seen)
    else:
        flow, recipe = checked_recipe(path, values)
        yield Member(origin=path.name, flow=flow.name, recipe=recipe, run=run), path.parent


_EXAMPLE = [
    {"flow": "curate", "sources": ["data/*.jsonl"], "steps": ["dedup"], "output": "out/clean"},
    {"flow": "train-tokenizer", "sources": ["out/clean"], "output": "out/clean-tokenizer"},
    {
        "flow": "pretrain",
        "sources": ["out/clean"],
        "tokenizer": "out/clean-tokenizer",
        "output": "out/clean-tokens",
    },
]


class PipelineRecipe(Settings):
    """Several recipes as one run."""

    recipes: list[Any] = Field(
        min_length=1,
        title="Recipes",
        description="Recipe files, or recipes written in place, each with its `flow`. "
        "One that reads another's output runs after it.",
        examples=[_EXAMPLE],
    )

    @field_validator("recipes")
    @classmethod
    def _read(cls, listed: list[Any], info: ValidationInfo) -> list[Any]:
        if not (members := read_members(listed, (info.context or {}).get("base") or Path.cwd())):
            raise ValueError("there is no recipe here. List at least one.")
        return members

    @property
    def last(self) -> Recipe:
        """The one that runs last, whose output names the run."""
        recipe: Recipe = self.recipes[list(in_order(self.recipes))[-1]].recipe
        return recipe
