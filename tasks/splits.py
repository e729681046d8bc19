"""Holding records out: dividing rows among the splits, and checking what each split got."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tokenkiln.base.errors import DataError
from tokenkiln.mixture.splits import (
    GROUPS,
    RowGroups,
    TableGroups,
    others_name,
    shared_groups,
    split_view,
)
from tokenkiln.recipes.splits import SplitRecipe
from tokenkiln.records.account import Account
from tokenkiln.records.hashing import TRAIN
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.steps.dedup.pairs import part_count
from tokenkiln.store.stages import Job
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.reading_summary import reader_if_any
from tokenkiln.tasks.steps import build_layers


def split_rows(kiln: Kiln, recipe: SplitRecipe, corpus: Corpus) -> dict[str, list[Piece]]:
    """To each split, the others' rows are dropped."""
    if not recipe.held_out_splits:
        return {TRAIN: list(corpus.pieces)}

    def job(piece: Piece) -> Job:
        fractions = recipe.fractions(piece.source)
        return split_view(piece.view, reader_if_any(piece), piece.split_by, fractions)

    entries = [layer.entry for layer in build_layers(kiln, corpus, job)]
    splits: dict[str, list[Piece]] = {split: [] for split in (TRAIN, *recipe.held_out_splits)}
    groups = []
    for piece, entry in zip(corpus.pieces, entries, strict=True):
        groups.append(RowGroups(entry.file(GROUPS), recipe.fractions(piece.source)))
        for split, pieces in splits.items():
            verdicts = (*piece.view.verdicts, entry.file(others_name(split)))
            view = replace(piece.view, verdicts=verdicts, count=entry.facts["splits"][split])
            pieces.append(replace(piece, view=view))
    warn_of_shared_groups(kiln, groups)
    return splits


def warn_of_shared_groups(kiln: Kiln, shards: Sequence[TableGroups | RowGroups]) -> None:
    """Only sources with different fractions can disagree about a group."""
    if len({shard.fractions for shard in shards}) < 2:
        return
    parts = part_count(sum(map(len, shards)))
    entries = kiln.build_all(
        shared_groups(shards, n, parts).about(f"part {n}") for n in range(parts)
    )
    shared = sum(entry.facts["groups"] for entry in entries)
    warning = (
        f"{shared:,} text(s), prompt(s) or value(s) of `split_by` are in more than one split, "
        "since sources with different fractions share them. Give those sources the same "
        "fractions, or drop the copies with `dedup`."
    )
    if shared and warning not in kiln.account.warnings:
        kiln.account.warnings.append(warning)


def check_filled(account: Account, recipe: SplitRecipe, records: Mapping[str, int]) -> None:
    """Having nothing to train on is an error, and an empty held-out split a warning."""
    fractions = list(map(recipe.fractions, recipe.all_sources))
    settings = {
        split: f"`{split}_fraction` {max(each.of(split) for each in fractions):g}"
        for split in recipe.held_out_splits
    }
    for split in (split for split, count in records.items() if not count):
        problem = f"No record falls in the {split} split at "
        if split not in settings:
            raise DataError(f"{problem}{' and '.join(settings.values())}. Lower it, or add data.")
        account.warnings.append(f"{problem}{settings[split]}. Raise it, or add data.")
