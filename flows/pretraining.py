"""Text to shuffled, split training tokens."""

from pydantic import Field

from tokenkiln.base.summary import Summary
from tokenkiln.formats.export import Export, TextFormat
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.sources.corpus import Corpus
from tokenkiln.tasks.encode import DocumentEncoding, encode_records
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import Kiln, open_kiln
from tokenkiln.tasks.publish.assemble import Product, publish
from tokenkiln.tasks.publish.unchanged import summary_if_unchanged
from tokenkiln.tasks.shuffle import shuffle_records
from tokenkiln.tasks.sources.load import load_sources
from tokenkiln.tasks.steps import prepare_cleaning
from tokenkiln.tasks.tokenizer import load_tokenizer
from tokenkiln.tasks.write_tokens import write_formats
from tokenkiln.text.documents import Framing
from tokenkiln.tokenizers.encoder import Tokenizer

STAGES = (
    *("tokenizer", "load", "tokenize", "extract"),
    *("count", "sort", "shuffle", "chunk", "to_npy", "survey", "publish"),
)


class PretrainRecipe(TokenRecipe):
    """Text to shuffled, split training tokens."""

    formats: list[TextFormat] = Field(
        ["npy"],
        min_length=1,
        title="Formats",
        description="What to write: npy, jsonl, hf, parquet, megatron, nanotron, llmc, cortex.",
    )
    block_tokens: int = Field(
        1024, gt=0, lt=2**31, title="Block size", description="Tokens in each row of the hf format."
    )
    bos: bool = Field(
        False, title="Start token", description="Begin each record with BOS, or else CLS."
    )
    eos: bool = Field(True, title="End token", description="End each record with the end token.")


@kiln_flow("pretrain")
def pretrain(recipe: PretrainRecipe, run: RunOptions | None = None) -> Summary:
    """Tokenise text, split it, shuffle it and write it for a trainer."""
    with open_kiln(recipe, run, STAGES) as kiln:
        tokenizer = load_tokenizer(kiln, recipe)
        clean = prepare_cleaning(kiln, recipe, _encoding(recipe, tokenizer))
        loaded = load_sources(kiln, recipe)
        if summary := summary_if_unchanged(kiln, clean, loaded):
            return summary
        corpus = clean(loaded)
        return publish(kiln, recipe, corpus, pretraining_product(kiln, recipe, corpus, tokenizer))


def pretraining_product(
    kiln: Kiln, recipe: PretrainRecipe, corpus: Corpus, tokenizer: Tokenizer
) -> Product:
    encoding = _encoding(recipe, tokenizer)
    shards = encode_records(kiln, recipe, corpus, encoding.tokens, encoding.lines)
    shuffle = shuffle_records(kiln, recipe, corpus, shards)
    export = Export(
        "pretrain",
        shuffle.splits,
        tokenizer,
        recipe.files_per_split,
        recipe.block_tokens,
        delimiter_follows=recipe.eos and not recipe.bos,
        keep_columns=recipe.keep_columns,
    )
    return write_formats(kiln, corpus, shuffle, export, recipe.formats)


def _encoding(recipe: PretrainRecipe, tokenizer: Tokenizer) -> DocumentEncoding:
    framing = Framing(
        tokenizer.required_id("bos", "set `bos: false`") if recipe.bos else None,
        tokenizer.required_id("eos", "set `eos: false`") if recipe.eos else None,
    )
    return DocumentEncoding(tokenizer.encoder, framing)
