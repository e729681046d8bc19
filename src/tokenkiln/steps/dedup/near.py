"""Near duplicates: MinHash signatures for each shard, then LSH over a part of them at a time.

A record is a near duplicate if an earlier one resembles it. That needs no clusters held in memory,
and the first record of any group survives. LSH only proposes pairs: each is then checked against
the threshold on the whole signature, and on that of each turn of a conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenkiln.records.external_sort import mapped
from tokenkiln.records.hashing import mix
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import dropped_indexes
from tokenkiln.records.ragged import Array
from tokenkiln.steps.dedup.pairs import (
    PAIRS,
    PAIRS_FILE,
    ROW_BITS,
    Comparing,
    Preference,
    by_shard,
    part_count,
)
from tokenkiln.steps.dedup.signatures import HASHES, Signatures
from tokenkiln.steps.step import Operation, Run, Surveyed
from tokenkiln.steps.words import spread
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_COLUMNS = HASHES // 4  # four 16-bit hashes fill a 64-bit column
_WIDE_BANDS_FROM = 0.8  # below this threshold, bands of eight hashes would miss too many pairs
_MOST_ROUNDS = 8
_BATCH_PAIRS = 2**15


@dataclass(frozen=True)
class NearCopies(Comparing):
    threshold: float

    @property
    def survey(self) -> Operation:
        return Signatures(self.by)

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        shards = Surveyed.all_of(layers := [*self.against, *surveyed])
        parts = part_count(sum(layer.after.count or 0 for layer in layers))
        preference = self.preference(run)
        matches = run.build_all(
            match(shards, self.threshold, part, parts, preference).about(f"part {part}")
            for part in range(parts)
        )
        words = (
            f"It is at least {self.threshold:.0%} like {self.kept_row}, in its runs of five words."
        )
        return self.drops(surveyed, matches, "near_duplicate", words)


@stage("match", version=2)
def match(
    out: Path,
    shards: Sequence[Surveyed],
    threshold: float,
    part: int,
    parts: int,
    preference: Preference | None,
) -> Facts:
    """Among one partition of the LSH buckets, list each record that resembles an earlier one."""
    width, sizes = 2 if threshold >= _WIDE_BANDS_FROM else 1, []
    candidates = [np.packbits(_is_candidate(shard)) for shard in shards]
    with (out / PAIRS_FILE).open("wb") as file:
        for column in range(0, _COLUMNS, width):
            keys, records = [], []
            for number, shard in enumerate(shards):
                band = _band(shard.entry, column, width)
                is_candidate = np.unpackbits(candidates[number], count=len(band)).view(bool)
                mine = np.flatnonzero(is_candidate & (band % np.uint64(parts) == part))
                keys.append(band[mine])
                records.append(number << ROW_BITS | mine)
            buckets = _in_buckets(shards, np.concatenate(keys), np.concatenate(records), preference)
            pairs = _similar(shards, *buckets, threshold)
            file.write(pairs[np.argsort(pairs["later"])].tobytes())
            sizes.append(len(pairs))
    if preference:
        preference.note_ranks(out)
    return {"sizes": sizes}


def _is_candidate(shard: Surveyed) -> Array:
    """Which signatures are of rows that are left."""
    rows = np.fromfile(shard.entry.path / "rows.bin", np.int64)
    return ~np.isin(rows, dropped_indexes(shard.verdicts))


def _band(signatures: Entry, column: int, width: int) -> Array:
    count, path = signatures.facts["records"], signatures.path / "by_column.bin"
    columns = np.fromfile(path, np.uint64, count * width, offset=8 * count * column)
    keys = np.zeros(count, np.uint64)
    for values in columns.reshape(width, count):
        keys = mix(keys, values)
    return keys


def _in_buckets(
    shards: Sequence[Surveyed], keys: Array, records: Array, preference: Preference | None
) -> tuple[Array, Array]:
    """Sorted by bucket, and within each the earlier first."""
    order = np.argsort(keys, kind="stable")
    if preference:
        is_shared = np.diff(keys[order]) == 0
        order = order[np.union1d(at := np.flatnonzero(is_shared), at + 1)]
        places = preference.places(_numbers(shards, records[order], "rows.bin"))
        order = order[np.lexsort((places, keys[order]))]
    return keys[order], records[order]


def _similar(shards: Sequence[Surveyed], keys: Array, records: Array, threshold: float) -> Array:
    """Compare each bucket's records with its first, then those unlike it with their first, ..."""
    found = [np.empty((0, 2), np.int64)]
    has_turns = any(shard.entry.file("turns.bin").size for shard in shards)
    for _ in range(_MOST_ROUNDS):
        followers = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        leaders = records[np.searchsorted(keys, keys[followers])]
        keys, records = keys[followers], records[followers]
        is_similar = np.zeros(len(records), bool)
        by_record = np.argsort(records)  # so that a batch reads few shards
        for start in range(0, len(records), _BATCH_PAIRS):
            batch = by_record[start : start + _BATCH_PAIRS]
            close = batch[
                _agree(shards, records[batch], leaders[batch], "by_record.bin", threshold)
            ]
            if has_turns:
                close = close[_turns_agree(shards, records[close], leaders[close], threshold)]
            is_similar[close] = True
        found.append(np.stack([records[is_similar], leaders[is_similar]], axis=1))
        keys, records = keys[~is_similar], records[~is_similar]
    return _numbers(shards, np.concatenate(found).ravel(), "rows.bin").view(PAIRS)


def _turns_agree(shards: Sequence[Surveyed], one: Array, other: Array, threshold: float) -> Array:
    """Whether each turn of a record resembles that of the other. A document has no turns."""
    (firsts, counts), (their_firsts, their_counts) = (
        _spans(shards, records) for records in (one, other)
    )
    agrees = counts == their_counts
    pairs, numbers = spread(counts * agrees)
    for start in range(0, len(pairs), _BATCH_PAIRS):
        at, turn = pairs[start : start + _BATCH_PAIRS], numbers[start : start + _BATCH_PAIRS]
        mine, theirs = firsts[at] + turn, their_firsts[at] + turn
        agrees[at[~_agree(shards, mine, theirs, "turns.bin", threshold)]] = False
    return np.asarray(agrees)


def _spans(shards: Sequence[Surveyed], records: Array) -> tuple[Array, Array]:
    """The place of each record's first turn, and how many it has."""
    firsts, ends = (_numbers(shards, records + step, "firsts.bin") for step in (0, 1))
    return firsts, ends - firsts


def _agree(
    shards: Sequence[Surveyed], one: Array, other: Array, file: str, threshold: float
) -> Array:
    """Whether the signatures at these places are alike, pair by pair. A shard is opened once."""
    places = np.concatenate([one, other])
    signatures = np.empty((len(places), HASHES), np.uint16)
    for number, in_shard in by_shard(places):
        stored = mapped(shards[number].entry, file, np.dtype(np.uint16))
        signatures[in_shard] = stored.reshape(-1, HASHES)[places[in_shard] % 2**ROW_BITS]
    return np.asarray((signatures[: len(one)] == signatures[len(one) :]).mean(axis=1) >= threshold)


def _numbers(shards: Sequence[Surveyed], places: Array, file: str) -> Array:
    """Each with its shard's number in the high bits."""
    found = np.empty_like(places)
    for number, in_shard in by_shard(places):
        stored = mapped(shards[number].entry, file, np.dtype(np.int64))
        found[in_shard] = number << ROW_BITS | stored[places[in_shard] % 2**ROW_BITS]
    return found
