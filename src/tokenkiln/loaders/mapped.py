"""Sources whose tokens are all on disk: any rank can plan the whole epoch from the offsets."""

import mmap
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.loaders.pieces import AT, LENGTH, RECORD, Pieces, Tape, whole
from tokenkiln.loaders.shuffling import ascending, permuted
from tokenkiln.loaders.source import Cursor, Portion, SourceChunk, SpecialIds
from tokenkiln.output.dataset import Dataset, open_dataset
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.store.files import digest_json

CHUNK_RECORDS = 8192
"""The window of best-fit packing. Saved states depend on it."""
_PERMUTED_AT_ONCE = 4 * CHUNK_RECORDS
_SCANNED_AT_ONCE = 2**17


@dataclass(frozen=True)
class MappedRecords:
    vocabulary: SpecialIds
    fingerprint: str
    tape: Tape
    offsets: list[Array]
    reopen: Callable[[], "MappedRecords"]
    has_conversations: bool = False
    labels: list[Array] | None = None
    """Where there are any, only the records with a true one are read."""

    def __post_init__(self) -> None:
        files = [*self.tape.ids, *(self.tape.masks or ())]
        if sum(file.nbytes for file in files) > psutil.virtual_memory().total:
            _expect_random_reads(files)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reopen, ()  # a spawned worker maps the files again; pickle would copy them

    @property
    def count(self) -> int:
        return sum(len(offsets) - 1 for offsets in self.offsets)

    def chunks(self, cursor: Cursor, key: int | None, share: Portion) -> Iterator[SourceChunk]:
        firsts = offsets_from([len(offsets) - 1 for offsets in self.offsets])
        for records, after in _in_order(int(firsts[-1]), cursor, key):
            yield SourceChunk(self._locate(records, firsts), self.tape, after)

    def records_in(self, pieces: Pieces) -> list[int]:
        return list(dict.fromkeys(pieces[:, RECORD].tolist()))

    def record_at(self, address: int) -> int:
        file = bisect_right(self.tape.starts, address) - 1
        row = np.searchsorted(self.offsets[file], address - self.tape.starts[file], "right") - 1
        return int(row) + sum(len(offsets) - 1 for offsets in self.offsets[:file])

    def longest(self) -> int:
        return max((int(lengths.max()) for _, lengths in self.lengths()), default=0)

    def lengths(self) -> Iterator[tuple[int, Array]]:
        """In the stored order, in runs, each with its first record. 0 for one that isn't read."""
        first = 0
        for file, offsets in enumerate(self.offsets):
            for start in range(0, len(offsets) - 1, _SCANNED_AT_ONCE):
                lengths = np.diff(offsets[start : start + _SCANNED_AT_ONCE + 1])
                if self.labels:
                    lengths *= self.labels[file][start : start + _SCANNED_AT_ONCE]
                yield first + start, lengths
            first += len(offsets) - 1

    def _locate(self, records: Array, firsts: Array) -> Pieces:
        order = ascending(records.astype(np.uint64) << np.uint64(len(records).bit_length()))
        ordered = records.take(order)
        addresses, lengths = np.empty((2, len(records)), np.int64)
        is_read = np.ones(len(records), bool)
        for file, (low, high) in enumerate(pairwise(np.searchsorted(ordered, firsts).tolist())):
            if low < high:
                places, rows = order[low:high], ordered[low:high] - firsts[file]
                starts = self.offsets[file].take(rows)
                addresses[places] = starts + self.tape.starts[file]
                lengths[places] = self.offsets[file].take(rows + 1) - starts
                if self.labels:
                    is_read[places] = self.labels[file].take(rows)
        pieces = whole(records, addresses, lengths)
        return pieces.compress(is_read, axis=0) if self.labels else pieces


