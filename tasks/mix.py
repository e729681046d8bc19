"""Repeating and sampling the sources until each has its share of the training tokens."""

from collections.abc import Sequence
from dataclasses import replace

from tokenkiln.base.errors import DataError
from tokenkiln.mixture.shares import UnsampledRows, cut_off, weigh
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.sources.corpus import Piece
from tokenkiln.sources.place import source_names
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln

_TOLERANCE = 0.01
_MANY_EPOCHS = 4


def mix_sources(
    kiln: Kiln,
    recipe: TokenRecipe,
    pieces: Sequence[Piece],
    shards: list[EncodedShard],
    counts: Sequence[Entry],
) -> list[EncodedShard]:
    """The same shards, in order, with how often their records appear."""
    names, held_out = source_names(recipe.sources), recipe.test_fraction
    groups: list[list[EncodedShard]] = [[] for _ in names]
    for piece, shard in zip(pieces, shards, strict=True):
        groups[piece.source_index].append(replace(shard, repeat=1))
    sizes = [
        entry.facts for entry in kiln.build_all(weigh(_bare(group), held_out) for group in groups)
    ]
    shares, wanted = _targets(recipe, names, [size["tokens"] for size in sizes])
    epochs = [divmod(n, max(size["tokens"], 1)) for n, size in zip(wanted, sizes, strict=True)]
    cuts = kiln.build_all(
        cut_off(_bare(group), counts, held_out, rest).about(name)
        for name, group, (_, rest) in zip(names, groups, epochs, strict=True)
    )

    mixed, reached = [], []
    for source, group, size, (whole, _), cut in zip(
        kiln.account.sources, groups, sizes, epochs, cuts, strict=True
    ):
        below, fillers = cut.facts["below"], tuple(cut.facts["fillers"])
        mixed += [
            replace(shard, repeat=whole, extra_below=below, fillers=fillers) for shard in group
        ]
        reached.append(whole * size["tokens"] + cut.facts["tokens"])
        if not whole:
            source.count({"not_sampled": size["records"] - cut.facts["records"]})
    kiln.account.unsampled = [
        UnsampledRows(piece.view, shard, counts, held_out)
        for piece, shard in zip(pieces, _bare(mixed), strict=True)
        if not shard.repeat
    ]
    if not (total := sum(reached)):
        raise DataError(f"`total_tokens` is {sum(wanted):,}, too few for one record. Raise it.")
    kiln.account.details["mix"] = report = {}
    for name, given, share, tokens, size in zip(
        names, recipe.sources, shares, reached, sizes, strict=True
    ):
        report[name] = {
            "weight": round(share, 4),
            "share": round(tokens / total, 4),
            "tokens": tokens,
            "epochs": round(tokens / max(size["tokens"], 1), 4),
        }
        if (times := tokens / max(size["tokens"], 1)) > max(_MANY_EPOCHS, given.repeat) + 0.5:
            kiln.account.warnings.append(
                f"{name} is repeated for {times:,.0f} epochs to reach its {tokens:,} tokens, and a "
                "model may learn it by heart. Lower `total_tokens` or its `weight`, or add data."
            )
        if abs(tokens / total - share) > _TOLERANCE:
            kiln.account.warnings.append(
                f"{name} has {tokens / total:.1%} of the tokens, not {share:.1%}, because records "
                "are never cut. Raise `total_tokens` to come closer."
            )
    return mixed


def _bare(shards: list[EncodedShard]) -> list[EncodedShard]:
    """So that a new format weighs nothing again."""
    return [replace(shard, data=None) for shard in shards]


def _targets(
    recipe: TokenRecipe, names: list[str], tokens: list[int]
) -> tuple[list[float], list[int]]:
    """Each source's share, and that share in tokens. Without weights, shares stay as they are."""
    weights = []
    for name, source, token in zip(names, recipe.sources, tokens, strict=True):
        if not token and (source.weight or not any(tokens)):
            raise DataError(
                f"{name} has no training record left, so it can't have its share. Remove the "
                "source, or check `dedup`, `filters`, `limit` and `test_fraction`."
            )
        weights.append(source.weight or token * source.repeat)
    shares = [weight / sum(weights) for weight in weights]
    return shares, [round(share * (recipe.total_tokens or sum(tokens))) for share in shares]
