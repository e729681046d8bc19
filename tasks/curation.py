"""Deciding which records stay, and how often each source appears."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from tokenkiln.curation.options import source_names
from tokenkiln.curation.selection import SAMPLES, JudgedShard, select, token_columns
from tokenkiln.curation.texts import own_text, record_of_row, whole_text
from tokenkiln.records.ordering import EncodedShard, count
from tokenkiln.store.files import FileRef
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.checks import Check
from tokenkiln.tasks.encoding import Encoded
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.token_recipe import DEDUP_THRESHOLD, TokenRecipe

_SHARDS_PER_SELECT = 64
_SAMPLE_CHARACTERS = 500


def curate(
    kiln: Kiln, recipe: TokenRecipe, encoded: Encoded, checks: Sequence[Check], parts: int
) -> tuple[list[EncodedShard], list[Entry]]:
    """The shards with what each keeps, and the entries that number equal records.

    The checks come first, so that the copy of a duplicate that survives is one that they kept.
    Duplicates are looked for in `parts` tasks, each of which holds its share of the digests.
    """
    verdicts = [_judge(kiln, encoded, check) for check in checks]
    judged = [
        JudgedShard(index, table, [entries[index] for entries in verdicts])
        for index, table in enumerate(encoded.tables)
    ]
    selections = _select(kiln, judged, [], []) if checks else []
    kept = _kept(selections, encoded)
    counts = _count_duplicates(kiln, encoded, kept, parts)
    if recipe.dedup != "none":
        matches = []
        if recipe.dedup == "near":
            matches = _match(kiln, encoded, kept, recipe.dedup_threshold, parts)
        selections = _select(kiln, judged, counts, matches)
    if recipe.dedup != "near" and recipe.dedup_threshold != DEDUP_THRESHOLD:
        kiln.account.warnings.append("`dedup_threshold` does nothing without `dedup: near`.")
    for entry in selections:
        kiln.account.drop(entry.facts["dropped"])
    kiln.account.check(recipe.max_bad_fraction)
    kiln.account.exhibits["sources"] = _by_source(recipe, encoded, selections)
    if checks or recipe.dedup == "near":
        kiln.account.exhibits["dropped"] = _samples(encoded, selections)
    each = zip(encoded.pieces, encoded.tables, _kept(selections, encoded), strict=True)
    shards = [
        EncodedShard(index, table, piece.source.repeat, kept=own)
        for index, (piece, table, own) in enumerate(each)
    ]
    return shards, counts


def _judge(kiln: Kiln, encoded: Encoded, check: Check) -> list[Entry]:
    verdicts = kiln.build_all(
        check.job(piece, data).about(piece.label, piece.shard.size)
        for piece, data in zip(encoded.pieces, encoded.data, strict=True)
    )
    check.conclude(verdicts)
    return verdicts


def _select(
    kiln: Kiln, shards: list[JudgedShard], counts: list[Entry], matches: list[Entry]
) -> list[Entry]:
    return kiln.build_all(
        select(shards[first : first + _SHARDS_PER_SELECT], counts, matches).about(f"from {first}")
        for first in range(0, len(shards), _SHARDS_PER_SELECT)
    )


def _kept(selections: list[Entry], encoded: Encoded) -> list[FileRef | None]:
    return [
        selections[index // _SHARDS_PER_SELECT].file(f"{index}.kept") if selections else None
        for index in range(len(encoded.tables))
    ]


def _count_duplicates(
    kiln: Kiln, encoded: Encoded, kept: list[FileRef | None], parts: int
) -> list[Entry]:
    counts = kiln.build_all(
        count(encoded.tables, part, parts, kept).about(f"part {part}") for part in range(parts)
    )
    kiln.account.details["duplicates"] = sum(entry.facts["duplicates"] for entry in counts)
    return counts


def _match(
    kiln: Kiln, encoded: Encoded, kept: list[FileRef | None], threshold: float, parts: int
) -> list[Entry]:
    from tokenkiln.curation.minhash import SignedShard, match, minhash

    library = version("rensa")
    signatures = _judge(kiln, encoded, Check(lambda piece, data: minhash(data, library)))
    shards = list(map(SignedShard, encoded.tables, signatures, kept))
    return kiln.build_all(
        match(shards, threshold, part, parts).about(f"part {part}") for part in range(parts)
    )


def _by_source(
    recipe: TokenRecipe, encoded: Encoded, selections: list[Entry]
) -> dict[str, dict[str, float]]:
    """What each source has left, each record counted once."""
    names = source_names(recipe.sources)
    sources: dict[str, dict[str, float]] = {
        name: {"records": 0, "tokens": 0, "epochs": source.repeat}
        for name, source in zip(names, recipe.sources, strict=True)
    }
    totals = [total for entry in selections for total in entry.facts["totals"]] or [
        (len(table), sum(map(table.total, token_columns(table)))) for table in encoded.tables
    ]
    for piece, (records, tokens) in zip(encoded.pieces, totals, strict=True):
        sources[names[piece.source_index]]["records"] += records
        sources[names[piece.source_index]]["tokens"] += tokens
    return sources


def _samples(encoded: Encoded, selections: list[Entry]) -> dict[str, list[dict[str, Any]]]:
    def shown(shard: int, row: int, *twin: int) -> dict[str, Any]:
        piece, record = encoded.pieces[shard], record_of_row(encoded.data[shard], row)
        text = own_text(record, with_rejected=True) or whole_text(record)
        return {
            "place": f"{piece.file}, line {piece.shard.line_of(row)}",
            "text": text[:_SAMPLE_CHARACTERS] + "…" * (len(text) > _SAMPLE_CHARACTERS),
            "resembles": shown(*twin) if twin else None,
        }

    found: dict[str, list[list[int]]] = {}
    for entry in selections:
        for reason, samples in entry.facts["samples"].items():
            found[reason] = sorted(found.get(reason, []) + samples)[:SAMPLES]
    return {reason: [shown(*each[1:]) for each in found[reason]] for reason in sorted(found)}
