"""Learning the types of a view's columns, for the formats that need a schema."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenkiln.records.views import View
from tokenkiln.steps.step import Operation

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


@dataclass(frozen=True)
class ColumnTypes(Operation):
    name = "types"
    version = 4
    reads_text = False
    columns: tuple[str, ...] | None

    def reads(self, view: View) -> Collection[str] | None:
        return self.columns

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.formats.row_tables import types_of
        from tokenkiln.records.rows_in_memory import Outline

        batch.facts |= types_of(Outline(batch.view, batch.indexes), self.columns)
