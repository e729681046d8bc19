"""Words of any script, and hashes of runs of them, computed over whole batches in numpy.

Case, width, punctuation and spacing are all taken out: a text becomes a stream of letters and
digits, with the places where words start. In unspaced scripts each character is a word.
"""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.base.scripts import ALPHABETS, SYLLABARIES
from tokenkiln.records.hashing import mix
from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.records.tables import batch_bounds

if TYPE_CHECKING:
    import pyarrow as pa

WINDOW = 2**19
"""A text of more characters is worked on in windows, since the arrays are 50 times its size."""
_OVERLAP = 2**14
_PART_CHARACTERS = 2**17  # so that a part's arrays stay in the processor's cache
_ROW_CHARACTERS = 32
SPACE, SYMBOL, MARK, LETTER, IDEOGRAPH = range(5)
_HAN_PLANES = slice(0x20000, 0x40000)
_WORD_DIVIDERS = [0x0F0B, 0x0F0C, 0x1361]  # Tibetan and Ethiopic punctuation that serves as space
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)
_BASE = 0x9E3779B97F4A7C15 | 5
_BLOCK = WINDOW + 2 * _OVERLAP


@cache
def _categories() -> Array:
    """The two letters of each character's category in Unicode."""
    names = "".join(map(unicodedata.category, map(chr, range(_HAN_PLANES.start))))
    return np.frombuffer((names + "Lo" * _HAN_PLANES.start).encode(), "S1").reshape(-1, 2)


def by_category(values: Mapping[str, int], default: int) -> Array:
    """A value for every code point, by its category, such as Cf, or that one's first letter."""
    table, categories = np.full(0x110000, default, np.uint16), _categories()
    for name, value in values.items():
        letters = np.frombuffer(name.encode(), "S1")
        table[np.flatnonzero((categories[:, : len(name)] == letters).all(axis=1))] = value
    return table


@cache
def character_kinds() -> Array:
    usual = {"L": LETTER, "N": LETTER, "M": MARK, "Z": SPACE, "Cf": SPACE}
    kinds = by_category(usual, SYMBOL).astype(np.uint8)
    for first, last in (*ALPHABETS, *SYLLABARIES):
        block = kinds[first : last + 1]
        block[block == LETTER] = IDEOGRAPH
    kinds[[*b"\t\n\v\f\r\x85", *_WORD_DIVIDERS]] = kinds[_VARIATION_SELECTORS] = SPACE
    return kinds


@cache
def _cases() -> Array:
    """1 for a digit, and 2 for a capital."""
    signs = np.arange(_HAN_PLANES.start + 1, dtype=np.uint32).view("U1")
    return np.asarray(np.strings.isdecimal(signs) + 2 * np.strings.isupper(signs), np.uint8)


def _powers(base: int, count: int) -> Array:
    """At least `count` powers of the base, from the first, modulo 2**64."""
    if count <= _BLOCK:
        return _usual_powers(base)
    return np.cumprod(np.full(count, base, np.uint64))


