"""Reading a YAML recipe, with overrides, into a flow's model."""

import math
import re
from collections.abc import Hashable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from tokenkiln.base.errors import RecipeError

_LOOKS_TYPED = re.compile(r"(?i)[-+.\de]+|true|false")
_MOST_VALUES, _MOST_CHARACTERS = 200_000, 2**26


class Quoted(str):
    """A value that the recipe put in quotes, though it could be read as a number or a boolean."""

    __slots__ = ()


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert, so `no` is Norwegian and 010 isn't 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep) | {
            key.value: Quoted(value.value)
            for key, value in {key.value: (key, value) for key, value in node.value}.values()
            if getattr(value, "style", None) in ("'", '"') and _LOOKS_TYPED.fullmatch(value.value)
        }

    def construct_document(self, node: yaml.Node) -> Any:
        values, characters = _expanded_size(node, {})
        if values > _MOST_VALUES or characters > _MOST_CHARACTERS:
            raise ValueError(
                f"with its aliases written out, it has over {_MOST_VALUES:,} values or "
                f"{_MOST_CHARACTERS:,} characters, which is the limit. Use fewer aliases."
            )
        return super().construct_document(node)


def _expanded_size(node: yaml.Node, known: dict[int, tuple[float, float]]) -> tuple[float, float]:
    """Each alias is measured once. One that holds itself is endless."""
    if isinstance(node, yaml.ScalarNode):
        return 1, len(node.value)
    if id(node) not in known:
        known[id(node)] = math.inf, math.inf
        members = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes = [(1.0, 0.0), *(_expanded_size(member, known) for member in members)]
        known[id(node)] = sum(values for values, _ in sizes), sum(length for _, length in sizes)
    return known[id(node)]


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def read_recipe(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The file's keys and values, `flow` among them, after each `key.path=value` override."""
    try:
        values = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise RecipeError(
            f"Can't read the recipe {path}: {error.strerror}. "
            "To start one, run: tokenkiln init pretrain > recipe.yaml"
        ) from error
    if not isinstance(values, dict):
        raise RecipeError(
            f"{path} must hold keys and values. For an example, run: tokenkiln init pretrain"
        )
    for override in overrides:
        _apply(override, values)
    return values


def parse_yaml(source: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(source, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise RecipeError(
            f"{origin}{line}: not valid YAML: {error.problem}. "
            "Check the indentation, and quote values that hold * : # or braces."
        ) from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise RecipeError(f"{origin} is not a YAML recipe: {error}") from error


def _apply(override: str, values: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    steps = re.findall(r"[^.\[\]]+", key)
    if not equals or not steps:
        raise RecipeError(f"--set {override}: write it as key.path=value, such as seed=7.")
    is_structured = text.startswith(("[", "{", "'", '"')) or text in ("null", "~")
    value = parse_yaml(text, f"--set {key}") if is_structured else text
    holder: Any = values
    for depth, step in enumerate(steps, 1):
        place: str | int = step
        if isinstance(holder, list):
            if not step.isdecimal() or int(step) >= len(holder):
                raise RecipeError(
                    f"--set {key}: '{step}' is not a position in a list of {len(holder)}. "
                    "Positions count from 0."
                )
            place = int(step)
        else:
            holder.setdefault(step, None)
        if depth == len(steps):
            holder[place] = value
        elif isinstance(holder[place], str):  # the short form of a source or a tokenizer
            holder[place] = {"path": holder[place]}
        elif not isinstance(holder[place], dict | list):
            holder[place] = {}
        holder = holder[place]
