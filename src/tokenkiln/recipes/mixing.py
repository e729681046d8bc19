"""The settings that share out the training tokens: `mix` and `phases`."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from tokenkiln.base.errors import suggestion
from tokenkiln.base.settings import Count, Settings
from tokenkiln.formats.export import FORMATS
from tokenkiln.mixture.values import name_of
from tokenkiln.sources.place import Place, source_names

_TAKEN = ("validation", "test", "all", "index", "tokenizer", "versions")


def _keys_as_text(given: Any) -> Any:
    return {name_of(key): given[key] for key in given} if isinstance(given, Mapping) else given


def _not_all_zero(weights: dict[str, float]) -> dict[str, float]:
    if not any(weights.values()):
        raise ValueError("at least one weight must be above 0.")
    return weights


Weights = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=1e18)]],
    BeforeValidator(_keys_as_text),
    AfterValidator(_not_all_zero),
]


class Mix(Settings):
    """Shares of the training tokens for the values of a column."""

    by: str | None = Field(
        None, min_length=1, title="Column", description="Without one, the shares are the sources'."
    )
    weights: Weights | None = Field(
        None, title="Weights", description="A weight for each value. The others are left out."
    )
    exponent: float | None = Field(
        None,
        ge=0,
        le=4,
        title="Exponent",
        description="Shares by size to this power: 1 leaves them as they are, 0 makes them equal.",
    )

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if self.weights and self.exponent is not None:
            raise ValueError("give `weights` or `exponent`, not both.")
        return self


class Phase(Settings):
    """A stage of training, written as a split."""

    name: str = Field(title="Name", description="That of its split.", examples=["anneal"])
    total_tokens: Count = Field(lt=2**56, title="Total tokens", description="Its size.")
    weights: Weights | None = Field(
        None,
        title="Weights",
        description="By a source's name, or by a value of the column of `mix`. The others are "
        "left out. Default: as `mix` says, or else by size.",
    )

    @field_validator("name")
    @classmethod
    def _can_name_a_split(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
            raise ValueError(f"'{name}' can't name a split. Use only letters, digits and _.")
        if name.lower() in _TAKEN or name.lower() in dict(FORMATS.items()):
            raise ValueError(f"'{name}' has another meaning in an output. Choose another name.")
        return name


def check_phase_names(phases: Sequence[Phase]) -> None:
    names = [phase.name.lower() for phase in phases]
    if len(set(names)) < len(names):
        raise ValueError(f"two phases are named '{max(names, key=names.count)}'.")


def source_weights(
    key: str, weights: Mapping[str, float] | None, sources: Sequence[Place]
) -> dict[int, float]:
    """By the sources' numbers. One with no `name` goes by its path, or the end of that."""
    names, found = source_names(sources), dict[int, float]()
    for name, weight in (weights or {}).items():
        end = "/" + name.removeprefix("./").rstrip("/")
        numbers = [n for n, known in enumerate(names) if known == name] or [
            n for n, known in enumerate(names) if known.rstrip("/").endswith(end)
        ]
        if not numbers:
            raise ValueError(f"{key}: no source is named '{name}'. {suggestion(name, names)}")
        if len(numbers) > 1 or numbers[0] in found:
            raise ValueError(f"{key}: '{name}' is ambiguous. Give each source a `name`.")
        found[numbers[0]] = weight
    return found
