"""Running a flow's own stages over every shard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tokenkiln.recipes import Recipe
from tokenkiln.records.tables import Table
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.kiln import Kiln

ShardJob = Callable[[Piece], Job]


def build_each(kiln: Kiln, pieces: list[Piece], job_for: ShardJob) -> list[Entry]:
    return kiln.build_all(job_for(piece).about(piece.label, piece.shard.size) for piece in pieces)


@dataclass
class Encoded:
    """A table of records for each piece of a corpus."""

    kiln: Kiln
    pieces: list[Piece]
    tables: list[Table]
    extract: ShardJob

    @cached_property
    def data(self) -> list[Table]:
        """The same rows as lines of JSON, built only if something asks for them."""
        return list(map(Table, build_each(self.kiln, self.pieces, self.extract)))


def encode_records(
    kiln: Kiln, recipe: Recipe, corpus: Corpus, *, tokenize: ShardJob, extract: ShardJob
) -> Encoded:
    """`tokenize` writes a table and a ledger; `extract` a table with the one column `data`."""
    entries = build_each(kiln, corpus.pieces, tokenize)
    for piece, entry in zip(corpus.pieces, entries, strict=True):
        kiln.account.add(entry, piece.file, piece.shard)
    kiln.account.check(recipe.max_bad_fraction)
    return Encoded(kiln, corpus.pieces, list(map(Table, entries)), extract)
