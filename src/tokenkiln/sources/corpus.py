"""The loaded sources of a run."""

from dataclasses import dataclass, field, replace
from typing import Any

from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.records.layers import Layer
from tokenkiln.records.views import View
from tokenkiln.sources.origins import LoadedFiles, Origins
from tokenkiln.sources.place import Place
from tokenkiln.sources.row_reader import RowReader, reader_of


@dataclass(frozen=True, slots=True)
class Piece:
    """A shard's rows as they are now, and how they came to be so."""

    view: View
    label: str
    source: Place
    source_index: int
    chat: ChatReader
    """How its rows are read, if they are conversations."""
    split_by: str | None = None
    """The column whose value decides the split. Without one, the content does."""
    kept_columns: tuple[str, ...] | None = ()
    """What row formats carry beside the record. None is every column."""
    layers: tuple[Layer, ...] = ()
    files: LoadedFiles = field(default_factory=LoadedFiles)

    @property
    def size(self) -> int:
        """Of the shard that was loaded, for progress bars."""
        return (self.layers[0].before if self.layers else self.view).shard.size

    @property
    def reader(self) -> RowReader:
        return reader_of(self.view, self.chat)

    @property
    def origins(self) -> Origins:
        return Origins(self.files, self.view.shard)

    def under(self, layer: Layer) -> "Piece":
        return replace(self, view=layer.after, layers=(*self.layers, layer))


@dataclass
class Corpus:
    """Steps replace its pieces as they go, so that whoever holds it sees the latest."""

    pieces: list[Piece] = field(default_factory=list)
    """In the order of the recipe's sources, their files and the files' rows."""
    provenance: list[dict[str, Any]] = field(default_factory=list)
    """For the manifest: each source's files, digests and revision."""
