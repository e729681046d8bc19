"""The base of every settings model, and the field types that they share."""

import os
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from tokenkiln.base.errors import suggestion

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_COUNT = re.compile(r"(\d{1,30}(?:\.\d{1,30})?(?:e\+?\d{1,2})?) ?([kmbgt]?)")
_GROUPED = re.compile(r"\d{1,3}([, ]\d{3})+")
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9, "g": 9, "t": 12}
_FILE_SUFFIXES = (".json", ".model", ".tiktoken", ".txt", ".jinja", ".j2")


def _required_first(schema: dict[str, Any]) -> None:
    """The Prefect UI orders a form's fields by their `position`."""
    fields, required = schema.get("properties", {}), schema.get("required", ())
    for position, name in enumerate(sorted(fields, key=lambda name: name not in required)):
        fields[name]["position"] = position


class Settings(BaseModel):
    """Frozen values. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        json_schema_extra=_required_first,
    )

    misplaced: ClassVar[dict[str, str]] = {}
    """Keys that people look for here, and a sentence that says where each goes."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = keys_of(cls)
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {advice_on(str(key), cls)}")
        return given


def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """The keys that a recipe writes, and the name of the field for each."""
    return {field.alias or name: name for name, field in model.model_fields.items()}


def advice_on(key: str, model: type[Settings], others: Sequence[str] = ()) -> str:
    """A key may be spelled rightly, and only belong elsewhere. `others` may stand here too."""
    if key in model.misplaced:
        return model.misplaced[key]
    places = []
    for name, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            if key in inner.misplaced:
                return inner.misplaced[key]
            if key in keys_of(inner) and f"`{name}`" not in places:
                places.append(f"`{name}`")
    offer = suggestion(key, [*keys_of(model), *others])
    if not places:
        return offer
    return f"It belongs under {' or '.join(places)}." + f" {offer}" * offer.startswith("Did")


def _models_in(annotation: Any) -> list[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def _spelled_count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower().replace("_", "")
    if _GROUPED.fullmatch(text) or text.lstrip("+-").isdecimal():
        return re.sub("[, ]", "", text)
    match = _COUNT.fullmatch(text)
    is_ambiguous = re.fullmatch(r"\d{1,3}\.000", text)  # a thousand, in much of Europe
    if match and not is_ambiguous:
        count = Decimal(match[1]).scaleb(_POWERS[match[2]])
        if count == int(count):
            return int(count)
    raise ValueError(f"'{value:.40}' is not a whole number. Write it as 100000, 1e5, 100k or 2B.")


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _anchor(location: str, info: ValidationInfo) -> str:
    """Make a path absolute, from the recipe file's folder (the context's `base`), if any."""
    return from_folder((info.context or {}).get("base"), location)


def from_folder(base: Path | None, location: str) -> str:
    if is_url(location):
        return location
    expanded = os.path.expanduser(location)
    return os.path.abspath(Path(base, expanded)) if base else expanded


def _anchor_unless_name(location: str, info: ValidationInfo) -> str:
    anchored = _anchor(location, info)
    is_path = location.startswith((".", "~")) or location.endswith(_FILE_SUFFIXES)
    return anchored if is_path or os.path.exists(anchored) else location


_Text = Annotated[str, StringConstraints(min_length=1), BeforeValidator(_path_as_text)]

Location = Annotated[_Text, AfterValidator(_anchor)]
"""A path, glob or URL."""

NameOrLocation = Annotated[_Text, AfterValidator(_anchor_unless_name)]
"""A name (on a hub, or built in), unless a file or folder of that name exists."""

Count = Annotated[int, Field(gt=0), BeforeValidator(_spelled_count)]
"""A whole number above zero, also as 1e5, 100,000, 100k, 1.5M, 2B or 1T."""
