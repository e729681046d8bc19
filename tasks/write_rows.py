"""Writing a corpus's rows, in their order, for the flows that have no tokenizer."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.formats.export import FORMATS
from tokenkiln.formats.row_export import RowExport
from tokenkiln.formats.row_types import ColumnTypes
from tokenkiln.recipes.row_flows import RowRecipe
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import Row
from tokenkiln.records.views import View
from tokenkiln.sources.corpus import Corpus
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.step import Operation
from tokenkiln.store.files import FileRef
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publish.assemble import Product
from tokenkiln.tasks.reading_summary import reader_if_any, stated_reading
from tokenkiln.tasks.splits import check_filled, split_rows
from tokenkiln.tasks.steps import StepRun
from tokenkiln.tasks.write_index import index_rows

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


def write_rows(kiln: Kiln, recipe: RowRecipe, corpus: Corpus, kind: str) -> Product:
    run = StepRun(kiln, recipe)
    if any(piece.view.readable is None for piece in corpus.pieces):  # no step has counted them
        corpus.pieces = run.layer(corpus.pieces, [])
    as_read = split_rows(kiln, recipe, corpus)  # renaming the text column gives no row a group
    kiln.account.check(recipe.max_bad_fraction)
    sizes = {split: sum(p.view.count or 0 for p in pieces) for split, pieces in as_read.items()}
    check_filled(kiln.account, recipe, sizes)
    written = split_rows(kiln, recipe, corpus) if _give_one_text_column(run, corpus) else as_read
    columns = recipe.carried_columns(())

    @cache
    def schema() -> str:
        return _find_schema(kiln, recipe, corpus)

    views = {split: [piece.view for piece in pieces] for split, pieces in written.items()}
    rows = RowExport(views, columns, schema)
    files: dict[str, FileRef] = {}
    for name in dict.fromkeys(recipe.formats):
        for entry in FORMATS[name]().write_rows(rows, kiln.build_all):
            files |= entry.files()
            kiln.account.note(entry)
    splits = {split: {"records": size} for split, size in sizes.items() if size}
    index, facts = index_rows(kiln, recipe, as_read, rows.files())
    facts["reading"] = stated_reading(corpus, columns)
    return Product(kind, files | index, splits, facts)


def _give_one_text_column(run: StepRun, corpus: Corpus) -> bool:
    """Where the sources' differ, and `keep_columns` doesn't ask for them apart. Says if so."""
    readers = [reader_if_any(piece) if piece.view.count else None for piece in corpus.pieces]
    fields = [reader.field if isinstance(reader, DocumentReader) else None for reader in readers]
    names, kept = set(filter(None, fields)), run.recipe.carried_columns(())
    if len(names) < 2 or (kept is not None and names.intersection(kept) - {"text"}):
        return False
    pieces = []
    for field, alike in groupby(zip(fields, corpus.pieces, strict=True), itemgetter(0)):
        group = [piece for _, piece in alike]
        if field not in (None, "text"):
            group = run.layer(group, [("", [AsText(field)] * len(group))])
            group = [replace(piece, chat=ChatReader(field="text")) for piece in group]
        pieces += group
    corpus.pieces = pieces
    return True


@dataclass(frozen=True)
class AsText(Operation):
    name = "as_text"
    makes_rows = True
    reads_text = False
    cost = "small"
    field: str

    def reads(self, view: View) -> None:
        return None

    def apply(self, batch: "Batch") -> None:
        batch.expand(([self._renamed(row, batch)] for row in batch.dicts()), self.name)

    def _renamed(self, row: Row, batch: "Batch") -> Row:
        if row.pop("text", None) is not None:
            raise RecipeError(
                f"The sources' text columns differ, so each is written as `text`. "
                f"{batch.view.file} has its text in '{self.field}', and another column `text`. "
                "Curate it by itself."
            )
        if self.field not in row:
            return row | {"text": value_at(row, self.field)}
        return {"text" if name == self.field else name: value for name, value in row.items()}


def _find_schema(kiln: Kiln, recipe: RowRecipe, corpus: Corpus) -> str:
    from tokenkiln.formats.row_tables import common_schema
    from tokenkiln.formats.table_metadata import with_clean_metadata

    columns = recipe.carried_columns(())
    survey = [ColumnTypes(columns)] * len(corpus.pieces)
    surveyed = StepRun(kiln, recipe).layer(corpus.pieces, [("", survey)])
    schema = common_schema([piece.layers[-1].entry.facts for piece in surveyed], columns)
    return with_clean_metadata(schema, recipe.cleaned_labels)
