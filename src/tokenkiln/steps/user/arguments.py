"""The `with` of a step `use`. A recipe's values arrive as text; the function says their type."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from tokenkiln.base.errors import RecipeError

_JSON_SCALAR = re.compile(r"(?i)true|false|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")


def typed(
    function: Callable[..., Any], given: Mapping[str, Any], verbatim: Collection[str]
) -> dict[str, Any]:
    """By each parameter's annotation, or else its default's type, or else as JSON would read it."""
    signature, hints = inspect.signature(function), {}
    title = getattr(function, "__name__", "the function")
    try:
        signature.bind({}, **given)
    except TypeError as error:
        raise RecipeError(
            f"{title}{signature} can't take a row and these arguments: {error}. Check `with`."
        ) from None
    with suppress(NameError, TypeError):
        hints = get_type_hints(function)
    arguments = {}
    for name, value in given.items():
        default = getattr(signature.parameters.get(name), "default", None)
        try:
            arguments[name] = _converted(value, hints.get(name, Any), default, name in verbatim)
        except ValidationError as error:
            raise RecipeError(
                f"with.{name} doesn't suit {title}: {error.errors()[0]['msg']}, but it is "
                f"{value!r:.60}."
            ) from None
    return arguments


def _converted(value: Any, hint: Any, default: Any, is_verbatim: bool) -> Any:
    if hint is str and isinstance(value, int | float):
        return json.dumps(value)
    if hint not in (Any, list, dict):
        with suppress(PydanticUserError):
            return TypeAdapter(hint).validate_python(value)
    if is_verbatim or (isinstance(default, str) and isinstance(value, str)):
        return value
    if type(default) in (bool, int, float) and isinstance(value, str):
        with suppress(ValidationError):  # the default 1 doesn't rule out 0.5
            return TypeAdapter(type(default)).validate_python(value)
    is_of_texts = isinstance(default, list | tuple) and any(type(v) is str for v in default)
    return value if is_of_texts else _as_json(value)


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {key: _as_json(inner) for key, inner in value.items()}
    is_scalar = isinstance(value, str) and _JSON_SCALAR.fullmatch(value)
    return json.loads(value.lower()) if is_scalar else value
