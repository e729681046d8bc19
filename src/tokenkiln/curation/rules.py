"""Length, repetition and symbol rules. None assumes an alphabet, spaces or a list of words."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenkiln.curation.texts import Record, own_text
from tokenkiln.curation.verdicts import write_verdicts
from tokenkiln.curation.words import Words, spread
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import Table
from tokenkiln.store.stages import Facts, stage

_REASONS = ("too_short", "too_long", "symbols", "repetition")
_REPEATED_LETTERS = 20
_TEXT_BITS = np.uint64(16)  # a batch holds a few thousand texts at most


@dataclass(frozen=True)
class Rules:
    """The keys of `Filters` that have these names."""

    min_characters: int | None = None
    max_characters: int | None = None
    min_words: int | None = None
    max_repeated_fraction: float | None = None
    max_symbol_fraction: float | None = None


@stage("filter", version=2)
def apply_rules(out: Path, data: Table, rules: Rules) -> Facts:
    def judge(records: list[Record]) -> list[Array]:
        texts = list(map(own_text, records))
        words, lengths = Words(texts), np.array(list(map(len, texts)))
        symbols = repetition = np.zeros(len(texts), bool)
        if rules.max_symbol_fraction is not None:
            symbols = words.symbol_fractions() > rules.max_symbol_fraction
        if rules.max_repeated_fraction is not None:
            repetition = repeated_fractions(words) > rules.max_repeated_fraction
        short = (lengths < (rules.min_characters or 0)) | (words.counts < (rules.min_words or 0))
        return [short, lengths > (rules.max_characters or np.inf), symbols, repetition]

    return write_verdicts(out, data, _REASONS, judge)


def repeated_fractions(words: Words) -> Array:
    """The share of each text's runs of 20 letters that occur earlier in it too."""
    runs = np.maximum(np.diff(words.first_letters) - _REPEATED_LETTERS + 1, 0)
    texts, numbers = spread(runs)
    starts = words.first_letters[texts] + numbers
    hashes = words.hashes(starts, starts + _REPEATED_LETTERS)
    keys = np.sort(hashes << _TEXT_BITS | texts.astype(np.uint64))
    repeats = keys[1:][keys[1:] == keys[:-1]].astype(np.uint16)
    return np.asarray(np.bincount(repeats, minlength=len(runs)) / np.maximum(runs, 1))
