"""A source as a recipe writes it: a path, or a mapping whose keys tell its kind."""

import operator
import os
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from tokenkiln.sources.in_memory import TableSource, is_table
from tokenkiln.sources.place import PLACES, Place

_BUILT_IN = dict(PLACES.built_in(likely="path"))


def _pick_kind(given: Any, info: ValidationInfo) -> Any:
    """Validate against the one kind that is named, so that errors speak of that kind alone."""
    if isinstance(given, Place):
        return given
    if isinstance(given, str | os.PathLike):
        given = {"path": given}
    elif is_table(given):
        given = {"table": given}
    keys = given if isinstance(given, dict) else {}
    if "table" in keys:
        return TableSource.model_validate(given, context=info.context)
    named = [key for key in _BUILT_IN if key in keys] or [k for k in PLACES.names() if k in keys]
    if len(named) != 1:
        has_columns = keys and all(isinstance(value, list) for value in keys.values())
        hint = " For columns in memory, give a DataFrame of them." if has_columns else ""
        raise ValueError(
            f"a source needs exactly one of these keys: {', '.join(PLACES.names())}.{hint}"
        )
    return PLACES[named[0]].model_validate(given, context=info.context)


def _refuse_steps(source: Place) -> Place:
    if source.steps:
        raise ValueError(
            "only a recipe's own sources take `steps`. Run `curate` on this one first."
        )
    return source


if TYPE_CHECKING:
    _Kinds = Place
else:  # the run form has a tab for each built-in kind
    _Kinds = reduce(operator.or_, _BUILT_IN.values()) | SkipJsonSchema[SerializeAsAny[Place]]

AnySource = Annotated[_Kinds, BeforeValidator(_pick_kind)]
ReferenceSource = Annotated[AnySource, AfterValidator(_refuse_steps)]
"""One that rows are compared with, such as an evaluation set."""
