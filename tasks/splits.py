"""Holding records out: dividing rows among the splits, and checking what each split got."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tokenkiln.base.errors import DataError
from tokenkiln.mixture.splits import (
    GROUPS,
    HELD_OUT_ELSEWHERE,
    RowGroups,
    TableGroups,
    drop_shared_groups,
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
    """To each split, the others' rows are dropped. A piece's last layer has its groups."""
    if not recipe.held_out_splits:
        return {TRAIN: list(corpus.pieces)}

    def job(piece: Piece) -> Job:
        fractions = recipe.fractions(piece.source)
        return split_view(piece.view, reader_if_any(piece), piece.split_by, fractions)

    entries = [layer.entry for layer in build_layers(kiln, corpus, job)]
    groups = [
        RowGroups(entry.file(GROUPS), recipe.fractions(piece.source))
        for piece, entry in zip(corpus.pieces, entries, strict=True)
    ]
    if keep_splits_apart(kiln, corpus, groups):
        entries = [layer.entry for layer in build_layers(kiln, corpus, job)]
    splits: dict[str, list[Piece]] = {split: [] for split in (TRAIN, *recipe.held_out_splits)}
    for piece, entry in zip(corpus.pieces, entries, strict=True):
        for split, pieces in splits.items():
            verdicts = (*piece.view.verdicts, entry.file(others_name(split)))
            view = replace(piece.view, verdicts=verdicts, count=entry.facts["splits"][split])
            pieces.append(replace(piece, view=view))
    return splits


def keep_splits_apart(
    kiln: Kiln, corpus: Corpus, shards: Sequence[TableGroups | RowGroups]
) -> bool:
    """Drops the rows whose group another source holds out, and says whether there were any.

    Only sources with different fractions can disagree about a group.
    """
    if len({shard.fractions for shard in shards}) < 2:
        return False
    count = part_count(sum(map(len, shards)))
    parts = kiln.build_all(shared_groups(shards, n, count).about(f"part {n}") for n in range(count))
    if not any(part.facts["groups"] for part in parts):
        return False
    jobs = {
        id(piece): drop_shared_groups(shard, parts)
        for piece, shard in zip(corpus.pieces, shards, strict=True)
    }
    layers = build_layers(kiln, corpus, lambda piece: jobs[id(piece)])
    dropped = sum(layer.dropped.get(HELD_OUT_ELSEWHERE, 0) for layer in layers)
    kiln.account.warnings.append(
        f"Dropped {dropped:,} row(s) as `{HELD_OUT_ELSEWHERE}`: a source with other fractions "
        "holds out the same text, prompt or value of `split_by`. To keep them, give those "
        "sources the same fractions."
    )
    return True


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
