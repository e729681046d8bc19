"""The step `measure`. No measure assumes an alphabet, spaces or a list of words."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from pydantic import Field

from tokenkiln.records.ragged import Array
from tokenkiln.steps.step import Listed, RowStep
from tokenkiln.steps.words import WINDOW, Words, measured, spread, windows

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

Measured = Literal[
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
_TEXT_BITS = np.uint64(16)  # a part holds a few thousand texts at most
_SAMPLED = 16


class Measure(RowStep):
    """Add columns that measure the text, for `keep` to judge."""

    name = "measure"
    only_judges = True
    short = "columns"
    version = 2
    libraries = ("unicodedata",)
    is_quick = True
    columns: Listed[Measured] = Field(
        list(get_args(Measured)), min_length=1, description="Which of the measures to add."
    )

    def apply(self, batch: "Batch") -> None:
        measures = _Measures(batch.text_array())
        for name in dict.fromkeys(self.columns) if len(batch) else ():
            batch.measure(name, getattr(measures, name)())


class _Measures:
    """A method for each."""

    def __init__(self, texts: "pa.Array") -> None:
        self._texts = texts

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
        texts = self._texts.to_pylist()
        shares = measured([text if len(text) <= WINDOW else "" for text in texts], _repeated)
        for at in (at for at, text in enumerate(texts) if len(text) > WINDOW):
            runs = max(self._counts[1][at] - _REPEATED_LETTERS + 1, 0)
            shares[at] = max(runs - _distinct_runs(texts[at]), 0) / max(runs, 1)
        return shares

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
        keys = np.unique(owners[filled] * most + to_numbers(lines.dictionary_encode().indices))
        return np.bincount(owners[filled], None, size), np.bincount(keys // most, None, size)


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.maximum(whole, 1))


def _runs(words: Words) -> tuple[Array, Array, Array]:
    """Each text's number of runs; and each run's text and hash."""
    runs = np.maximum(np.diff(words.first_letters) - _REPEATED_LETTERS + 1, 0)
    texts, numbers = spread(runs)
    starts = words.first_letters[texts] + numbers
    return runs, texts, words.hashes(starts, starts + _REPEATED_LETTERS)


def _repeated(words: Words) -> Array:
    runs, texts, hashes = _runs(words)
    keys = np.sort(hashes << _TEXT_BITS | texts.astype(np.uint64))
    repeats = keys[1:][keys[1:] == keys[:-1]].astype(np.uint16)
    return _share(np.bincount(repeats, minlength=len(runs)), runs)


def _distinct_runs(text: str) -> int:
    """Estimated from a sixteenth of the hashes, since all would take eight bytes a letter."""
    found = (_runs(Words([window]))[2] for window in windows(text))
    sample = np.concatenate(
        [np.unique(hashes[hashes % np.uint64(_SAMPLED) == 0]) for hashes in found]
    )
    sample.sort()
    return _SAMPLED * (min(len(sample), 1) + int(np.count_nonzero(sample[1:] != sample[:-1])))
