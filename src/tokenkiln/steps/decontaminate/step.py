"""Finding records that share a run of words with an evaluation set.

A run is matched by its letters alone, so "don't", "dont" and "DON T" are all the same. That leaves
no word count to go by in the record: the index is searched by a run's first few letters, its
anchor, and each run found is then compared over its own length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tokenkiln.chat.read.record_text import whole_text
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.sources.specs import ReferenceSource
from tokenkiln.steps.decontaminate.boilerplate import Boilerplate
from tokenkiln.steps.decontaminate.questions import searched_texts
from tokenkiln.steps.references import Reference
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Listed, Operation, Run, Step
from tokenkiln.steps.words import Words, in_windows, spread
from tokenkiln.store.files import UNKEYED
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_RUNS = np.dtype([("anchor", "<u8"), ("hash", "<u8"), ("letters", "<i4"), ("file", "<i4")])
_LONGEST_ANCHOR = 32
_SIEVE = 2**24
_BATCH_ROWS = 256
# A shorter question is matched whole, unless it is so short that it would be found by chance.
# Words alone won't do: three are a whole question in Korean, and one is a whole protein.
_LEAST_WORDS_TIMES_LETTERS = 32


class Decontaminate(Step):
    """Drop the rows that share a run of words with an evaluation set, as `contaminated`."""

    name = "decontaminate"
    only_judges = True
    short = "sources"
    sources: Listed[ReferenceSource] = Field(min_length=1, description="The evaluation sets.")
    words: int = Field(
        13, gt=0, le=1000, description="How long a run is. In unspaced scripts, in characters."
    )

    def operations(self, run: Run) -> Sequence[Operation]:
        files = run.references(self.sources, held_out=True)
        index = run.build(index_evaluations(list(files.values()), self.words))
        run.account.warnings += [
            f"{rows:,} row(s) of {file} have a question too short to be searched for, so "
            "copies of it stay. If that is unexpected, check the source's `field`."
            for file, rows in zip(files, index.facts["unmatchable"], strict=True)
            if rows
        ]
        return [Searching(index, tuple(files))]


@dataclass(frozen=True)
class Searching(Operation):
    name = "decontaminate"
    version = 2
    libraries = ("unicodedata",)
    index: Entry
    files: tuple[str, ...] = field(metadata=UNKEYED)

    def apply(self, batch: "Batch") -> None:
        runs, texts = _load_index(self.index.path, self.index.digest), batch.texts(whole_text)
        found, count = [np.empty(0, np.int64)], len(self.files)
        for owners, part in in_windows(texts):
            found += [
                np.unique(owners[at] * count + files) for at, files in runs.search(Words(part))
            ]
        rows, files = np.divmod(np.unique(np.concatenate(found)), count)
        explain(batch, Rule("contaminated", "It shares a run of words with an evaluation set."))
        batch.drop("contaminated", np.isin(np.arange(len(texts)), rows))
        batch.facts["hits"] = np.bincount(files, minlength=count).tolist()

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        hits = account.details.setdefault("contamination", {})
        for number, file in enumerate(self.files):
            hits[file] = hits.get(file, 0) + sum(
                layer.entry.facts["hits"][number] for layer in layers
            )


@stage("index_evaluations", version=4, libraries=("unicodedata",))
def index_evaluations(out: Path, files: Sequence[Sequence[Reference]], words: int) -> Facts:
    """Every run of `words` words in the files, and how many rows' questions gave none."""
    found, unmatchable = [np.empty(0, _RUNS)], [0] * len(files)
    for number, references in enumerate(files):
        shared = Boilerplate([text for text, asks in row if asks] for row in _texts_in(references))
        values = _texts_in(references)
        while rows := list(islice(values, _BATCH_ROWS)):
            runs, covered = _runs_of(rows, words, shared)
            runs["file"] = number
            found.append(runs)
            unmatchable[number] += len(rows) - covered
    runs = np.concatenate(found)
    del found
    runs = runs[np.lexsort((runs["file"], runs["hash"]))]
    is_first = np.ones(len(runs), bool)
    is_first[1:] = runs[1:] != runs[:-1]
    runs = runs[is_first]
    np.save(out / "runs.npy", runs)
    return {"files": len(files), "unmatchable": unmatchable}


