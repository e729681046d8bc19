"""Semantic duplicates: rows whose embedding is close to an earlier row's.

Up to a size, every pair is compared. Past it, only the rows that share a bucket of random
hyperplanes are. Those are fixed, where fitted clusters would move at each refresh and change old
verdicts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.base.errors import DataError
from tokenkiln.chat.read.record_text import own_text
from tokenkiln.models.heads import unit_length
from tokenkiln.models.inference import VALUES
from tokenkiln.records.external_sort import mapped
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.steps.dedup.pairs import (
    PAIRS,
    PAIRS_FILE,
    ROW_BITS,
    Comparing,
    Preference,
    by_shard,
)
from tokenkiln.steps.dedup.signatures import numbers_asked
from tokenkiln.steps.inference import ROWS, ModelInputs, PlacedModel, Results
from tokenkiln.steps.step import OfColumns, Operation, Run
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

SEMANTIC_THRESHOLD = 0.9
_ALL_PAIRS_UP_TO = 100_000
_TABLES, _BITS = 64, 24
_MISSED = 0.01  # of the pairs that lie right at the threshold
_BUCKET_ROWS, _PART_ROWS = 1024, 250_000
_HELD_ROWS, _COMPARED_ROWS, _BLOCK_ROWS = 2**15, 512, 512
_NUMBERS, _NUMBER_BITS = "numbers.bin", 63 - _BITS
_NONE = np.iinfo(np.int64).max


@dataclass(frozen=True)
class TextsAndNumbers(ModelInputs):
    """To an encoder, 17 times 23 is much like 17 times 32. So the numbers must be the same too."""

    def apply(self, batch: "Batch") -> None:
        super().apply(batch)
        if self.columns:
            rows = zip(*map(batch.values, self.columns), strict=True)
            records = [{"text": own_text({"cells": list(cells)})} for cells in rows]
        else:
            records = batch.records
        stored = np.zeros(batch.indexes.max(initial=-1) + 1, np.int64)  # by the row's index
        stored[batch.indexes] = [numbers_asked(record) % 2**_NUMBER_BITS for record in records]
        stored.tofile(batch.folder / _NUMBERS)


@dataclass(frozen=True)
class GivenVectors(OfColumns):
    name = "given_vectors"

    def apply(self, batch: "Batch") -> None:
        (column,) = self.columns or ("",)
        batch.require([column])
        cells = batch.values(column)
        having = [at for at, cell in enumerate(cells) if cell is not None]
        try:
            vectors = np.array([cells[at] for at in having], np.float32, ndmin=2)[: len(having)]
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(having):
            raise _not_vectors(column)
        np.save(batch.folder / VALUES, vectors)
        batch.indexes[having].tofile(batch.folder / ROWS)


def _not_vectors(column: str) -> DataError:
    return DataError(
        f"The column '{column}' doesn't hold lists of numbers, all of one length. "
        "Check `embeddings`."
    )


@dataclass(frozen=True)
class SemanticCopies(Comparing):
    """Without a model, `by` is a column of embeddings."""

    model: PlacedModel | None
    threshold: float

    @property
    def survey(self) -> Operation:
        if self.model:
            return TextsAndNumbers(self.by, self.model.chunk_bytes)
        return GivenVectors(self.by)

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        layers = [*self.against, *surveyed]
        if self.model:
            model = replace(self.model, inference=replace(self.model.inference, skips_unknown=True))
            results = model.read(run, layers, "embed", "dedup")
        else:
            results = [
                Results(layer.entry.file(ROWS), [layer.entry.file(VALUES)]) for layer in layers
            ]
        numbers = [layer.entry.file(_NUMBERS) if self.model else None for layer in layers]
        shards = run.build_all(
            hash_vectors(result, numbers[at]).about(f"shard {at}")
            for at, result in enumerate(results)
        )
        if len({shard.facts["width"] for shard in shards if shard.facts["records"]}) > 1:
            raise _not_vectors(", ".join(self.by or ()))
        rows = sum(shard.facts["records"] for shard in shards)
        if skipped := sum(shard.facts["skipped"] for shard in shards):
            why = "the model lacks their script or symbols" if self.model else "a number is missing"
            run.account.warnings.append(
                f"{layers[-1].step}: {skipped:,} row(s) were compared with no other, since {why}."
            )
        bits, tables = table_shape(rows, self.threshold)
        parts = min(2**bits, math.ceil(rows / _PART_ROWS) or 1)
        preference = self.preference(run)
        matches = run.build_all(
            match_vectors(shards, self.threshold, bits, tables, part, parts, preference).about(
                f"part {part}"
            )
            for part in range(parts)
        )
        words = f"Its embedding's cosine with {self.kept_row} is at least {self.threshold:g}."
        return self.drops(surveyed, matches, "semantic_duplicate", words)


def table_shape(rows: int, threshold: float) -> tuple[int, int]:
    """The bits of a bucket's name, and how many tables of buckets it then takes to miss few."""
    agrees = 1 - math.acos(min(threshold, 0.9999)) / math.pi  # on one hyperplane
    finest = min(_BITS, (rows // _BUCKET_ROWS).bit_length()) if rows > _ALL_PAIRS_UP_TO else 0
    for bits in range(finest, 0, -1):
        if (tables := math.ceil(math.log(_MISSED) / math.log1p(-(agrees**bits)))) <= _TABLES:
            return bits, tables
    return 0, 1


@stage("hash_vectors", version=3)
def hash_vectors(out: Path, results: Results, numbers: FileRef | None = None) -> Facts:
    rows, values = results.read()
    is_whole = Results.are_numbers(values)
    vectors = unit_length(values[is_whole])
    vectors.tofile(out / "vectors.bin")
    rows[is_whole].tofile(out / "rows.bin")
    salts = np.fromfile(numbers.path, np.int64)[rows] if numbers else np.zeros(len(rows), np.int64)
    salts[is_whole].tofile(out / _NUMBERS)
    planes = np.random.RandomState(0)  # whose stream no release of numpy changes
    with (out / "buckets.bin").open("wb") as file:
        for _ in range(_TABLES):
            sides = vectors @ planes.randn(vectors.shape[1], _BITS).astype(np.float32) > 0
            file.write((sides @ 2 ** np.arange(_BITS)).astype(np.uint32).tobytes())
    return {"records": len(vectors), "skipped": len(rows) - len(vectors), "width": vectors.shape[1]}


@stage("match_vectors", version=2)
def match_vectors(
    out: Path,
    shards: Sequence[Entry],
    threshold: float,
    bits: int,
    tables: int,
    part: int,
    parts: int,
    preference: Preference | None = None,
) -> Facts:
    """In one partition of each table's buckets, pair each row with the first that is close."""
    sizes = []
    with (out / PAIRS_FILE).open("wb") as file:
        for table in range(tables):
            buckets, records, names = _members(shards, table, bits, part, parts)
            places = preference.places(names) if preference else np.arange(len(names))
            order = np.lexsort((places, buckets))
            close = _close(shards, buckets[order], records[order], places[order], threshold)
            pairs = names[np.argsort(places)][close].view(PAIRS).ravel()
            file.write(pairs[np.argsort(pairs["later"])].tobytes())
            sizes.append(len(pairs))
    if preference:
        preference.note_ranks(out)
    return {"sizes": sizes}


def _members(shards: Sequence[Entry], table: int, bits: int, part: int, parts: int) -> Array:
    """Of the rows in one partition: their buckets, their vectors' places, and their names."""
    found = [np.empty((3, 0), np.int64)]
    for number, shard in enumerate(shards):
        count, path = shard.facts["records"], shard.file("buckets.bin").path
        buckets = np.fromfile(path, np.uint32, count, offset=4 * count * table) % 2**bits
        mine = np.flatnonzero(buckets % parts == part)
        rows = mapped(shard, "rows.bin", np.dtype(np.int64))[mine]
        salted = mapped(shard, _NUMBERS, np.dtype(np.int64))[mine] << _BITS | buckets[mine]
        found.append(np.stack([salted, number << ROW_BITS | mine, number << ROW_BITS | rows]))
    return np.concatenate(found, axis=1)


def _close(
    shards: Sequence[Entry], buckets: Array, records: Array, places: Array, threshold: float
) -> Array:
    """Pairs of `places`, by which each bucket's records are sorted.

    Two stretches of vectors are held, however large a bucket.
    """
    starts, found = np.searchsorted(buckets, buckets), [np.empty((0, 2), np.int64)]
    salts = buckets >> _BITS
    for first, end in _stretches(0, len(records), _HELD_ROWS):
        vectors, mine = _read(shards, records[first:end]), places[first:end]
        earliest = np.full(end - first, _NONE)
        for begin, stop in [*_stretches(int(starts[first]), first, _HELD_ROWS), (first, end)]:
            if (earliest != _NONE).all():
                break
            others = vectors if begin == first else _read(shards, records[begin:stop])
            theirs = places[begin:stop]
            for low, high in _stretches(0, end - first, _COMPARED_ROWS):
                span = max(starts[first + low] - begin, 0), min(first + high, stop) - begin
                for block in starmap(slice, _stretches(*span, _BLOCK_ROWS)):
                    # A row that has its match is done, or alike rows would cost their square.
                    if not len(left := low + np.flatnonzero(earliest[low:high] == _NONE)):
                        break
                    is_close = vectors[left] @ others[block].T >= threshold - 1e-6
                    is_close &= theirs[block] < mine[left, None]
                    is_close &= salts[begin:stop][block] == salts[first + left, None]
                    matched = np.flatnonzero(is_close.any(axis=1))
                    close_ones = np.where(is_close[matched], theirs[block], _NONE)
                    earliest[left[matched]] = close_ones.min(axis=1, initial=_NONE)
        found.append(np.stack([mine, earliest], axis=1)[earliest != _NONE])
    return np.concatenate(found)


def _stretches(first: int, end: int, size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + size, end)) for start in range(first, end, size))


def _read(shards: Sequence[Entry], records: Array) -> Array:
    """The vectors at these places."""
    width = shards[records[0] >> ROW_BITS].facts["width"]
    vectors = np.empty((len(records), width), np.float32)
    for number, in_shard in by_shard(records):
        stored = mapped(shards[number], "vectors.bin", np.dtype(np.float32)).reshape(-1, width)
        vectors[in_shard] = stored[records[in_shard] % 2**ROW_BITS]
    return vectors
