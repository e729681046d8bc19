"""The step `measure`. No measure assumes an alphabet, spaces or a list of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.conversation import SYSTEM
from tokenkiln.chat.read.record_text import messages_in
from tokenkiln.records.hashing import mix
from tokenkiln.records.ragged import Array
from tokenkiln.steps.step import CorpusOperation, Listed, Operation, Run, Step
from tokenkiln.steps.token_counts import TOKEN_MEASURES, AsEncoded, CountTokens
from tokenkiln.steps.words import WINDOW, Words, measured, windows
from tokenkiln.tokenizers.spec import TokenizerSetting

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

OfText = Literal[
    "characters",
    "bytes",
    "words",
    "lines",
    "mean_word_length",
    "symbol_fraction",
    "digit_fraction",
    "uppercase_fraction",
    "repeated_fraction",
    "repeated_line_fraction",
]
_REPEATED_LETTERS = 20
_SAMPLED = 16


class Measure(Step):
    """Add columns that measure the text, for `keep` and `top` to judge.

    `turns`, `tokens` and `answer_tokens` are added only where they are named.
    """

    name = "measure"
    only_judges = True
    short = "columns"
    columns: Listed[Literal[OfText, "turns", "tokens", "answer_tokens"]] = Field(
        list(get_args(OfText)), min_length=1, description="Which of the measures to add."
    )
    tokenizer: TokenizerSetting | None = Field(
        None,
        description="Count the text's tokens by this one, with no end token or chat template. "
        "Default: count what this flow will write.",
    )

    @model_validator(mode="after")
    def _tokenizer_has_a_use(self) -> Self:
        if self.tokenizer and not set(self.columns) & set(TOKEN_MEASURES):
            raise ValueError("`tokenizer` is for `columns: [tokens]`. Set that too.")
        return self

    def operations(self, run: Run) -> Sequence[Operation | CorpusOperation]:
        named = dict.fromkeys(self.columns)
        operations: list[Operation | CorpusOperation] = []
        if of_text := tuple(name for name in named if name in get_args(OfText)):
            operations.append(MeasureText(of_text))
        if "turns" in named:
            operations.append(CountTurns())
        if counted := tuple(name for name in named if name in TOKEN_MEASURES):
            operations.append(self._token_counts(run, counted))
        return operations

    def published(self) -> dict[str, Any]:
        return super().published() | {"tokenizer": self.tokenizer and self.tokenizer.name}

    def _token_counts(self, run: Run, columns: tuple[str, ...]) -> Operation | CorpusOperation:
        if run.can_encode and not self.tokenizer:
            return AsEncoded(columns)
        if (encoder := run.encoder(self.tokenizer)) is None:
            raise RecipeError(
                f"measure: this flow has no tokenizer to count `{columns[0]}` by. Name one, as in "
                f"`measure: {{columns: [{columns[0]}], tokenizer: openai-community/gpt2}}`."
            )
        return CountTokens(columns, encoder)


@dataclass(frozen=True)
class CountTurns(Operation):
    """The messages that are not a system's. Of a pair, on the preferred side."""

    name = "count_turns"
    is_quick = True

    def apply(self, batch: "Batch") -> None:
        turns = map(messages_in, batch.records)
        counts = [sum(turn["role"] != SYSTEM for turn in of_row) for of_row in turns]
        if any(isinstance(cell, list) for cell in batch.values("turns")):
            raise RecipeError(
                f"{batch.view.file} has lists in a column `turns`, which the measure of that name "
                "would replace. Leave that measure out, or count them in a function of your own."
            )
        batch.measure("turns", np.array(counts, np.int64))


@dataclass(frozen=True)
class MeasureText(Operation):
    name = "measure"
    version = 2
    libraries = ("unicodedata",)
    is_quick = True
    columns: tuple[str, ...]

    def apply(self, batch: "Batch") -> None:
        measures = _Measures(batch.text_array(), finds_repeats="repeated_fraction" in self.columns)
        for name in self.columns if len(batch) else ():
            batch.measure(name, getattr(measures, name)())


class _Measures:
    """A method for each."""

    def __init__(self, texts: "pa.Array", *, finds_repeats: bool) -> None:
        self._texts, self._finds_repeats = texts, finds_repeats

    def characters(self) -> Array:
        return self._lengths("utf8_length")

    def bytes(self) -> Array:
        return self._lengths("binary_length")

    def words(self) -> Array:
        return self._counts[0]

    def lines(self) -> Array:
        return self._lines[0]

    def mean_word_length(self) -> Array:
        return _share(self._counts[1], self.words())

    def symbol_fraction(self) -> Array:
        return _share(self._counts[2], self._visible())

    def digit_fraction(self) -> Array:
        return _share(self._counts[3], self._visible())

    def uppercase_fraction(self) -> Array:
        return _share(self._counts[4], self._counts[1] - self._counts[3])

    def repeated_fraction(self) -> Array:
        """The share of each text's runs of 20 letters that occur earlier in it too."""
        runs = np.maximum(self._counts[1] - _REPEATED_LETTERS + 1, 0)
        repeats = self._counts[5].copy()
        for at in np.flatnonzero(self.characters() > WINDOW).tolist():
            repeats[at] = max(runs[at] - _distinct_runs(self._texts[at].as_py()), 0)
        return _share(repeats, runs)

    def repeated_line_fraction(self) -> Array:
        return _share(self._lines[0] - self._lines[1], self._lines[0])

    def _lengths(self, kernel: str) -> Array:
        import pyarrow.compute as pc

        from tokenkiln.records.columns import to_numbers

        return to_numbers(pc.call_function(kernel, [self._texts]))

    def _visible(self) -> Array:
        return np.asarray(self._counts[1] + self._counts[2])

    @cached_property
    def _counts(self) -> list[Array]:
        def count(words: Words) -> Array:
            counted = [
                words.counts,
                np.diff(words.first_letters),
                words.symbols(),
                *words.classes(),
                *([_repeats(words)] if self._finds_repeats else []),
            ]
            return np.stack(counted, axis=1)

        return list(measured(self._texts.to_pylist(), count).T.copy())

    @cached_property
    def _lines(self) -> tuple[Array, Array]:
        """How many that aren't blank each text has, and how many different ones."""
        from tokenkiln.records.columns import to_numbers
        from tokenkiln.steps.text_changes import filled_lines

        _, owners, filled, lines = filled_lines(self._texts)
        size, most = len(self._texts), len(lines) + 1
        keys = np.sort(owners[filled] * most + to_numbers(lines.dictionary_encode().indices))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return np.bincount(owners[filled], None, size), np.bincount(keys // most, None, size)


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.maximum(whole, 1))


def _repeats(words: Words) -> Array:
    """Each text's number of runs that it has had before."""
    hashes = words.run_hashes(_REPEATED_LETTERS)
    counts = []
    for start, end in pairwise(words.first_letters.tolist()):
        runs = np.sort(hashes[start : max(end - _REPEATED_LETTERS + 1, start)])
        counts.append(np.count_nonzero(runs[1:] == runs[:-1]))
    return np.array(counts, np.int64)


def _distinct_runs(text: str) -> int:
    """Estimated from a sixteenth of the hashes, since all would take eight bytes a letter."""
    found = (mix(Words([window]).run_hashes(_REPEATED_LETTERS), 0) for window in windows(text))
    sample = np.concatenate(
        [np.unique(hashes[hashes % np.uint64(_SAMPLED) == 0]) for hashes in found]
    )
    sample.sort()
    return _SAMPLED * (min(len(sample), 1) + int(np.count_nonzero(sample[1:] != sample[:-1])))
