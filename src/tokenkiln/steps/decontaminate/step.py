"""Finding records that share a run of words with an evaluation set.

A run is matched by its letters alone, so "don't", "dont" and "DON T" are all the same. That leaves
no word count to go by in the record: the index is searched by a run's first few letters, its
anchor, and each run found is then compared over its own length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tokenkiln.base.scripts import UNSPACED
from tokenkiln.chat.read.record_text import whole_text
from tokenkiln.records.account import Account
from tokenkiln.records.evidence import write_evidence
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.records.shards import Shard
from tokenkiln.sources.specs import ReferenceSource
from tokenkiln.steps.decontaminate.boilerplate import Boilerplate
from tokenkiln.steps.decontaminate.questions import searched_texts
from tokenkiln.steps.dedup.pairs import PAIRS, ROW_BITS, TWINS_FILE
from tokenkiln.steps.references import Reference
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Listed, Operation, Run, Step
from tokenkiln.steps.words import Words, in_windows, spread
from tokenkiln.store.files import UNKEYED
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_RUNS = np.dtype(
    [("anchor", "<u8"), ("hash", "<u8"), ("letters", "<i4"), ("file", "<i4"), ("row", "<i8")]
)
"""`row` is the first of its file that has the run, as TWINS_FILE numbers those of other sources."""
_SHARED = "shared_words"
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
        shards = [reference.shard for references in files.values() for reference in references]
        return [Searching(index, tuple(files), shards)]


@dataclass(frozen=True)
class Searching(Operation):
    name = "decontaminate"
    version = 3
    libraries = ("unicodedata",)
    index: Entry
    files: tuple[str, ...] = field(metadata=UNKEYED)
    shards: Sequence[Shard] = field(metadata=UNKEYED)

    def apply(self, batch: "Batch") -> None:
        runs, texts = _load_index(self.index.path, self.index.digest), batch.texts(whole_text)
        found, count = [np.empty(0, np.int64)], len(self.files)
        first: dict[int, tuple[int, str]] = {}
        for owners, part in in_windows(texts):
            words = _Spelled(part)
            for at, matched, starts in runs.search(words):
                found.append(np.unique(owners[at] * count + runs.files[matched]))
                for hit in np.unique(at, return_index=True)[1].tolist():
                    run, start = matched[hit], starts[hit]
                    shared = words.between(start, start + runs.sizes[run])
                    first.setdefault(int(owners[at[hit]]), (int(runs.rows[run]), shared))
        rows, files = np.divmod(np.unique(np.concatenate(found)), count)
        told = "It shares a run of words with an evaluation set."
        explain(batch, Rule("contaminated", told, measure=_SHARED))
        hits = sorted(first)
        pairs = np.array([(batch.indexes[at], first[at][0]) for at in hits], PAIRS)
        pairs.tofile(batch.folder / TWINS_FILE)
        write_evidence(batch.folder, _SHARED, pairs["later"], [first[at][1] for at in hits])
        batch.drop("contaminated", np.isin(np.arange(len(texts)), rows))
        batch.facts["hits"] = np.bincount(files, minlength=count).tolist()

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        account.references |= {layer.step: list(self.shards) for layer in layers}
        hits = account.details.setdefault("contamination", {})
        for number, file in enumerate(self.files):
            hits[file] = hits.get(file, 0) + sum(
                layer.entry.facts["hits"][number] for layer in layers
            )


@stage("index_evaluations", version=5, libraries=("unicodedata",))
def index_evaluations(out: Path, files: Sequence[Sequence[Reference]], words: int) -> Facts:
    """Every run of `words` words in the files, and how many rows' questions gave none."""
    found, unmatchable = [np.empty(0, _RUNS)], [0] * len(files)
    numbers = iter(range(-sum(map(len, files)), 0))
    for number, references in enumerate(files):
        every = (searched_texts(value) for reference in references for value in reference.values())
        shared = Boilerplate([text for text, asks in row if asks] for row in every)
        for reference, shard in zip(references, numbers, strict=False):
            values = reference.indexed_values()
            while rows := list(islice(values, _BATCH_ROWS)):
                runs, covered = _runs_of([searched_texts(row) for _, row in rows], words, shared)
                indexes = np.array([index for index, _ in rows], np.int64)
                runs["file"], runs["row"] = number, (shard << ROW_BITS) + indexes[runs["row"]]
                found.append(runs)
                unmatchable[number] += len(rows) - covered
    runs = np.concatenate(found)
    del found
    runs = runs[np.lexsort((runs["file"], runs["hash"]))]
    is_first = np.ones(len(runs), bool)
    alike = runs[["anchor", "hash", "letters", "file"]]
    is_first[1:] = alike[1:] != alike[:-1]
    runs = runs[is_first]
    np.save(out / "runs.npy", runs)
    return {"files": len(files), "unmatchable": unmatchable}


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
    runs["row"] = np.array(owners, np.int64)[spans[0][is_used[spans[0]]]]
    runs["anchor"] = words.hashes(starts, starts + _anchor_letters(ends - starts))
    return runs, set(np.compress(is_used & is_asked, owners).tolist())


def _anchor_letters(letters: Array) -> Array:
    """A power of two, so that there are few lengths of anchor to try."""
    return np.asarray(2 ** np.log2(np.minimum(letters, _LONGEST_ANCHOR)).astype(np.int64))


class _Spelled(Words):
    def between(self, start: int, end: int) -> str:
        """The words in a range of letters, as they are compared."""
        first, last = np.searchsorted(self.starts, [start, end])
        spans = pairwise(self.starts[first : last + 1].tolist())
        words = ["".join(map(chr, self._letters[a:b].tolist())) for a, b in spans]
        return (
            "".join(w if UNSPACED.match(w) else f" {w} " for w in words).replace("  ", " ").strip()
        )


class _Index:
    def __init__(self, runs: Array) -> None:
        self.hashes, self.files = runs["hash"].copy(), runs["file"].copy()
        self.rows, self.sizes = runs["row"].copy(), runs["letters"].copy()
        # Each anchor once for each length, however many runs begin with it.
        order = np.lexsort((runs["letters"], runs["anchor"]))
        anchors, letters = runs["anchor"][order], runs["letters"][order]
        is_first = np.ones(len(runs), bool)
        is_first[1:] = (anchors[1:] != anchors[:-1]) | (letters[1:] != letters[:-1])
        self.anchors, self.letters = anchors[is_first], letters[is_first]
        self.anchor_lengths = np.unique(_anchor_letters(np.unique(self.letters))).tolist()
        self.sieve = np.zeros(_SIEVE, bool)  # saves nearly every binary search
        self.sieve[self.anchors % _SIEVE] = True

    def search(self, words: Words) -> Iterator[tuple[Array, Array, Array]]:
        """Texts, the runs that they hold, and where those start."""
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
            yield texts[at[asked]], found, starts[at[asked]]


def _all_matches(ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """The indexes, into `wanted` and into `ordered`, of every equal pair."""
    first = np.searchsorted(ordered, wanted)
    asked, numbers = spread(np.searchsorted(ordered, wanted, "right") - first)
    return asked, first[asked] + numbers


@lru_cache(maxsize=1)
def _load_index(folder: Path, digest: str) -> _Index:
    return _Index(np.load(folder / "runs.npy"))
