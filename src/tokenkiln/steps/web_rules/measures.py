"""What the rules of Gopher, C4 and FineWeb measure in a text. No threshold is here."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tokenkiln.records.ragged import Array
from tokenkiln.steps.web_rules.language_rules import ENGLISH, LanguageRules
from tokenkiln.steps.web_rules.tokens import (
    ENDS_SENTENCE,
    HAS_LETTER,
    IS_PUNCTUATION,
    IS_WORD,
    SENTENCE_ENDS,
    lengths_of,
    packed_code,
    tokenizer,
    unpacked,
)

Measures = dict[str, float]
TOP_RUNS, REPEATED_RUNS = range(2, 5), range(5, 11)
_MULTIPLIER = 0x1E3779B97F4A7C15
_PARAGRAPH_BREAK = re.compile(r"\n\n+")
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
_POLICIES = (
    "terms of use",
    "privacy policy",
    "cookie policy",
    "use cookies",
    "uses cookies",
    "use of cookies",
)
_C4_ENDS, _C4_LINE_WORDS, _C4_LONGEST_WORD = tuple(".?!\"'"), 3, 1000
_SHORT_LINE = 30
_ENDINGS = frozenset(SENTENCE_ENDS)
_NEW_LINE = bytes(8)  # no token's code


class _Lines(dict[str, bytes]):
    """The tokens of one text's lines, which the three sets of rules share."""

    def __init__(self, dialect: LanguageRules) -> None:
        self._tokenizer = tokenizer(cuts_unspaced=dialect is not ENGLISH)

    def __missing__(self, line: str) -> bytes:
        self[line] = codes = self._tokenizer.packed(line)
        return codes

    def codes(self, lines: Sequence[str], between: bytes = b"") -> Array:
        return unpacked(between.join(map(self.__getitem__, lines)))


def gopher_measures(text: str, dialect: LanguageRules) -> Measures:
    return _gopher(text, dialect, _Lines(dialect))


def c4_measures(text: str, dialect: LanguageRules, *, needs_ending: bool) -> Measures:
    return _c4(c4_lines(text, dialect, needs_ending=needs_ending), _Lines(dialect))


def fineweb_measures(text: str, dialect: LanguageRules) -> Measures:
    """FineWeb's own rules see what C4 leaves. FineWeb-2 applies C4 to no other language."""
    tokens = _Lines(dialect)
    measures = _gopher(text, dialect, tokens)
    if dialect is ENGLISH:
        left = c4_lines(text, dialect, needs_ending=False)
        measures, text = measures | _c4(left, tokens), left.text
    lines = [line for line in text.split("\n") if line and not line.isspace()]
    count, breaks = max(len(lines), 1), text.count("\n")
    return measures | {
        "fineweb_punctuated_lines": sum(line[-1] in _ENDINGS for line in lines) / count,
        "fineweb_short_lines": sum(len(line) <= _SHORT_LINE for line in lines) / count,
        "fineweb_repeated_line_characters": _repeats(lines)[1] / max(len(text) - breaks, 1),
        "fineweb_line_breaks": breaks / max(len(tokens.codes(lines)), 1),
    }


def _gopher(text: str, dialect: LanguageRules, known: _Lines) -> Measures:
    lines = [line.strip() for line in text.splitlines()]
    codes, size, line_count = known.codes(lines), max(len(text), 1), max(len(lines), 1)
    lengths, tokens = lengths_of(codes), max(len(codes), 1)
    words = lengths[codes & IS_WORD > 0]
    measures = {}
    first, *others = text.split("\n")
    for unit, parts in (
        ("paragraph", _PARAGRAPH_BREAK.split(text.strip())),
        ("line", [first, *filter(None, others[:-1]), *others[-1:]]),
    ):
        count, characters = _repeats(parts)
        measures[f"gopher_repeated_{unit}s"] = count / len(parts)
        measures[f"gopher_repeated_{unit}_characters"] = characters / size
    measures |= {name: characters / size for name, characters in _runs(codes, lengths).items()}
    if dialect.is_unspaced:
        stop_words = sum(word in text for word in dialect.stop_words)
    else:
        stop_words = sum(code in codes for code in _stop_codes(dialect.stop_words))
    return measures | {
        "gopher_words": len(words),
        "gopher_word_length": int(words.sum()) / max(len(words), 1),
        "gopher_hashes": text.count("#") / tokens,
        "gopher_ellipses": (text.count("...") + text.count("…")) / tokens,
        "gopher_bullet_lines": sum(line.startswith(("•", "-")) for line in lines) / line_count,
        "gopher_ellipsis_lines": sum(line.endswith(("...", "…")) for line in lines) / line_count,
        "gopher_alphabetic_words": int(np.count_nonzero(codes & HAS_LETTER)) / tokens,
        "gopher_stop_words": stop_words,
    }


