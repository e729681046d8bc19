"""The loaded sources of a run."""

from dataclasses import dataclass, field
from typing import Any

from tokenkiln.sources.fields import text_field
from tokenkiln.sources.shards import Shard
from tokenkiln.sources.specs import SourceSettings


@dataclass(frozen=True)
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


@dataclass
class Corpus:
    pieces: list[Piece] = field(default_factory=list)
    """In the order of the recipe's sources, their files and the files' rows."""
    provenance: list[dict[str, Any]] = field(default_factory=list)
    """For the manifest: each source's files, digests and revision."""
