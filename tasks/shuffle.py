"""Splitting and shuffling encoded records."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from tokenkiln.base.errors import DataError
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import SourceSize
from tokenkiln.records.external_sort import EncodedShard, Ordering, count, shuffle, sort
from tokenkiln.records.hashing import TEST_SIDE
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import Table
from tokenkiln.sources.corpus import Corpus
from tokenkiln.sources.place import source_names
from tokenkiln.steps.dedup.pairs import part_count
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.intermediates import Transients
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.mix import mix_sources

_LEAST_PART_BYTES, _MOST_PART_BYTES, _SLICE_BYTES = 32 * 2**20, 512 * 2**20, 256 * 2**10


@dataclass(frozen=True)
class Shuffle:
    """Each split's records in their final order, and what that order follows from."""

    splits: dict[str, Span]
    shards: list[EncodedShard]
    counts: list[Entry]
    ordering: Ordering


def shuffle_records(
    kiln: Kiln, recipe: TokenRecipe, corpus: Corpus, shards: list[EncodedShard]
) -> Shuffle:
    counts = _number_copies(kiln, shards)
    kiln.account.sizes = _by_source(recipe, corpus, shards)
    if recipe.total_tokens or recipe.sources[0].weight:
        shards = mix_sources(kiln, recipe, corpus.pieces, shards, counts)
    ordering = Ordering(recipe.seed, recipe.test_fraction)
    part_bytes = _part_bytes(sum(shard.size for shard in shards))
    sorts = Transients(kiln)
    runs = sorts.build_all(
        sort(group, counts, ordering).about(f"run {number}")
        for number, group in enumerate(_groups(shards, part_bytes))
    )
    splits = _merge(sorts, list(map(Table, runs)), recipe.test_fraction, part_bytes)
    for name, span in splits.items():
        if not len(span):
            problem = (
                f"No record falls in the {name} split at `test_fraction` {recipe.test_fraction:g}."
            )
            if name == "train":
                raise DataError(f"{problem} Lower it, or add data.")
            kiln.account.warnings.append(f"{problem} Raise it, or add data.")
    return Shuffle(splits, shards, counts, ordering)


def _number_copies(kiln: Kiln, shards: list[EncodedShard]) -> list[Entry]:
    """Equal records that stay need numbers, which keep them apart in the shuffle."""
    bare = [replace(shard, repeat=1, data=None) for shard in shards]
    parts = part_count(sum(len(shard.table) for shard in shards))
    counts = kiln.build_all(count(bare, part, parts).about(f"part {part}") for part in range(parts))
    dropped = kiln.account.counts.dropped.get("duplicate", 0)
    kiln.account.details["duplicates"] = dropped + sum(
        count.facts["duplicates"] for count in counts
    )
    return counts


def _by_source(
    recipe: TokenRecipe, corpus: Corpus, shards: list[EncodedShard]
) -> dict[str, SourceSize]:
    """What each source has left, each record counted once."""
    names = source_names(recipe.sources)
    sources: dict[str, SourceSize] = {
        name: {"records": 0, "tokens": 0, "epochs": source.repeat}
        for name, source in zip(names, recipe.sources, strict=True)
    }
    for piece, shard in zip(corpus.pieces, shards, strict=True):
        table, size = shard.table, sources[names[piece.source_index]]
        size["records"] += piece.view.count or 0
        if piece.view.count == len(table):
            size["tokens"] += sum(map(table.total, table.token_columns))
        else:
            size["tokens"] += int(table.token_counts()[shard.is_kept(table.keys())].sum())
    return sources


def _part_bytes(total_bytes: int) -> int:
    """Parts grow with the root of the corpus, or each would read a tiny slice of every run."""
    return min(max(math.isqrt(total_bytes * _SLICE_BYTES), _LEAST_PART_BYTES), _MOST_PART_BYTES)


def _groups(shards: list[EncodedShard], most_bytes: int) -> Iterator[list[EncodedShard]]:
    group: list[EncodedShard] = []
    size = 0
    parts = (whole.divided(max(1, most_bytes // max(whole.copy_bytes, 1))) for whole in shards)
    for shard in chain.from_iterable(parts):
        if group and size + shard.size > most_bytes:
            yield group
            group, size = [], 0
        group.append(shard)
        size += shard.size
    yield group


def _merge(
    sorts: Transients, runs: list[Table], test_fraction: float, part_bytes: int
) -> dict[str, Span]:
    total_bytes = sum(run.entry.size for run in runs)
    sides = [("train", 0, 1 - test_fraction), ("test", TEST_SIDE, test_fraction)]
    jobs, names = [], []
    for name, base, share in sides:
        parts = math.ceil(total_bytes * share / part_bytes)
        bounds = [base + TEST_SIDE * number // max(parts, 1) for number in range(parts + 1)]
        for number, (first, end) in enumerate(pairwise(bounds)):
            jobs.append(shuffle(runs, first, end - 1).about(f"{name} part {number}"))
            names.append(name)
    tables: dict[str, list[Table]] = {}
    sorts.fill_for(jobs)
    for name, entry in zip(names, sorts.kiln.build_all(jobs), strict=True):
        tables.setdefault(name, []).append(Table(entry))
    sorts.release()
    return {name: Span.of(of_split) for name, of_split in tables.items()}