@dataclass(frozen=True)
class MappedBlocks:
    """The same tokens as equal blocks, which are shuffled in the records' stead."""

    records: MappedRecords
    size: int

    def __post_init__(self) -> None:
        if self.records.labels:
            raise RecipeError("blocks=True would train on the undesirable answers. Leave it out.")

    @property
    def vocabulary(self) -> SpecialIds:
        return self.records.vocabulary

    @property
    def fingerprint(self) -> str:
        return self.records.fingerprint

    @property
    def tape(self) -> Tape:
        return self.records.tape

    @property
    def count(self) -> int:
        return self.tape.starts[-1] // self.size

    def chunks(self, cursor: Cursor, key: int | None, share: Portion) -> Iterator[SourceChunk]:
        for blocks, after in _in_order(self.count, cursor, key):
            yield SourceChunk(whole(blocks, blocks * self.size, self.size), self.tape, after)

    def records_in(self, pieces: Pieces) -> list[int]:
        at = self.records.record_at
        spans = (range(at(a), at(a + n - 1) + 1) for a, n in pieces[:, [AT, LENGTH]].tolist())
        return list(dict.fromkeys(chain.from_iterable(spans)))


def _expect_random_reads(files: list[Array]) -> None:
    """Reading ahead only warms the cache for data that fits in it. Beyond that, it's waste."""
    for file in files:
        mapping: Any = file
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        if isinstance(mapping, mmap.mmap):
            mapping.madvise(mmap.MADV_RANDOM)


def chunk_sizes(
    count: int, cursor: Cursor, key: int | None, extras: Iterable[tuple[Array, Array]] = ()
) -> Iterator[tuple[int, Cursor]]:
    """How many pieces each chunk of `count` records or blocks gives, and the cursor after it.

    Each gives one, but for those in `extras`, which give so many more.
    """
    stops = np.append(np.arange(cursor[1], count, CHUNK_RECORDS), count)[1:]
    sizes = np.diff(stops, prepend=cursor[1])
    for records, more in extras:
        places = permuted(records, count, key, inverse=True) - cursor[1]
        np.add.at(sizes, places[places >= 0] // CHUNK_RECORDS, more[places >= 0])
    return ((size, (0, stop)) for size, stop in zip(sizes.tolist(), stops.tolist(), strict=True))


def _in_order(count: int, cursor: Cursor, key: int | None) -> Iterator[tuple[Array, Cursor]]:
    for start in range(cursor[1], count, _PERMUTED_AT_ONCE):
        records = permuted(np.arange(start, min(start + _PERMUTED_AT_ONCE, count)), count, key)
        for first in range(0, len(records), CHUNK_RECORDS):
            chunk = records[first : first + CHUNK_RECORDS]
            yield chunk, (0, start + first + len(chunk))


def open_prepared(source: str | PathLike[str] | Dataset, split: str) -> MappedRecords:
    dataset = source if isinstance(source, Dataset) else open_dataset(source)
    try:
        records = dataset[split]
    except KeyError as error:
        raise RecipeError(error.args[0]) from None
    if not len(records):
        raise DataError(f"The split '{split}' of {dataset.path} has no records. Choose another.")
    labels = records.label_files
    if labels and not any(file.any() for file in labels):
        raise DataError(
            f"The split '{split}' of {dataset.path} has no desirable record, and loaders read "
            "only those. For KTO, use the `trl` format, or `tokenkiln.open` and its `labels`."
        )
    manifest = dataset.manifest
    facts = manifest["tokenizer"]
    vocabulary = SpecialIds.of(facts["name"], dataset.path / "tokenizer", facts)
    checksums = {
        name: listed
        for name, listed in manifest["files"].items()
        if name.startswith(f"{split}/") and name.endswith(".npy")
    }
    fingerprint = digest_json(checksums)
    closing_ids = set(vocabulary.special_ids) - {facts["unk_token_id"]} | {facts["eos_token_id"]}
    ids, offsets, masks = zip(*records.files, strict=True)
    # A chat template may put a newline after its end token.
    ending = records[0][::-1][: 1 if masks[0] is None else 2].tolist()
    end_tokens = next((n for n, token in enumerate(ending, 1) if token in closing_ids), 0)
    tape = Tape(list(ids), None if masks[0] is None else list(masks), end_tokens)
    reopen = partial(_reopen, dataset.path, split, fingerprint)
    is_text = "pretrain" in (manifest["kind"], split.partition("/")[0])  # a curriculum has both
    return MappedRecords(vocabulary, fingerprint, tape, list(offsets), reopen, not is_text, labels)


def _reopen(path: Path, split: str, fingerprint: str) -> MappedRecords:
    records = open_prepared(path, split)
    if records.fingerprint != fingerprint:
        raise DataError(
            f"{path} has been rebuilt since this loader opened it. Train from a copy, or start "
            "a new loader on the new data."
        )
    return records
