"""The recipe's `filters`, and how its sources are named in reports."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from tokenkiln.settings import Settings
from tokenkiln.sources.specs import Source, SourceSettings


class Quality(Settings):
    """A classifier trained on the user's own examples."""

    good: list[Source] = Field(
        min_length=1,
        title="Good examples",
        description="Sources of records like those to keep.",
        examples=[["good.jsonl"]],
    )
    bad: list[Source] = Field(
        min_length=1,
        title="Bad examples",
        description="Sources of records like those to drop.",
        examples=[["bad.jsonl"]],
    )
    threshold: float = Field(
        0.5,
        gt=0,
        lt=1,
        title="Threshold",
        description="A record that is less likely than this to be good is dropped.",
    )


class Filters(Settings):
    """Reasons to drop a record. Each is off until it is set."""

    min_characters: int | None = Field(
        None, gt=0, title="Fewest characters", description="Drop shorter records."
    )
    max_characters: int | None = Field(
        None, gt=0, title="Most characters", description="Drop longer records."
    )
    min_words: int | None = Field(
        None,
        gt=0,
        title="Fewest words",
        description="Drop records with fewer. In unspaced scripts, each character is a word.",
    )
    max_repeated_fraction: float | None = Field(
        None,
        ge=0,
        le=1,
        title="Most repetition",
        description="Drop records in which a greater share repeats earlier text. Try 0.5.",
    )
    max_symbol_fraction: float | None = Field(
        None,
        ge=0,
        le=1,
        title="Most symbols",
        description="Drop records with a greater share of punctuation and symbols. Try 0.4.",
    )
    languages: list[str] | None = Field(
        None, min_length=1, title="Languages", description="Keep only these, such as [en, zh]."
    )
    quality: Quality | None = Field(
        None, title="Quality", description="Keep records like the `good` examples, not the `bad`."
    )
    function: str | None = Field(
        None,
        title="Function",
        description="module:name or file.py:name. It is given a record, and returns True to keep.",
    )

    @field_validator("function")
    @classmethod
    def _find_beside_recipe(cls, function: str | None, info: ValidationInfo) -> str | None:
        if function is None:
            return None
        module, _, name = function.rpartition(":")
        is_file = module.endswith(".py")
        if not name.isidentifier() or not (is_file or re.fullmatch(r"\w+(\.\w+)*", module)):
            raise ValueError(f"write '{function}' as module:name, such as my_filters:keep.")
        if not (base := (info.context or {}).get("base")):
            return function
        if is_file:
            return f"{os.path.abspath(Path(base, os.path.expanduser(module)))}:{name}"
        file = module_file(Path(base), module)
        return f"{file}:{name}" if file else function

    @model_validator(mode="after")
    def _lengths_leave_room(self) -> Self:
        if self.max_characters and (self.min_characters or 0) > self.max_characters:
            raise ValueError(
                f"`min_characters` is {self.min_characters} and `max_characters` is "
                f"{self.max_characters}, so no record could pass. Swap them."
            )
        return self


def module_file(root: Path, module: str) -> Path | None:
    """The source of a dotted module, if it lies in this folder."""
    stem = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, [stem / "__init__.py", Path(f"{stem}.py")]), None)


def source_names(sources: Sequence[SourceSettings]) -> list[str]:
    """A name for each, with no credentials in it. A name that recurs gets its source's number."""
    names: list[str] = []
    for number, source in enumerate(sources):
        name = f"{source.label} {getattr(source, 'config', None) or ''}".rstrip()
        names.append(f"{name} (sources.{number})" if name in names else name)
    return names
