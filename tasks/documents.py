"""Encoding a corpus of documents for pretraining."""

from tokenkiln.recipes import Recipe
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.tasks.encoding import Encoded, encode_records
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.text.documents import Cleaning, Framing, extract, tokenize
from tokenkiln.tokenizers.encoder import Tokenizer


def encode_documents(
    kiln: Kiln,
    recipe: Recipe,
    corpus: Corpus,
    tokenizer: Tokenizer,
    framing: Framing,
    *,
    strip: bool,
) -> Encoded:
    def cleaning(piece: Piece) -> Cleaning:
        return Cleaning(piece.text_field, strip, recipe.replace, piece.group_field)

    kiln.account.warnings += _guessed_columns(corpus)
    return encode_records(
        kiln,
        recipe,
        corpus,
        tokenize=lambda piece: tokenize(piece.shard, cleaning(piece), tokenizer.encoder, framing),
        extract=lambda piece: extract(piece.shard, cleaning(piece), piece.kept_fields),
    )


def _guessed_columns(corpus: Corpus) -> list[str]:
    """The only column of strings may hold ids, or be named by a first row that is no header."""
    guessed = {
        piece.text_field: piece.file
        for piece in corpus.pieces
        if piece.source.field is None and piece.text_field.strip().lower() not in TEXT_FIELDS
    }
    return [
        f"Read the column '{column}' of {file} as the text, since no other holds strings. "
        "Set the source's `field` to confirm or change that."
        for column, file in list(guessed.items())[:5]
    ]