class C4Lines(NamedTuple):
    kept: list[str]
    placeholders: int
    brackets: int

    @property
    def text(self) -> str:
        return "\n".join(self.kept).strip()


def c4_lines(text: str, dialect: LanguageRules, *, needs_ending: bool) -> C4Lines:
    """The lines that C4 keeps, without their citation marks."""
    kept, placeholders, brackets = [], 0, 0
    whole = text.encode(errors="replace").lower()  # most texts have no phrase at all
    policies = [phrase for phrase in _POLICIES if phrase.encode() in whole]
    phrases = policies or b"lorem ipsum" in whole or b"javascript" in whole
    ends = _C4_ENDS if dialect is ENGLISH else (*_C4_ENDS, *SENTENCE_ENDS, *"”»」")
    for raw in text.splitlines():
        line = raw.strip()
        if dialect.is_unspaced:
            words = len(line) // 2
        elif len(line) > _C4_LONGEST_WORD and max(map(len, line.split())) > _C4_LONGEST_WORD:
            continue
        else:
            words = len(line.split(None, _C4_LINE_WORDS))
        if "[" in line:
            line = _CITATION.sub("", line)
        is_unfinished = needs_ending and (not line.endswith(ends) or line.endswith("..."))
        if is_unfinished or words < _C4_LINE_WORDS:
            continue
        folded = line.lower() if phrases else ""
        placeholders += "lorem ipsum" in folded
        if "javascript" not in folded:
            brackets += "{" in line
            if not (policies and any(phrase in folded for phrase in policies)):
                kept.append(line)
    return C4Lines(kept, placeholders, brackets)


def _c4(lines: C4Lines, known: _Lines) -> Measures:
    """A sentence starts each line, and with the first word after a full stop."""
    codes = known.codes(lines.kept, _NEW_LINE)
    told = codes[(codes & IS_PUNCTUATION == 0) | (codes & ENDS_SENTENCE > 0)]
    ends = told & ENDS_SENTENCE > 0
    within = np.count_nonzero(ends[:-1] & ~ends[1:] & (told[1:] != 0))
    return {
        "c4_lorem_ipsum": lines.placeholders,
        "c4_curly_brackets": lines.brackets,
        "c4_sentences": len(lines.kept) + int(within),
    }


@lru_cache(maxsize=256)
def _stop_codes(words: tuple[str, ...]) -> list[int]:
    return list(unpacked(b"".join(map(packed_code, words))))


def _repeats(parts: Sequence[str]) -> tuple[int, int]:
    """How many parts are copies of an earlier one, and their characters."""
    distinct = set(parts)
    return len(parts) - len(distinct), sum(map(len, parts)) - sum(map(len, distinct))


def _runs(codes: Array, lengths: Array) -> dict[str, int]:
    """The characters in the commonest run of n tokens, and in the longer runs that repeat."""
    found = {f"gopher_top_{n}_gram": 0 for n in TOP_RUNS}
    found |= {f"gopher_repeated_{n}_grams": 0 for n in REPEATED_RUNS}
    before = np.concatenate([[0], np.cumsum(lengths)])
    starts, hashes = np.arange(len(codes)), codes
    for n in range(2, REPEATED_RUNS.stop):
        # Only a run that recurs can start a longer one that does, so few are left for long.
        is_whole = starts <= len(codes) - n
        starts, hashes = starts[is_whole], hashes[is_whole]
        hashes = (hashes ^ hashes >> 29) * _MULTIPLIER + codes[starts + (n - 1)]
        counts = _occurrences(hashes)
        if n in TOP_RUNS and len(codes) >= n:
            most = int(counts.max(initial=1))
            at = starts[counts.argmax()] if most > 1 else 0
            found[f"gopher_top_{n}_gram"] = most * int(before[at + n] - before[at] + n - 1)
        starts, hashes = starts[counts > 1], hashes[counts > 1]
        if n in REPEATED_RUNS:
            if not len(starts):
                break
            copies = np.array(_copies(starts.tolist(), hashes.tolist(), n), np.int64)
            found[f"gopher_repeated_{n}_grams"] = int((before[copies + n] - before[copies]).sum())
    return found


def _occurrences(hashes: Array) -> Array:
    order, counts = hashes.argsort(), np.empty(len(hashes), np.int64)
    ordered = hashes[order]
    groups = np.zeros(len(hashes), np.int64)
    np.cumsum(ordered[1:] != ordered[:-1], out=groups[1:])
    counts[order] = np.bincount(groups)[groups]
    return counts


def _copies(starts: list[int], hashes: list[int], n: int) -> list[int]:
    """Where the runs start that repeat an earlier one. No token is in two of them."""
    seen, copies, free = set(), [], 0
    for start, hashed in zip(starts, hashes, strict=True):
        if start < free:
            continue
        if hashed in seen:
            copies.append(start)
            free = start + n
        seen.add(hashed)
    return copies