@cache
def _usual_powers(base: int) -> Array:
    return np.cumprod(np.full(_BLOCK, base, np.uint64))


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Folding can take a letter apart, as with the Greek ΐ, so it is composed again afterwards.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish has two letters i, and which capital stands for which depends on who folded the case.
    return folded.replace("i̇", "i").replace("ı", "i")


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def points_of(texts: "pa.Array") -> tuple[Array, Array]:
    """The code points of large strings, from Arrow's buffer, and where each text starts."""
    import pyarrow.compute as pc

    from tokenkiln.records.columns import to_numbers

    offsets = offsets_from(to_numbers(pc.utf8_length(texts))).astype(np.int64)
    if not offsets[-1]:
        return code_points(""), offsets
    _, places, data = texts.buffers()
    first, last = np.frombuffer(places, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return code_points(str(memoryview(data)[first:last], "utf-8")), offsets


def slices(texts: "pa.Array", size: int) -> Iterator["pa.Array"]:
    """Runs of texts of about this many bytes, and at least one run."""
    import pyarrow.compute as pc

    from tokenkiln.records.columns import to_numbers

    bounds = list(batch_bounds(to_numbers(pc.binary_length(texts)) + _ROW_CHARACTERS, size))
    return (texts[start:stop] for start, stop in bounds or [(0, 0)])


def spread(counts: Array) -> tuple[Array, Array]:
    """For counts [2, 1]: each item's owner, [0, 0, 1], and its number there, [0, 1, 0]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - offsets_from(counts)[owners]


def in_parts(texts: list[str]) -> Iterator[list[str]]:
    """Short runs of texts, for work whose arrays are many times their size."""
    lengths = np.array(list(map(len, texts)), np.int64) + _ROW_CHARACTERS
    return (texts[start:stop] for start, stop in batch_bounds(lengths, _PART_CHARACTERS))


def windows(text: str) -> list[str]:
    """A long text in pieces, each of which begins with the end of the one before."""
    return [text[max(at - _OVERLAP, 0) : at + WINDOW] for at in range(0, len(text) or 1, WINDOW)]


def in_windows(texts: list[str]) -> Iterator[tuple[Array, list[str]]]:
    """Parts in which no text is long, and the position in `texts` that each came from."""
    pieces = [[text] if len(text) <= WINDOW else windows(text) for text in texts]
    owners, at = spread(np.array(list(map(len, pieces)), np.int64))[0], 0
    for part in in_parts([piece for of_text in pieces for piece in of_text]):
        yield owners[at : at + len(part)], part
        at += len(part)


def measured(texts: list[str], count: Callable[["Words"], Array]) -> Array:
    """A count for each text. That of a long one is summed over its windows, less their overlaps."""
    short = [text[:WINDOW] for text in texts]
    counts = np.concatenate([count(Words(part)) for part in in_parts(short)] or [np.empty(0)])
    for at in (at for at, text in enumerate(texts) if len(text) > WINDOW):
        for window in windows(texts[at])[1:]:
            whole, overlap = count(Words([window, window[:_OVERLAP]]))
            counts[at] += whole - overlap
    return counts


class Words:
    """A batch of texts. Positions count letters, through the whole batch."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, folded = texts, list(map(_folded, texts))
        self._bounds = offsets_from([len(text) + 1 for text in folded])
        points = code_points("\n".join([*folded, ""]))
        self._kinds = character_kinds().take(points)
        places = np.flatnonzero(self._kinds >= MARK)
        kinds, before = self._kinds.take(places), self._kinds.take(places - 1)
        is_start = (
            (before < MARK) | (kinds == IDEOGRAPH) | ((before == IDEOGRAPH) & (kinds != MARK))
        )
        self._letters = points.take(places)
        self.starts = np.append(np.flatnonzero(is_start), len(places))
        """Where each word starts, and then where the last one ends."""
        self.first_letters = np.searchsorted(places, self._bounds)
        """Where each text starts, and then where the last one ends."""
        self.first_words = np.searchsorted(self.starts, self.first_letters)

    @property
    def counts(self) -> Array:
        """Each text's number of words."""
        return np.diff(self.first_words)

    def symbols(self) -> Array:
        """Each text's number of visible characters that are neither letters nor digits."""
        return np.diff(np.searchsorted(np.flatnonzero(self._kinds == SYMBOL), self._bounds))

    def classes(self) -> list[Array]:
        """Each text's number of digits, and of capitals."""
        cases = _cases().take(code_points("".join(self._texts)), mode="clip")
        bounds = offsets_from(list(map(len, self._texts)))
        return [np.diff(np.searchsorted(np.flatnonzero(cases == n), bounds)) for n in (1, 2)]

    def hashes(self, starts: Array, ends: Array) -> Array:
        """A hash of the letters in each range, whatever stood between them."""
        sums, inverses = self._polynomial
        return mix((sums.take(ends) - sums.take(starts)) * inverses.take(starts), 0)

    def run_hashes(self, letters: int) -> Array:
        """A hash of the run of this many letters from each position, across the texts' ends too."""
        sums, inverses = self._polynomial
        hashes = sums[letters:] - sums[:-letters]
        return np.asarray(np.multiply(hashes, inverses[: len(hashes)], out=hashes))

    def spans(self, words: int) -> tuple[Array, Array, Array]:
        """The text, start and end of every run of this many words. A shorter text is one run."""
        counts = self.counts
        texts, numbers = spread(np.maximum(counts - words + 1, counts > 0))
        first = self.first_words[texts] + numbers
        last = np.minimum(first + words, self.first_words[texts + 1])
        return texts, self.starts[first], self.starts[last]

    def shingles(self, words: int) -> Ragged:
        """The hashes of each text's spans."""
        texts, starts, ends = self.spans(words)
        offsets = np.searchsorted(texts, np.arange(len(self.first_words)))
        return Ragged(self.hashes(starts, ends), offsets)

    @cached_property
    def _polynomial(self) -> tuple[Array, Array]:
        """With these running sums, a range's hash takes one subtraction and one product."""
        count = len(self._letters)
        sums = np.zeros(count + 1, np.uint64)
        np.multiply(self._letters, _powers(_BASE, count)[:count], out=sums[1:])
        return np.cumsum(sums, out=sums), _powers(pow(_BASE, -1, 2**64), count + 1)
