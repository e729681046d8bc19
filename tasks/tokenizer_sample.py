"""From a corpus to the sample that a tokenizer is trained and measured on."""

from collections.abc import Sequence

from tokenkiln.base.errors import DataError
from tokenkiln.recipes.common import Recipe
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.encode import documents_of
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.steps import build_layers
from tokenkiln.text.documents import Documents
from tokenkiln.text.sample import SPLITS, Stratum, draw, halvings, sample, tally

_MOST_HELD_OUT_BYTES = 4 * 2**20


def draw_sample(
    kiln: Kiln, recipe: Recipe, corpus: Corpus, *, most_bytes: int, seed: int, test_fraction: float
) -> Entry:
    """An entry with the files `train` and `test`. Sources with weights get those shares of each."""

    def documents(piece: Piece) -> Documents:
        return documents_of(piece, is_judged=True)

    inputs = list(map(documents, corpus.pieces))
    layers = build_layers(kiln, corpus, lambda piece: tally(documents(piece), test_fraction))
    tallies = [layer.entry for layer in layers]
    kiln.account.check(recipe.max_bad_fraction)

    whole = {"train": most_bytes, "test": min(most_bytes, _MOST_HELD_OUT_BYTES)}
    strata: dict[str, list[Stratum]] = {split: [] for split in SPLITS}
    for share, members in _shares(recipe, corpus.pieces):
        wanted = {split: int(share * whole[split]) for split in SPLITS}
        halved = {
            split: halvings(wanted[split], sum(tallies[n].facts["bytes"][split] for n in members))
            for split in SPLITS
        }
        pieces = {number: corpus.pieces[number] for number in members}
        drawn = kiln.build_all(
            draw(inputs[number], test_fraction, seed, halved).about(piece.label, piece.size)
            for number, piece in pieces.items()
        )
        for split in SPLITS:
            strata[split].append(Stratum([entry.file(split) for entry in drawn], wanted[split]))
    drawn_sample = kiln.build(sample(strata).about(f"{most_bytes:,} bytes"))
    if not drawn_sample.facts["splits"]["train"]["bytes"]:
        raise DataError(
            "No text is left to train on. Give more, lower `test_fraction` or raise `sample_bytes`."
        )
    return drawn_sample


def _shares(recipe: Recipe, pieces: Sequence[Piece]) -> list[tuple[float, list[int]]]:
    """Each share of the sample, and the positions of the pieces that fill it."""
    weights = [source.weight for source in recipe.sources if source.weight]
    if not weights:
        return [(1.0, list(range(len(pieces))))]
    return [
        (
            weight / sum(weights),
            [n for n, piece in enumerate(pieces) if piece.source_index == index],
        )
        for index, weight in enumerate(weights)
    ]
