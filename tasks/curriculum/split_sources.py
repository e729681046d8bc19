"""Dividing a curriculum's sources among its parts."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.curriculum.divide import (
    MIDTRAIN,
    PRETRAIN,
    PROMPTS,
    SFT,
    Divide,
    census,
    share_of,
)
from tokenkiln.curriculum.sft_shares import allot, fates_name
from tokenkiln.recipes.curriculum_flow import CurriculumSettings
from tokenkiln.recipes.sources import Source
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.row_reader import chat_reader_of
from tokenkiln.steps.step import Surveyed
from tokenkiln.store.stages import Job
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.reading_summary import note_tallies
from tokenkiln.tasks.sources.load import load_sources
from tokenkiln.tasks.steps import StepRun, build_layers, prepare_cleaning


@dataclass
class Share:
    """What one part is built from."""

    sources: list[Source] = field(default_factory=list)
    corpus: Corpus = field(default_factory=Corpus)

    numbers: list[int] = field(default_factory=list)
    """Of its sources, among the whole curriculum's."""

    def add(self, source: Source, provenance: dict[str, Any], pieces: list[Piece]) -> None:
        self.numbers.append(pieces[0].source_index)
        self.corpus.pieces += [replace(piece, source_index=len(self.sources)) for piece in pieces]
        self.corpus.provenance.append(provenance)
        self.sources.append(source)


def divide_sources(kiln: Kiln, recipe: CurriculumSettings) -> tuple[Corpus, dict[str, Share]]:
    """All that was read, and the share of each part that has any rows."""
    sources, whole = recipe.all_sources, Corpus()
    first_chat, first_prompts = len(recipe.sources), len(sources) - len(recipe.prompts)
    # Prompts carry every column, so the steps that remove text must reach them all.
    carries_all = recipe.prompts and recipe.keep_columns is None
    widest = recipe.model_copy(update={"keep_columns": "all"}) if carries_all else recipe
    clean = prepare_cleaning(kiln, widest)
    for number, source in enumerate(sources):  # one at a time, so that a `limit` samples each
        loaded = load_sources(kiln, recipe if number < first_prompts else widest, {number: source})
        whole.pieces += loaded.pieces
        whole.provenance += loaded.provenance
    _divide(StepRun(kiln, recipe), recipe, clean(whole))
    kiln.account.check(recipe.max_bad_fraction)
    shares: dict[str, Share] = defaultdict(Share)
    for number, source in enumerate(sources):
        divided = [piece for piece in whole.pieces if piece.source_index == number]
        for part in (PRETRAIN, MIDTRAIN, SFT) if number < first_prompts else (PROMPTS,):
            if pieces := _pieces_for(part, divided, was_chat=number >= first_chat):
                shares[part].add(source, whole.provenance[number], pieces)
    kiln.account.warnings += [
        f"No row falls to {part}, so there is no {part}/ folder."
        for part in (PRETRAIN, MIDTRAIN, SFT)
        if part not in shares
    ]
    return whole, dict(shares)


def _divide(run: StepRun, recipe: CurriculumSettings, corpus: Corpus) -> None:
    first_chat, most = len(recipe.sources), recipe.pretrain_max_characters
    shares = dict(enumerate(recipe.conversations, first_chat))
    pieces = run.layer(corpus.pieces, [])
    texts = [piece for piece in pieces if piece.source_index < first_chat]
    chats = [piece for piece in pieces if piece.source_index in shares]
    prompts = pieces[len(texts) + len(chats) :]
    chats = _counted(run, chats, [shares[piece.source_index].is_shared for piece in chats])
    note_tallies(run.account, recipe, chats, [piece.layers[-1].entry.facts for piece in chats])
    counted = [[p.layers[-1] for p in chats if p.source_index == number] for number in shares]
    rows = [sum(layer.after.count or 0 for layer in layers) for layers in counted]
    fates = run.build(
        allot(list(map(Surveyed.all_of, counted)), _quotas(run.kiln, recipe, rows)).about(SFT)
    )
    divides = [Divide(most)] * len(texts) + [
        Divide.after(layer, fates.file(fates_name(number, at)), most)
        for number, layers in enumerate(counted)
        for at, layer in enumerate(layers)
    ]
    corpus.pieces = run.layer(texts + chats, [("", divides)]) + prompts


def _counted(run: StepRun, pieces: list[Piece], are_shared: list[bool]) -> list[Piece]:
    """The flattened text is tokenised, so it depends on no more verdicts than an encoder would."""
    corpus, shared = Corpus(list(pieces)), dict(zip(map(id, pieces), are_shared, strict=True))

    def job(piece: Piece) -> Job:
        view = piece.view.for_encoding(piece.view.content_columns, None)
        reader = replace(
            chat_reader_of(piece.view, piece.chat), system=None
        )  # which is no such text
        return census(view, reader, shared[id(piece)])

    build_layers(run.kiln, corpus, job)
    return corpus.pieces


def _quotas(kiln: Kiln, recipe: CurriculumSettings, rows: list[int]) -> list[int]:
    rows_by_name = {each.name: row for each, row in zip(recipe.conversations, rows, strict=True)}
    quotas = []
    for number, (each, row) in enumerate(zip(recipe.conversations, rows, strict=True)):
        if (wanted := each.wanted(row, rows_by_name)) > row:
            kiln.account.warnings.append(
                f"conversations.{number} is to give SFT {wanted:,} rows, and has only {row:,}. "
                "It gave them all."
            )
        quotas.append(min(wanted, row))
    return quotas


def _pieces_for(part: str, divided: list[Piece], *, was_chat: bool) -> list[Piece]:
    pieces = []
    for piece in divided:
        if view := piece.view if part == PROMPTS else share_of(piece.layers[-1], part):
            is_flattened = was_chat and part in (PRETRAIN, MIDTRAIN)
            chat = ChatReader(field="text") if is_flattened else piece.chat
            pieces.append(replace(piece, view=view, chat=chat, layers=()))
    return pieces
