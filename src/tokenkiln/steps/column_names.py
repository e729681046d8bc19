"""A column's name may hold what a step removes from the rows, such as a person's address."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from tokenkiln.records.rows import Row
from tokenkiln.records.views import View
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.steps.step import Operation

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch


class Remover(Protocol):
    def in_texts(self, texts: "pa.Array") -> "pa.Array": ...


@dataclass(frozen=True)
class RenameColumns(Operation):
    """The columns that are read as the text or the conversation keep their names."""

    name = "rename"
    reads_text = False
    makes_rows = True
    cost = "small"

    remover: Remover

    def reads(self, view: View) -> None:
        return None

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.records.columns import of_texts
        from tokenkiln.records.rows_in_memory import Outline

        measures = {overlay.column for overlay in batch.view.overlays if overlay.is_measure}
        old = [name for name in Outline(batch.view, batch.indexes).names() if name not in measures]
        new = self.remover.in_texts(of_texts(old)).to_pylist() if old else []
        renamed = {a: b for a, b in zip(old, new, strict=True) if a != b and a not in TEXT_FIELDS}
        if not renamed:
            return
        read: Callable[[Row], list[str]] = (
            batch.reader.text_columns if batch.has_reader else lambda _: []
        )
        rows = batch.dicts()
        made = [[_with_names(row, renamed, read(row))] for row in rows]
        if any(list(row) != list(after) for row, [after] in zip(rows, made, strict=True)):
            batch.expand(made, self.name)


def _with_names(row: Row, renamed: dict[str, str], kept: list[str]) -> Row:
    after: Row = {}
    for old, value in row.items():
        name = old if old in kept else renamed.get(old, old)
        while name != old and (name in after or name in row):  # two have become one
            name += "_"
        after[name] = value
    return after
