"""The step `replace`, which the recipe's key of that name stands for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, StringConstraints

from tokenkiln.base.errors import DataError
from tokenkiln.base.replacing import Replacer
from tokenkiln.base.settings import Location
from tokenkiln.base.streams import read_setting
from tokenkiln.chat.read.text_fields import Reach
from tokenkiln.records.paths import with_outer
from tokenkiln.records.views import View
from tokenkiln.steps.column_names import RenameColumns
from tokenkiln.steps.patterns import loosened
from tokenkiln.steps.step import Operation, Run, Step

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

_NUMBER = re.compile(r"\d{3,}")  # shorter ones are counts and flags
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
        replacing = Replacing(dict(sorted(strings_of(self.strings).items())), run.written_columns)
        return [replacing, RenameColumns(replacing)] if replacing.beside is None else [replacing]


@dataclass(frozen=True)
class Replacing(Operation):
    name = "replace"
    version = 3
    reads_text = False
    may_read_text = True
    is_quick = True
    cost = "small"
    strings: Mapping[str, str]
    beside: tuple[str, ...] | None

    def reads(self, view: View) -> Collection[str] | None:
        return view.content_columns if self.beside is None else self.beside

    def apply(self, batch: "Batch") -> None:
        batch.rewrite(
            self.in_texts, None if batch.has_reader else (), Reach.EVERYTHING, self.beside
        )
        if any(map(_NUMBER.fullmatch, self.strings)):
            self._replace_numbers(batch)

    def _replace_numbers(self, batch: "Batch") -> None:
        """A whole number that is one of the strings, such as a customer's, becomes text."""

        def replaced(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: replaced(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return list(map(replaced, value))
            return self.strings.get(str(value), value) if type(value) is int else value

        rows = batch.dicts(self.beside and with_outer(self.beside))
        changed = (
            {k: new for k, v in row.items() if (new := replaced(v)) != v and v == v} for row in rows
        )
        batch.update(list(changed))

    def in_texts(self, texts: "pa.Array") -> "pa.Array":
        from tokenkiln.steps.batch import each_text

        source = "|".join(map(re.escape, self.strings))
        sieve = loosened(source) if 0 < len(source) < _MOST_SIEVED else ""
        return each_text(self._replacer, sieve)(texts)

    @cached_property
    def _replacer(self) -> Replacer:
        return Replacer(self.strings)
