"""Saying how each source was read: in the summary, and in the manifest for the next flow."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.summary import SourceReading
from tokenkiln.chat.read.column_names import NO_COLUMN, Meanings
from tokenkiln.chat.read.column_usage import READING, sum_tallies
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.account import Account
from tokenkiln.records.paths import outer
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.place import Place
from tokenkiln.sources.row_reader import DocumentReader, RowReader
from tokenkiln.steps.rules import rules_of
from tokenkiln.store.stages import Facts

DOCUMENTS, CONVERSATIONS, COLUMNS = "documents", "conversations", "plain columns"


def reader_if_any(piece: Piece) -> RowReader | None:
    with suppress(RecipeError):
        return piece.reader
    return None


def note_readers(account: Account, corpus: Corpus) -> None:
    for index, pieces in groupby(corpus.pieces, lambda piece: piece.source_index):
        readers = list(map(reader_if_any, pieces))
        texts = sorted({reader.field for reader in readers if isinstance(reader, DocumentReader)})
        account.sources[index].reading = SourceReading(
            layout=", ".join(sorted(set(map(_kind, readers)))),
            columns={"text": ", ".join(texts)} if texts else {},
        )


def _kind(reader: RowReader | None) -> str:
    if isinstance(reader, DocumentReader):
        return DOCUMENTS
    return CONVERSATIONS if reader else COLUMNS


def note_tallies(
    account: Account, recipe: Recipe, pieces: Sequence[Piece], facts: Sequence[Facts]
) -> None:
    """Which columns made each source's conversations, from the facts of a job over each piece."""
    for index, group in groupby(zip(pieces, facts, strict=True), lambda pair: pair[0].source_index):
        own_pieces, own_facts = zip(*group, strict=True)
        piece, counts = own_pieces[0], account.sources[index]
        tallies = (each[READING] for each in own_facts)
        kept = piece.kept_columns
        rules = (rule for layer in piece.layers for rule in rules_of(layer.entry))
        judged = [rule.column for rule in rules if rule.column]
        judged += [
            name for step in (*piece.source.steps, *recipe.steps) for name in step.chooses_by
        ]
        judged += filter(None, [piece.split_by, getattr(getattr(recipe, "mix", None), "by", None)])
        heeded = None if kept is None else [*kept, *judged, *account.counts.dropped]
        counts.reading, warnings = sum_tallies(tallies, counts.name, piece.source.fields, heeded)
        account.warnings += warnings


def warn_of_unread_conversations(account: Account, corpus: Corpus) -> None:
    """The rows that are written may be trained on by either."""
    for piece in corpus.pieces:
        reader = reader_if_any(piece)
        is_unread = isinstance(reader, DocumentReader) and reader.beside
        warning = (
            f"{account.sources[piece.source_index].name}: steps measure and change its text, "
            "and not the conversation beside it. For that, set the source's `layout`."
        )
        if is_unread and "text" in piece.view.surveyed and warning not in account.warnings:
            account.warnings.append(warning)


def stated_reading(corpus: Corpus, columns: Sequence[str] | None) -> Facts:
    """For the manifest: what the rows are, and the keys that a source of this output gets."""
    readers = [reader_if_any(piece) for piece in corpus.pieces if piece.view.count]
    stated: Facts = {"rows": ", ".join(sorted(set(map(_kind, readers))))}
    keys = [_keys(reader) for reader in readers]
    if keys.count(keys[0]) < len(keys):
        return stated | {"is_mixed": True} if any("fields" in each for each in keys) else stated
    named = [keys[0].get("field"), *keys[0].get("fields", {}).values()]
    needed = {outer(name) for name in named if name not in (None, NO_COLUMN)}
    return stated | keys[0] if columns is None or needed <= set(map(outer, columns)) else stated


def _keys(reader: RowReader | None) -> Facts:
    if not isinstance(reader, ChatReader):
        return {"field": reader.field} if reader else {}
    fields = reader.fields and reader.fields.model_dump(exclude_none=True)
    keys = {"layout": reader.layout, "field": reader.field, "fields": fields}
    return {key: value for key, value in keys.items() if value}


def with_stated_reading(source: Place, chat: ChatReader, stated: Facts) -> ChatReader:
    """An output is read as the run that wrote it read it, unless the source says otherwise."""
    if source.field or source.layout or source.fields:
        return chat
    if stated.get("is_mixed"):
        raise RecipeError(
            f"{source.label} was made of sources with different `fields`, so its columns have "
            "no one meaning. Curate each by itself, or set this source's `fields` or `layout`."
        )
    if stated.get("rows") == DOCUMENTS and (chat.kind != "any" or stated.get("field") == "text"):
        return chat
    fields = Meanings(**stated["fields"]) if "fields" in stated else None
    return replace(chat, layout=stated.get("layout"), field=stated.get("field"), fields=fields)
