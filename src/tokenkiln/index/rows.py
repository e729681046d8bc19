"""What the index's stages are given of a piece."""

from dataclasses import dataclass
from typing import Self

from tokenkiln.records.views import GROUP, Overlay, View
from tokenkiln.sources.corpus import Piece
from tokenkiln.sources.origins import Origins
from tokenkiln.sources.row_reader import RowReader
from tokenkiln.store.files import FileRef


@dataclass(frozen=True)
class IndexedRows:
    origins: Origins
    view: View
    """With only the layers of the kept columns and of the group."""
    measures: tuple[tuple[Overlay, ...], ...]
    """The view's, and then those of each view from which steps made its rows."""
    kept: tuple[str, ...] | None
    """None is all of the columns."""
    reader: RowReader | None
    """If there is one, the columns that it reads are not among the kept."""
    split_by: str | None
    has_tokens: bool
    groups: FileRef | None = None
    """Those by which a flow with no tokens divided its rows among the splits."""

    @classmethod
    def of(
        cls, piece: Piece, kept: tuple[str, ...] | None, reader: RowReader | None, has_tokens: bool
    ) -> Self:
        view = piece.view
        columns = (
            None if kept is None or reader else [*kept, GROUP, *filter(None, [piece.split_by])]
        )
        measures = (view.measures, *view.earlier_measures)
        return cls(
            piece.origins, view.only(columns), measures, kept, reader, piece.split_by, has_tokens
        )

    @property
    def has_further_columns(self) -> bool:
        return self.kept != () or any(self.measures)

    @property
    def has_groups(self) -> bool:
        """Whether something other than a row's own content decides its split."""
        return bool(self.split_by) or any(layer.column == GROUP for layer in self.view.overlays)
