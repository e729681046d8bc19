"""Curating, splitting and shuffling encoded records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tokenkiln.errors import DataError
from tokenkiln.formats.export import find_format
from tokenkiln.records.hashing import TEST_SIDE
from tokenkiln.records.ordering import EncodedShard, Ordering, shuffle, sort
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import Table
from tokenkiln.tasks.checks import Check, prepare_checks
from tokenkiln.tasks.curation import curate
from tokenkiln.tasks.encoding import Encoded
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.tasks.mixing import mix_sources
from tokenkiln.token_recipe import TokenRecipe

CURATION_STAGES = ("extract", "decontaminate", "filter", "minhash", "match", "select", "mix")
_RECORDS_PER_COUNT = 1_000_000
_LEAST_PART_BYTES, _MOST_PART_BYTES, _SLICE_BYTES = 32 * 2**20, 512 * 2**20, 256 * 2**10


def shuffle_records(
    kiln: Kiln,
    recipe: TokenRecipe,
    encoded: Encoded,
    formats: Sequence[str],
    checks: Sequence[Check] | None = None,
) -> dict[str, Span]:
    """Each split's records in their final order, with the columns that the formats need.

    A flow that prepares its `checks` before it tokenises learns sooner of a mistake in them.
    """
    checks = prepare_checks(kiln, recipe) if checks is None else checks
    shards, counts = curate(kiln, recipe, encoded, checks, _partitions(encoded.tables))
    if recipe.total_tokens or recipe.sources[0].weight:
        shards = mix_sources(kiln, recipe, encoded.pieces, shards, counts)
    if any(find_format(name).NEEDS_DATA for name in formats):
        shards = [replace(shard, data=encoded.data[shard.index]) for shard in shards]
    ordering = Ordering(recipe.seed, recipe.test_fraction)
    part_bytes = _part_bytes(sum(shard.size for shard in shards))
    runs = kiln.build_all(
        sort(group, counts, ordering).about(f"run {number}")
        for number, group in enumerate(_groups(shards, part_bytes))
    )
    splits = _merge(kiln, list(map(Table, runs)), recipe.test_fraction, part_bytes)
    for name, span in splits.items():
        if not len(span):
            problem = (
                f"No record falls in the {name} split at `test_fraction` {recipe.test_fraction:g}."
            )
            if name == "train":
                raise DataError(f"{problem} Lower it, or add data.")
            kiln.account.warnings.append(f"{problem} Raise it, or add data.")
    return splits


def _partitions(tables: list[Table]) -> int:
    """Every part reads every digest, so past 32 parts they grow in size as well as in number."""
    parts = sum(map(len, tables)) / _RECORDS_PER_COUNT
    return math.ceil(min(parts, math.sqrt(32 * parts)))


def _part_bytes(total_bytes: int) -> int:
    """Parts grow with the root of the corpus, or each would read a tiny slice of every run."""
    return min(max(math.isqrt(total_bytes * _SLICE_BYTES), _LEAST_PART_BYTES), _MOST_PART_BYTES)


def _groups(shards: list[EncodedShard], most_bytes: int) -> Iterator[list[EncodedShard]]:
    group: list[EncodedShard] = []
    size = 0
    for shard in (part for whole in shards for part in whole.divided(most_bytes)):
        if group and size + shard.size > most_bytes:
            yield group
            group, size = [], 0
        group.append(shard)
        size += shard.size
    yield group


def _merge(kiln: Kiln, runs: list[Table], test_fraction: float, part_bytes: int) -> dict[str, Span]:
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
    for name, entry in zip(names, kiln.build_all(jobs), strict=True):
        tables.setdefault(name, []).append(Table(entry))
    return {name: Span.of(own) for name, own in tables.items()}
