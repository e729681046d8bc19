"""Splitting and shuffling encoded records."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from tokenkiln.mixture.splits import TableGroups
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import SourceSize
from tokenkiln.records.external_sort import EncodedShard, Ordering, count, shuffle, sort
from tokenkiln.records.hashing import TRAIN, UPPER_HALF
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import Table
from tokenkiln.sources.corpus import Corpus
from tokenkiln.sources.place import source_names
from tokenkiln.steps.dedup.pairs import part_count
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.intermediates import Transients
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.mix import draw_phases
from tokenkiln.tasks.splits import check_filled, keep_splits_apart

_LEAST_PART_BYTES, _MOST_PART_BYTES, _SLICE_BYTES = 32 * 2**20, 512 * 2**20, 256 * 2**10


@dataclass(frozen=True)
class Sort:
    """One or two splits that are sorted together."""

    names: tuple[str, ...]
    """In the output, where a phase's training records go by its name."""
    ordering: Ordering
    shards: list[EncodedShard]


@dataclass(frozen=True)
class Shuffle:
    """Each split's records in their final order, and what that order follows from."""

    splits: dict[str, Span]
    """Those for training come first."""
    shards: list[EncodedShard]
    counts: list[Entry]
    sorts: list[Sort]
    has_phases: bool


def shuffle_records(
    kiln: Kiln, recipe: TokenRecipe, corpus: Corpus, shards: list[EncodedShard]
) -> Shuffle:
    plain = _kept_apart(kiln, recipe, corpus, shards)
    counts = _number_copies(kiln, plain)
    kiln.account.sizes = _by_source(recipe, corpus, plain)
    shards = [
        replace(shard, fractions=recipe.fractions(piece.source))
        for piece, shard in zip(corpus.pieces, plain, strict=True)
    ]
    training = {TRAIN: shards}
    if recipe.is_mixed:
        training = draw_phases(kiln, recipe, corpus.pieces, shards, counts)
    sorts = list(_sorts(recipe, training, shards))
    spans = {name: span for each in sorts for name, span in _sorted(kiln, each, counts).items()}
    splits = {name: spans[name] for name in (*training, *recipe.held_out_splits)}
    check_filled(kiln.account, recipe, {name: len(span) for name, span in splits.items()})
    return Shuffle(splits, shards, counts, sorts, bool(recipe.phases))


def _kept_apart(
    kiln: Kiln, recipe: TokenRecipe, corpus: Corpus, shards: list[EncodedShard]
) -> list[EncodedShard]:
    groups = [
        TableGroups(shard.table, shard.verdicts, recipe.fractions(piece.source))
        for piece, shard in zip(corpus.pieces, shards, strict=True)
    ]
    if not keep_splits_apart(kiln, corpus, groups):
        return shards
    return [
        replace(shard, verdicts=piece.view.verdicts)
        for piece, shard in zip(corpus.pieces, shards, strict=True)
    ]


def _sorts(
    recipe: TokenRecipe, training: dict[str, list[EncodedShard]], shards: list[EncodedShard]
) -> Iterator[Sort]:
    """Each reads its shards again, so splits share one. A phase doesn't, to be cached apart."""
    held_out = tuple(reversed(recipe.held_out_splits))
    if recipe.phases:
        for name, drawn in training.items():
            taken = [shard for shard in drawn if shard.draw and shard.draw.mean]
            yield Sort((name,), Ordering(recipe.seed, (TRAIN,)), taken)
    else:
        names, held_out = (TRAIN, *held_out[:1]), held_out[1:]
        yield Sort(names, Ordering(recipe.seed, names), training[TRAIN])
    if held_out:
        once = [replace(s, repeat=1) for s in shards if any(map(s.fractions.of, held_out))]
        yield Sort(held_out, Ordering(recipe.seed, held_out), once or shards[:1])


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


def _sorted(kiln: Kiln, splits: Sort, counts: list[Entry]) -> dict[str, Span]:
    part_bytes = _part_bytes(sum(shard.size for shard in splits.shards))
    sorts = Transients(kiln)
    entries = sorts.build_all(
        sort(group, counts, splits.ordering).about(f"run {number}")
        for number, group in enumerate(_groups(splits.shards, part_bytes))
    )
    runs, total_bytes = list(map(Table, entries)), sum(entry.size for entry in entries)
    jobs, names = [], []
    for half, (name, split) in enumerate(zip(splits.names, splits.ordering.splits, strict=True)):
        expected = sum(shard.copy_bytes * shard.fractions.of(split) for shard in splits.shards)
        parts = max(1, math.ceil((total_bytes if split == TRAIN else expected) / part_bytes))
        bounds = [UPPER_HALF * half + UPPER_HALF * number // parts for number in range(parts + 1)]
        for number, (first, end) in enumerate(pairwise(bounds)):
            jobs.append(shuffle(runs, first, end - 1).about(f"{name} part {number}"))
            names.append(name)
    tables: dict[str, list[Table]] = {}
    sorts.fill_for(jobs)
    for name, entry in zip(names, kiln.build_all(jobs), strict=True):
        tables.setdefault(name, []).append(Table(entry))
    sorts.release()
    return {name: Span.of(of_split) for name, of_split in tables.items()}
