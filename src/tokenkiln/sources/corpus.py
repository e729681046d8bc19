"""The loaded sources of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tokenkiln.remote.urls import file_name
from tokenkiln.sources.fields import text_field
from tokenkiln.sources.loading import InputFile
from tokenkiln.sources.rows import Reading
from tokenkiln.sources.shards import Shard
from tokenkiln.sources.specs import SourceSettings
from tokenkiln.store.stages import Job


@dataclass(frozen=True, slots=True)
class Piece:
    """A shard, and what is known of the file that it came from."""

    shard: Shard
    label: str
    file: str
    source: SourceSettings
    source_index: int
    columns: dict[str, bool]
    """The columns in the file's first rows, and whether each holds text."""
    group_field: str | None = None
    """The column whose value decides the split. Without one, the content does."""
    kept_fields: tuple[str, ...] = ()
    """Columns that stay beside the text in the formats that hold text."""

    @property
    def text_field(self) -> str:
        return text_field(self.columns, self.source.field, self.file)


@dataclass(frozen=True)
class SourceFile:
    """One of a source's files, on this machine."""

    input: InputFile
    reading: Reading
    source: SourceSettings
    source_index: int

    def job(self, stage: Callable[[InputFile, Reading], Job]) -> Job:
        name, size = file_name(self.input.name), self.input.content.size
        return stage(self.input, self.reading).about(name, size)

    def piece(self, shard: Shard, number: int, columns: dict[str, bool]) -> Piece:
        label = f"{file_name(self.input.name)} #{number}"
        return Piece(shard, label, self.input.name, self.source, self.source_index, columns)


@dataclass
class Corpus:
    pieces: list[Piece] = field(default_factory=list)
    """In the order of the recipe's sources, their files and the files' rows."""
    provenance: list[dict[str, Any]] = field(default_factory=list)
    """For the manifest: each source's files, digests and revision."""
