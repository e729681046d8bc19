"""A recipe as an output records it: without the strings and patterns that say what was removed."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tokenkiln.base.settings import keys_of
from tokenkiln.sources.place import Place
from tokenkiln.steps.keep_rows.step import Keep
from tokenkiln.steps.step import Step

HIDDEN = "(not published)"


def without_removed_text(value: Any, dumped: Any) -> Any:
    """`dumped` is the value's JSON. Each step in it, at any depth, hides its free text."""
    if isinstance(value, Step):
        return {value.name: value.in_recipe(_options(value))}
    if isinstance(value, BaseModel) and isinstance(dumped, dict):
        fields = dict(value)
        return {key: without_removed_text(fields.get(key), inner) for key, inner in dumped.items()}
    if isinstance(value, list | tuple) and isinstance(dumped, list):
        return list(map(without_removed_text, value, dumped))
    return dumped


def without_defaults(value: Any, dumped: Any) -> Any:
    """`dumped` is the value's JSON. What is left is what a reader of the recipe needs."""
    if isinstance(value, Step):
        [(name, options)] = dumped.items()
        return {name: changed} if (changed := _changed_fields(value, options)) else name
    if isinstance(value, list | tuple) and isinstance(dumped, list):
        return list(map(without_defaults, value, dumped))
    return _changed_fields(value, dumped) if isinstance(value, BaseModel) else dumped


def _changed_fields(model: BaseModel, dumped: Any) -> Any:
    if not isinstance(dumped, dict):
        return dumped
    names, fields = keys_of(type(model)), type(model).model_fields
    values = {key: getattr(model, name) for key, name in names.items()}
    defaults = {
        key: fields[name].get_default(call_default_factory=True) for key, name in names.items()
    }
    return {
        key: without_defaults(values.get(key), inner)
        for key, inner in dumped.items()
        if key not in names or values[key] != defaults[key]
    }


def _options(step: Step) -> dict[str, Any]:
    if isinstance(step, Keep):
        return {
            "conditions": {
                name: _condition(condition) for name, condition in step.conditions.items()
            }
        }
    published = step.published()
    return {
        name: _plain(published[name]) if name in published else _hidden(value, _choices(step, name))
        for name, value in step
    }


def _condition(condition: Any) -> Any:
    """The values that are kept are in the output anyway. Those that are refused are not."""
    if not isinstance(condition, dict):
        return _plain(condition)
    return {
        key: _plain(bound) if key in ("min", "max") else _hidden(bound, ["min", "max"])
        for key, bound in condition.items()
    }


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str)


def _hidden(value: Any, choices: list[Any]) -> Any:
    """Numbers, sources and the choices that the step itself offers stay."""
    if isinstance(value, Place):
        return value.model_dump(mode="json")
    if isinstance(value, BaseModel):
        return {name: _hidden(inner, _choices(value, name)) for name, inner in value}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_hidden(item, choices) for item in value]
        return HIDDEN if HIDDEN in items else items
    if isinstance(value, Mapping):
        if all(key in choices for key in value):
            return {key: _hidden(inner, choices) for key, inner in value.items()}
        return HIDDEN
    is_free = not isinstance(value, int | float | Enum | None) and value not in ("", *choices)
    return HIDDEN if is_free else _plain(value)


def _choices(model: BaseModel, name: str) -> list[Any]:
    def literals(annotation: Any) -> list[Any]:
        inner = get_args(annotation)
        if get_origin(annotation) is Literal:
            return list(inner)
        return [choice for argument in inner for choice in literals(argument)]

    field = type(model).model_fields[name]
    default = field.default if isinstance(field.default, list | tuple) else [field.default]
    return [*literals(field.annotation), *default]
