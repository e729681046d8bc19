"""Encoding a corpus of documents for pretraining."""

from tokenkiln.recipes import Recipe
from tokenkiln.sources.corpus import Corpus, Piece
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

    return encode_records(
        kiln,
        recipe,
        corpus,
        tokenize=lambda piece: tokenize(piece.shard, cleaning(piece), tokenizer.encoder, framing),
        extract=lambda piece: extract(piece.shard, cleaning(piece), piece.kept_fields),
    )
