"""Encoding a corpus: each piece's rows to a table of token ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tokenkiln.formats.export import FORMATS
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.records.tables import Table
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.row_reader import text_column
from tokenkiln.steps.step import Encoded
from tokenkiln.store.stages import Job
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.steps import build_each, build_layers
from tokenkiln.text.documents import Documents, Framing, extract, tokenize
from tokenkiln.tokenizers.encoder import Encoder


def encode_records(
    kiln: Kiln,
    recipe: TokenRecipe,
    corpus: Corpus,
    tokens: Callable[[Piece], Job],
    lines: Callable[[Piece], Job],
) -> list[EncodedShard]:
    """A table for each piece, with the verdicts that say which of its records stay.

    `tokens` writes the table and a ledger. `lines` writes the column `data`, if a format needs it.
    """
    unencoded = list(corpus.pieces)
    tables = [Table(layer.entry) for layer in build_layers(kiln, corpus, tokens)]
    kiln.account.check(recipe.max_bad_fraction)
    data: list[Table | None] = [None] * len(tables)
    if any(FORMATS[name].needs_data for name in getattr(recipe, "formats", ())):
        data = list(map(Table, build_each(kiln, unencoded, lines)))
    return [
        EncodedShard(index, table, piece.source.repeat, extracted, piece.view.verdicts)
        for index, (piece, table, extracted) in enumerate(
            zip(corpus.pieces, tables, data, strict=True)
        )
    ]


@dataclass(frozen=True)
class DocumentEncoding:
    """The jobs that make pretraining records of a piece."""

    encoder: Encoder
    framing: Framing

    def tokens(self, piece: Piece) -> Job:
        return tokenize(documents_of(piece), self.encoder, self.framing)

    def lines(self, piece: Piece) -> Job:
        field, kept = text_column(piece.view, piece.chat), piece.kept_columns
        view = piece.view.for_encoding(None if kept is None else [field, *kept], None)
        return extract(view, field, kept)

    def for_steps(self, kiln: Kiln, pieces: Sequence[Piece], *, to_measure: bool) -> list[Encoded]:
        return [Encoded([table], [table]) for table in build_each(kiln, pieces, self.tokens)]


def documents_of(piece: Piece, *, is_judged: bool = False) -> Documents:
    """Unless `is_judged`, with the rows that later verdicts drop, which stay out of the key."""
    view = piece.view.for_encoding([field := text_column(piece.view, piece.chat)], piece.split_by)
    return Documents(
        replace(view, verdicts=piece.view.verdicts) if is_judged else view, field, piece.split_by
    )
