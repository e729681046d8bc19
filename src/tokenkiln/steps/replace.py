"""The step `replace`, which the recipe's key of that name stands for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, StringConstraints

from tokenkiln.base.errors import DataError
from tokenkiln.base.replacing import Replacer
from tokenkiln.base.settings import Location
from tokenkiln.base.streams import read_setting
from tokenkiln.chat.read.text_fields import Reach
from tokenkiln.records.views import View
from tokenkiln.steps.patterns import loosened
from tokenkiln.steps.step import Operation, Run, Step

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_MOST_SIEVED = 2**14  # RE2 refuses a very large pattern
Replacements = dict[Annotated[str, StringConstraints(min_length=1)], str] | Location


def strings_of(given: Replacements) -> dict[str, str]:
    """A file has a string, a tab and its replacement on each line."""
    if isinstance(given, dict):
        return given
    lines = [line.split("\t") for line in read_setting(given).split("\n")]
    for number, cells in enumerate(lines, 1):
        if "".join(cells).strip() and (len(cells) != 2 or not cells[0]):
            raise DataError(f"{given}, line {number}: write a string, a tab and its replacement.")
    return {cells[0]: cells[1] for cells in lines if "".join(cells).strip()}


class Replace(Step):
    """Replace strings in every text column that is written: in one pass, the longest first.

    It maps each string to its replacement: `replace: {Project Heron: NAME}`. Or it names a file
    that has a string, a tab and its replacement on each line.
    """

    name = "replace"
    strings: Replacements = Field(description="Each string, and its replacement.")

    @classmethod
    def from_recipe(cls, given: Any, context: Any) -> Self:
        if not given:
            raise ValueError("give strings and their replacements, as in `replace: {Heron: NAME}`.")
        return cls.model_validate({"strings": given}, context=context)

    def in_recipe(self, options: dict[str, Any]) -> Any:
        return options["strings"]

    def operations(self, run: Run) -> Sequence[Operation]:
        return [Replacing(dict(sorted(strings_of(self.strings).items())), run.written_columns)]


@dataclass(frozen=True)
class Replacing(Operation):
    name = "replace"
    version = 2
    reads_text = False
    may_read_text = True
    is_quick = True
    cost = "small"
    strings: Mapping[str, str]
    beside: tuple[str, ...] | None

    def reads(self, view: View) -> Collection[str] | None:
        return view.content_columns if self.beside is None else self.beside

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.steps.batch import each_text

        source = "|".join(map(re.escape, self.strings))
        sieve = loosened(source) if 0 < len(source) < _MOST_SIEVED else ""
        change = each_text(Replacer(self.strings), sieve)
        batch.rewrite(change, None if batch.has_reader else (), Reach.EVERYTHING, self.beside)
