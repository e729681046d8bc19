"""What the rules of Gopher, C4 and FineWeb measure in texts. No threshold is here."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.records.columns import take, to_mask, to_numbers
from tokenkiln.records.hashing import mix
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.steps.code import TextFormat
from tokenkiln.steps.web_rules import kernels as k
from tokenkiln.steps.web_rules.language_rules import ENGLISH, LanguageRules
from tokenkiln.steps.web_rules.lines import SENTENCE_ENDS, C4Lines, Lines, has
from tokenkiln.steps.web_rules.tokens import Tokens, codes_of, tokens_of
from tokenkiln.steps.words import spread

Measures = dict[str, Array]
"""By column, a value for each text."""
_SHORT_LINE = 30


class Texts(Lines):
    """Some texts of one language and format."""

    def __init__(self, texts: pa.Array, text_format: TextFormat, language: LanguageRules) -> None:
        super().__init__(texts, text_format)
        self._language, self._is_code = language, text_format == "code"

    def gopher(self) -> Measures:
        totals = [self.total(column) for column in self._tokens.counts.T]
        tokens, size = totals[k.TOKENS], to_numbers(pc.utf8_length(self.texts))
        runs = self._runs(tokens)
        if self._language.is_unspaced:
            has_words = (pc.match_substring(self.texts, word) for word in self._language.stop_words)
            runs[:, 0] = sum(map(to_mask, has_words))
        lines = self._counts - to_mask(pc.ends_with(self.texts, "\n"))
        measures = self._repetition(size)
        for n in range(2, k.LONGEST_RUN + 1):
            name = f"top_{n}_gram" if n <= k.LONGEST_TOP_RUN else f"repeated_{n}_grams"
            measures[f"gopher_{name}"] = _share(runs[:, n], size)
        return measures | {
            "gopher_words": totals[k.WORDS],
            "gopher_word_length": _share(totals[k.WORD_CHARACTERS], totals[k.WORDS]),
            "gopher_hashes": _share(totals[k.HASHES], tokens),
            "gopher_ellipses": _share(totals[k.ELLIPSES], tokens),
            "gopher_bullet_lines": _share(self._having(pc.starts_with, "•", "-"), lines),
            "gopher_ellipsis_lines": _share(self._having(pc.ends_with, "...", "…"), lines),
            "gopher_alphabetic_words": _share(totals[k.WITH_LETTER], tokens),
            "gopher_stop_words": runs[:, 0].copy(),
        }

    def c4(self, *, needs_ending: bool) -> Measures:
        """A file of code has no prose to judge."""
        judged = self.by_c4(self._language, needs_ending=needs_ending)
        return {} if self._is_code else self._c4(judged, self._counts_after(judged))

    def fineweb(self) -> Measures:
        """FineWeb's own rules see the prose that C4 leaves, which only English goes through."""
        measures = self.gopher()
        if self._is_code:
            return measures
        if self._language is ENGLISH:
            judged = self.by_c4(ENGLISH, needs_ending=False)
            counts, lines, is_seen = self._counts_after(judged), judged.lines, judged.is_kept
            measures |= self._c4(judged, counts)
            breaks = np.maximum(self.total(is_seen) - 1, 0)
        else:
            counts, lines, is_seen = (
                self._tokens.counts,
                self.lines,
                ~self.all_are_code[self.places],
            )
            breaks = np.bincount(self.all_owners, ~self.all_are_code, len(self.texts)) - 1
        count, lengths = self.total(is_seen), to_numbers(pc.utf8_length(lines)) * is_seen
        is_repeat = _is_repeat(self.owners, np.where(is_seen, _numbered(lines), -1))
        is_ended = is_seen & has(lines, f"[{SENTENCE_ENDS}]$")
        return measures | {
            "fineweb_punctuated_lines": _share(self.total(is_ended), count),
            "fineweb_short_lines": _share(self.total(is_seen & (lengths <= _SHORT_LINE)), count),
            "fineweb_repeated_line_characters": _share(
                self.total(lengths * is_repeat), self.total(lengths)
            ),
            "fineweb_line_breaks": _share(breaks, self.total(counts[:, k.TOKENS] * is_seen)),
        }

    def _c4(self, judged: C4Lines, counts: Array) -> Measures:
        sentences = counts[:, k.SENTENCES] * judged.is_kept + self.all_are_code[self.places]
        return {
            "c4_lorem_ipsum": self.total(judged.is_placeholder),
            "c4_curly_brackets": self.total(judged.has_bracket),
            "c4_sentences": self.total(sentences),
        }

    @cached_property
    def _tokens(self) -> Tokens:
        return tokens_of(self.lines, cuts_unspaced=self._language is not ENGLISH)

    @cached_property
    def _counts(self) -> Array:
        """Of each text's lines, blank ones too."""
        return np.bincount(self.all_owners, minlength=len(self.texts))

    def _counts_after(self, judged: C4Lines) -> Array:
        counts, at = self._tokens.counts.copy(), np.flatnonzero(judged.is_changed)
        is_english = self._language is ENGLISH
        counts[at] = tokens_of(take(judged.lines, at), cuts_unspaced=not is_english).counts
        return counts

    def _having(self, test: pc.Function, *marks: str) -> Array:
        return self.total(np.any([to_mask(test(self.lines, mark)) for mark in marks], axis=0))

    def _runs(self, tokens: Array) -> Array:
        found = np.zeros((len(tokens), k.LONGEST_RUN + 1), np.int64)
        work = np.empty((6, 4 * tokens.max(initial=1) + 1), np.int64)
        stop_words = codes_of(self._language.stop_words)
        k.count_runs(self._tokens.codes, offsets_from(tokens), stop_words, work, found)
        return found

    def _repetition(self, size: Array) -> Measures:
        """Lines are compared with their indents."""
        lines, texts = take(self.all, self.places), len(self.texts)
        numbers, lengths = _numbered(lines), to_numbers(pc.utf8_length(lines))
        is_repeat = _is_repeat(self.owners, numbers)
        # As in datatrove, an empty first or last line counts.
        ends = (test(self.texts, "\n") for test in (pc.starts_with, pc.ends_with))
        count = np.bincount(self.owners, minlength=texts) + sum(map(to_mask, ends))

        goes_on = (np.diff(self.places, prepend=-2) == 1) & (np.diff(self.owners, prepend=-1) == 0)
        firsts = np.flatnonzero(~goes_on)
        paragraphs, within = spread(np.diff(firsts, append=len(lines)))
        hashes = np.zeros(len(firsts), np.uint64)
        np.add.at(hashes, paragraphs, mix((numbers << 32 | within).astype(np.uint64), 0))
        is_copy = _is_repeat(self.owners[firsts], np.unique(hashes, return_inverse=True)[1])
        in_copy = is_copy[paragraphs]
        return {
            "gopher_repeated_paragraphs": _share(
                self.total(in_copy & ~goes_on), self.total(~goes_on)
            ),
            "gopher_repeated_paragraph_characters": _share(
                self.total(in_copy * (lengths + goes_on)), size
            ),
            "gopher_repeated_lines": _share(self.total(is_repeat), count),
            "gopher_repeated_line_characters": _share(self.total(is_repeat * lengths), size),
        }


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.maximum(whole, 1))


def _numbered(lines: pa.Array) -> Array:
    """Equal lines get one number."""
    return to_numbers(lines.dictionary_encode().indices).astype(np.int64)


def _is_repeat(owners: Array, numbers: Array) -> Array:
    """Whether the same text had this number before."""
    is_repeat = np.ones(len(owners), bool)
    is_repeat[np.unique(owners << 32 | numbers + 1, return_index=True)[1]] = False
    return is_repeat