def _texts_in(references: Sequence[Reference]) -> Iterator[list[tuple[str, bool]]]:
    return (searched_texts(value) for reference in references for value in reference.values())


def _runs_of(rows: list[Any], length: int, shared: Boilerplate) -> tuple[Array, int]:
    """The rows' runs, and how many rows have any from a question."""
    stretches = [
        (stretch, asks, number)
        for number, row in enumerate(rows)
        for text, asks in row
        for stretch in shared.without(text)
    ]
    runs, covered = _runs_in(stretches, length)
    # Where too little is left, such as "What is 2+2?", the question is one run with its template.
    whole = [
        (text, True, number)
        for number, row in enumerate(rows)
        for text, asks in row
        if asks and number not in covered and shared.without(text)
    ]
    more, also = _runs_in(whole, 2**31)
    return np.concatenate([runs, more]), len(covered | also)


def _runs_in(found: list[tuple[str, bool, int]], length: int) -> tuple[Array, set[int]]:
    """From texts, each with whether it is a question, and its row. And the rows that have any."""
    texts, is_question, owners = zip(*found, strict=True) if found else ((), (), ())
    words = Words(texts)
    # Short answers and choices, such as "none of the above", belong to no one question.
    is_distinctive = words.counts * np.diff(words.first_letters) >= _LEAST_WORDS_TIMES_LETTERS
    is_asked = np.array(is_question, bool)
    is_used = (words.counts >= length) | (is_distinctive & is_asked)
    spans = words.spans(length)
    starts, ends = (places[is_used[spans[0]]] for places in spans[1:])
    runs = np.empty(len(starts), _RUNS)
    runs["hash"], runs["letters"] = words.hashes(starts, ends), ends - starts
    runs["anchor"] = words.hashes(starts, starts + _anchor_letters(ends - starts))
    return runs, set(np.compress(is_used & is_asked, owners).tolist())


def _anchor_letters(letters: Array) -> Array:
    """A power of two, so that there are few lengths of anchor to try."""
    return np.asarray(2 ** np.log2(np.minimum(letters, _LONGEST_ANCHOR)).astype(np.int64))


class _Index:
    def __init__(self, runs: Array) -> None:
        self.hashes, self.files = runs["hash"].copy(), runs["file"].copy()
        # Each anchor once for each length, however many runs begin with it.
        order = np.lexsort((runs["letters"], runs["anchor"]))
        anchors, letters = runs["anchor"][order], runs["letters"][order]
        is_first = np.ones(len(runs), bool)
        is_first[1:] = (anchors[1:] != anchors[:-1]) | (letters[1:] != letters[:-1])
        self.anchors, self.letters = anchors[is_first], letters[is_first]
        self.anchor_lengths = np.unique(_anchor_letters(np.unique(self.letters))).tolist()
        self.sieve = np.zeros(_SIEVE, bool)  # saves nearly every binary search
        self.sieve[self.anchors % _SIEVE] = True

    def search(self, words: Words) -> Iterator[tuple[Array, Array]]:
        """Pairs of a text and a file that share a run."""
        texts, starts = spread(words.counts)[0], words.starts[:-1]
        room = words.first_letters[texts + 1] - starts
        for length in self.anchor_lengths:
            at = np.flatnonzero(room >= length)
            anchors = words.hashes(starts[at], starts[at] + length)
            passed = self.sieve[anchors & np.uint64(_SIEVE - 1)]
            asked, found = _all_matches(self.anchors, anchors[passed])
            at = at[passed][asked]
            ends = starts[at] + np.minimum(self.letters[found], room[at])
            ends_a_word = words.starts[np.searchsorted(words.starts, ends)] == ends
            at, ends = at[ends_a_word], ends[ends_a_word]
            asked, found = _all_matches(self.hashes, words.hashes(starts[at], ends))
            yield texts[at[asked]], self.files[found]


def _all_matches(ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """The indexes, into `wanted` and into `ordered`, of every equal pair."""
    first = np.searchsorted(ordered, wanted)
    asked, numbers = spread(np.searchsorted(ordered, wanted, "right") - first)
    return asked, first[asked] + numbers


@lru_cache(maxsize=1)
def _load_index(folder: Path, digest: str) -> _Index:
    return _Index(np.load(folder / "runs.npy"))
