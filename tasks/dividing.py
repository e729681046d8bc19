"""Dividing a curriculum's sources among its parts."""

import copy
from collections import defaultdict
from dataclasses import dataclass, field, replace

from tokenkiln.chat.allotting import CENSUS, allot, census, fates_name
from tokenkiln.chat.cleaning import Cleaning
from tokenkiln.chat.curriculum_recipe import CurriculumSettings
from tokenkiln.chat.dividing import (
    MIDTRAIN,
    PRETRAIN,
    PROMPTS,
    SFT,
    Documents,
    divide_conversations,
    divide_documents,
    share_of,
)
from tokenkiln.records.account import Account
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.specs import Source
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.chat import cleaning_of
from tokenkiln.tasks.encoding import build_each
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.tasks.sources import load_sources


@dataclass
class Share:
    """What one part is built from."""

    sources: list[Source] = field(default_factory=list)
    corpus: Corpus = field(default_factory=Corpus)

    def add(self, source: Source, loaded: Corpus, pieces: list[Piece]) -> None:
        self.corpus.pieces += [replace(piece, source_index=len(self.sources)) for piece in pieces]
        self.corpus.provenance += loaded.provenance
        self.sources.append(source)


def divide_sources(kiln: Kiln, recipe: CurriculumSettings) -> tuple[Corpus, dict[str, Share]]:
    """All that was loaded, and the share of each part that has any rows."""
    # One at a time, so that a `limit` samples every source.
    sources = recipe.all_sources
    loaded = [load_sources(kiln, recipe.model_copy(update={"sources": [s]})) for s in sources]
    first_chat, first_prompts = len(recipe.sources), len(sources) - len(recipe.prompts)
    divided = [_divide_text(kiln, recipe, corpus) for corpus in loaded[:first_chat]]
    divided += _divide_chats(kiln, recipe, loaded[first_chat:first_prompts])
    _check_bad_rows(kiln.account, recipe, divided)

    shares: dict[str, Share] = defaultdict(Share)
    for source, corpus, entries in zip(sources, loaded, divided, strict=False):
        for part in (PRETRAIN, MIDTRAIN, SFT):
            if pieces := _pieces_for(part, corpus, entries):
                shares[part].add(source, corpus, pieces)
    for source, corpus in zip(recipe.prompts, loaded[first_prompts:], strict=True):
        shares[PROMPTS].add(source, corpus, corpus.pieces)
    kiln.account.warnings += [
        f"No row falls to {part}, so there is no {part}/ folder."
        for part in (PRETRAIN, MIDTRAIN, SFT)
        if part not in shares
    ]
    return Corpus(provenance=[each for own in loaded for each in own.provenance]), dict(shares)


def _divide_text(kiln: Kiln, recipe: CurriculumSettings, corpus: Corpus) -> list[Entry]:
    def documents(piece: Piece) -> Documents:
        kept = (*piece.kept_fields, *filter(None, [piece.group_field]))
        return Documents(piece.text_field, recipe.replace, recipe.strip, kept)

    most = recipe.pretrain_max_characters
    entries = build_each(
        kiln, corpus.pieces, lambda p: divide_documents(p.shard, documents(p), most)
    )
    _account(kiln, corpus.pieces, entries)
    return entries


def _divide_chats(
    kiln: Kiln, recipe: CurriculumSettings, loaded: list[Corpus]
) -> list[list[Entry]]:
    def cleaning(piece: Piece) -> Cleaning:  # the default system turn is no pretraining text
        return replace(cleaning_of(recipe, piece.source), system=None)

    counted = [build_each(kiln, c.pieces, lambda p: census(p.shard, cleaning(p))) for c in loaded]
    quotas = _quotas(kiln, recipe, [sum(entry.facts["rows"] for entry in own) for own in counted])
    files = [[entry.file(CENSUS) for entry in own] for own in counted]
    fates, most = kiln.build(allot(files, quotas).about("sft")), recipe.pretrain_max_characters
    divided = []
    for number, corpus in enumerate(loaded):
        entries = kiln.build_all(
            divide_conversations(
                piece.shard, cleaning(piece), fates.file(fates_name(number, at)), most
            ).about(piece.label, piece.shard.size)
            for at, piece in enumerate(corpus.pieces)
        )
        _account(kiln, corpus.pieces, counted[number])
        _account(kiln, corpus.pieces, entries)
        divided.append(entries)
    return divided


def _quotas(kiln: Kiln, recipe: CurriculumSettings, rows: list[int]) -> list[int]:
    rows_by_name = {each.name: own for each, own in zip(recipe.conversations, rows, strict=True)}
    quotas = []
    for number, (each, own) in enumerate(zip(recipe.conversations, rows, strict=True)):
        if (wanted := each.wanted(own, rows_by_name)) > own:
            kiln.account.warnings.append(
                f"conversations.{number} is to give SFT {wanted:,} rows, and has only {own:,}. "
                "It gave them all."
            )
        quotas.append(min(wanted, own))
    return quotas


def _account(kiln: Kiln, pieces: list[Piece], entries: list[Entry]) -> None:
    for piece, entry in zip(pieces, entries, strict=True):
        kiln.account.add(entry, piece.file, piece.shard, passes_on=True)


def _check_bad_rows(
    account: Account, recipe: CurriculumSettings, divided: list[list[Entry]]
) -> None:
    """Before any tokenising, counting for the moment the rows that the parts have yet to read."""
    so_far = copy.copy(account)
    so_far.read += sum(sum(entry.facts["rows"].values()) for own in divided for entry in own)
    so_far.check(recipe.max_bad_fraction)


def _pieces_for(part: str, corpus: Corpus, entries: list[Entry]) -> list[Piece]:
    pieces = []
    for piece, entry in zip(corpus.pieces, entries, strict=True):
        if shard := share_of(entry, part, piece.shard):
            as_text = piece.source.model_copy(update={"field": "text"})
            pieces.append(
                replace(piece, shard=shard, source=piece.source if part == SFT else as_text)
            )
    return pieces
