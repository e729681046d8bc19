"""The step `chunk`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import regex
from pydantic import Field, model_validator

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.settings import Count
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import RowStep

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_WIDE_STOP, _CLOSERS = r"[。！？｡។။።།]|．(?!\d)", r"[\"'”’»)\]」』）]*"
# The last end of a paragraph, of a line, of a sentence, and of a word.
_BREAKS = (
    r"\n\s*\n",
    r"\n",
    rf"[\p{{Sentence_Terminal}}…]{_CLOSERS}\s+|(?:{_WIDE_STOP}){_CLOSERS}",
    r"[\s，、；\u200b་]",
)
_LAST_BREAKS = [regex.compile(rf"(?s:.*)(?:{ending})") for ending in _BREAKS]
_WORD_START = regex.compile(r"(?<=[\s。！？，．])\S")
# Thai and Lao write some vowels before their consonant.
_GRAPHEME = regex.compile(r"\p{Logical_Order_Exception}?\X")
_LONGEST_GRAPHEME, _LONGEST_FORMULA = 64, 2000
_FORMULA = regex.compile(r"\$\$[^$]+\$\$|\$(?!\s)[^$\n]+(?<!\s)\$(?!\d)")


class Chunk(RowStep):
    """Cut each document into rows, at paragraphs, or else lines, sentences or words.

    The new rows have the old one's columns, and its side of the split.
    """

    name = "chunk"
    short = "max_characters"
    version = 3
    libraries = ("regex",)
    makes_rows = True
    max_characters: Count = Field(description="The most that a chunk may have.")
    overlap: int = Field(0, ge=0, description="How many characters of a chunk the next repeats.")
    column: str = Field("chunk", description="A new column: the chunk's number, from 0.")

    def reads(self, view: View) -> None:
        """All of them, which the new rows inherit."""

    def apply(self, batch: "Batch") -> None:
        if not isinstance(reader := batch.reader, DocumentReader):
            raise RecipeError(
                f"{batch.view.file} holds conversations, and `chunk` cuts documents. "
                "Make a text of each with the step `template` first."
            )
        made = (
            [
                row | reader.holding(row, piece) | {self.column: number}
                for number, piece in enumerate(filter(str.strip, self._pieces(text)))
            ]
            for text, row in zip(batch.texts(), batch.dicts(), strict=True)
        )
        explain(batch, Rule("blank", "It has no text but white space."))
        batch.expand(made, "blank")

    def _pieces(self, text: str) -> Iterator[str]:
        """Without an overlap, they join up to the text."""
        start, most = 0, self.max_characters
        while len(text) - start > most:
            earliest, end = start + max(most // 3, self.overlap + most // 4, 1), start + most
            breaks = (pattern.match(text, earliest - 1, end) for pattern in _LAST_BREAKS)
            end = next((found.end() for found in breaks if found), end)
            end = _whole(
                text, start, _outside_formula(text, start, end, range(earliest, start + most + 1))
            )
            yield text[start:end]
            word = _WORD_START.search(text, end - self.overlap, end)
            start = _whole(
                text, start, max(word.start() if word else end - self.overlap, start + 1)
            )
        yield text[start:]

    @model_validator(mode="after")
    def _moves_on(self) -> Self:
        if 2 * self.overlap > self.max_characters:
            raise ValueError("`overlap` may be half of `max_characters` at most. Lower it.")
        return self


def _outside_formula(text: str, start: int, cut: int, allowed: range) -> int:
    """The cut, or else an end of the formula that it falls in, if one is allowed."""
    first = max(cut - _LONGEST_FORMULA, start)
    for found in _FORMULA.finditer(text, first, cut + _LONGEST_FORMULA):
        if found.start() < cut < found.end():
            return next((at for at in found.span() if at in allowed), cut)
    return cut


def _whole(text: str, start: int, cut: int) -> int:
    """The cut, or the start of the grapheme that it falls in, if that is after `start`."""
    if text[cut - 1 : cut + 1].isascii() and text[cut] != "\n":
        return cut
    last = _GRAPHEME.findall(text, max(start, cut - _LONGEST_GRAPHEME), cut + 1)[-1]
    return cut + 1 - len(last) if cut + 1 - len(last) > start else cut
