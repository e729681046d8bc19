"""Texts as lines, split once for all the rules, and the lines that C4 keeps."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.records.columns import of_numpy, of_texts, take, to_mask, to_numbers, with_texts
from tokenkiln.records.ragged import Array
from tokenkiln.steps.code import TextFormat, code_lines, outside_code
from tokenkiln.steps.text_changes import filled_lines
from tokenkiln.steps.web_rules.language_rules import ENGLISH, LanguageRules

SENTENCE_ENDS = ".!?։؟۔܀܁܂߹।॥၊။።፧፨᙮᠃᠉‼‽⁇⁈⁉꓿꘎꘏꛳꛷꯫﹒﹖﹗！．？｡。។៕"
_QUOTES = "\"'”’»」』"
_OTHER_BREAK = r"\r\n?|[\v\f\x1c-\x1e\x{85}\x{2028}\x{2029}]"
_VERBATIM = r"`[^`]+`|\$[^\s$(](?:[^$]*[^\s$])?\$"  # code or a formula within a line
_CITATION = r"\[(?:\d*|edit|citation needed)\]"
_POLICY = "terms of use|privacy policy|cookie policy|uses? cookies|use of cookies"
_THREE_WORDS = r"^(?:[^\s\pZ]+[\s\pZ]+){2}"
_LEAST_UNSPACED, _LONGEST_WORD = 6, 1000


class C4Lines(NamedTuple):
    """Each field has a value for each line."""

    lines: pa.Array
    """Without their citation marks."""
    is_changed: Array
    is_kept: Array
    is_placeholder: Array
    has_bracket: Array


class Lines:
    """Those that aren't blank, stripped. Any kind of line break counts as a line feed."""

    def __init__(self, texts: pa.Array, text_format: TextFormat) -> None:
        def with_feeds(prose: pa.Array) -> pa.Array:
            return pc.replace_substring_regex(prose, _OTHER_BREAK, "\n")

        at = np.flatnonzero(has(texts, _OTHER_BREAK))
        self.texts = with_texts(texts, at, outside_code(take(texts, at), with_feeds, text_format))
        self.all, self.all_owners, self.places, self.lines = filled_lines(self.texts)
        self.owners, self._format = self.all_owners[self.places], text_format

    def total(self, values: Array) -> Array:
        """For each text, the sum over its lines."""
        return np.bincount(self.owners, values, len(self.texts)).astype(np.int64)

    @cached_property
    def lengths(self) -> Array:
        return to_numbers(pc.utf8_length(self.lines))

    @cached_property
    def all_are_code(self) -> Array:
        return code_lines(self.texts, self.all_owners, [self._format] * len(self.texts))

    def by_c4(self, language: LanguageRules, *, needs_ending: bool) -> C4Lines:
        """It judges only prose: a line of code is none of these."""
        lines, is_kept = self.lines, ~self.all_are_code[self.places]
        if language.is_unspaced:
            is_kept &= self.lengths >= _LEAST_UNSPACED
        else:
            is_kept &= has(lines, _THREE_WORDS)
            long = np.flatnonzero(self.lengths > _LONGEST_WORD)
            longest = [max(map(len, line.split())) for line in take(lines, long).to_pylist()]
            is_kept[long] &= np.array(longest, np.int64) <= _LONGEST_WORD
        # Few lines have any of these, so one search serves them all.
        at = np.flatnonzero(
            is_kept & has(lines, rf"(?i){_CITATION}|\{{|javascript|lorem ipsum|{_POLICY}")
        )
        few = pc.replace_substring_regex(take(lines, at), f"({_VERBATIM})|{_CITATION}", r"\1")
        is_changed, is_placeholder, has_bracket = np.zeros((3, len(lines)), bool)
        is_changed[at] = to_numbers(pc.utf8_length(few)) < self.lengths[at]
        lines = with_texts(lines, at, few)
        if needs_ending:
            ends = ".!?" if language is ENGLISH else SENTENCE_ENDS
            is_kept &= has(lines, f"[{ends}{_QUOTES}]$") & ~to_mask(pc.ends_with(lines, "..."))
        is_placeholder[at] = is_kept[at] & has(few, "(?i)lorem ipsum")
        is_kept[at] &= ~has(few, "(?i)javascript")
        has_bracket[at] = is_kept[at] & has(pc.replace_substring_regex(few, _VERBATIM, ""), r"\{")
        is_kept[at] &= ~has(few, f"(?i){_POLICY}")
        return C4Lines(lines, is_changed, is_kept, is_placeholder, has_bracket)

    def cleaned(self, language: LanguageRules, *, needs_ending: bool) -> pa.Array:
        """The texts, with the prose that C4 keeps and all their code."""
        judged, stays = self.by_c4(language, needs_ending=needs_ending), self.all_are_code.copy()
        chosen = np.zeros(len(stays), np.int64)
        chosen[stays] = len(self.lines) + np.arange(np.count_nonzero(stays))
        pool = pa.concat_arrays([judged.lines, take(self.all, np.flatnonzero(stays))])
        prose = np.flatnonzero(judged.is_kept)
        chosen[self.places[prose]], stays[self.places[prose]] = prose, True
        counts = np.bincount(self.all_owners[stays], minlength=len(self.texts))
        offsets = of_numpy(np.append(0, np.cumsum(counts)))
        lists = pa.LargeListArray.from_arrays(offsets, take(pool, chosen[stays]))
        return pc.binary_join(lists, of_texts(["\n"])[0])


def has(texts: pa.Array, pattern: str) -> Array:
    return to_mask(pc.match_substring_regex(texts, pattern))
