"""What reads a file format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from tokenkiln.base.registry import Registry
from tokenkiln.records.account import Account
from tokenkiln.records.rows import RawRows, Reading
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import Holds
from tokenkiln.remote.urls import file_name
from tokenkiln.store.files import InputFile
from tokenkiln.store.keys import Versioned
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    import pyarrow as pa

READING_OPTIONS = (
    *("encoding", "delimiter", "quoted", "column_names", "records", "text_unit", "extractor"),
    *("variant", "keep_closing_sections", "templates", "sheet"),
)
BuildAll = Callable[[Iterable[Job]], list[Entry]]


@dataclass(frozen=True)
class SourceFile:
    """One of a source's files, on this machine."""

    input: InputFile
    reading: Reading
    source: Any
    """Its `Place`, for the readers that have settings of their own."""
    source_index: int

    def named(self, job: Job) -> Job:
        return job.about(file_name(self.input.name), self.input.content.size)


@dataclass(frozen=True)
class LoadedFile:
    """What a reader that has its own `load` made of a file."""

    shards: list[Shard]
    columns: dict[str, Holds]
    """The columns in the file's first rows, and whether each holds text."""
    rows: int = 0
    """Under a limit, how many rows were read, dropped ones included."""
    split_by: str | None = None
    kept_columns: tuple[str, ...] = ()
    """The last two are defaults for the recipe's `split_by` and `keep_columns`."""


@dataclass(frozen=True)
class Reader(Versioned):
    """A file format. Most subclasses set `name` and `suffixes`, and write `rows`."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    """In lower case, with the dot, and without that of any compression."""
    options: ClassVar[tuple[str, ...] | None] = None
    """Which of `READING_OPTIONS` it heeds. None is any."""
    is_typed: ClassVar[bool] = True
    """False if numbers and dates come as strings, as in CSV."""
    container: ClassVar[Literal["jsonl", "arrow"]] = "jsonl"
    """With arrow, `batches` stands in for `rows`, and columns keep their types."""
    is_document: ClassVar[bool] = False
    """Whether a file is one record. Its `Reading` then has the file's `name`."""
    bytes_together: ClassVar[int] = 0
    """For files that need one another: how much on disk `load` gets at once under a limit. The
    first file's limit is then for all of them."""

    @classmethod
    def of(cls, source: Any) -> Self:
        """The reader for a `Place`. Its fields, if it has any, are in its cache keys."""
        return cls()

    def rows(self, path: Path, reading: Reading) -> RawRows:
        """The line on which each row starts, and the row. Raise DataError for a broken file."""
        raise NotImplementedError

    def batches(self, path: Path, reading: Reading, scratch: Path) -> "Iterator[pa.RecordBatch]":
        """The rows, a few megabytes at a time. `scratch` is a name for a temporary file."""
        raise NotImplementedError

    def is_json_lines(self, path: Path, reading: Reading) -> bool:
        """Whether the file's own lines are its rows, in UTF-8, so that it needs no converting."""
        return False

    def load(
        self, files: Sequence[SourceFile], build_all: BuildAll, account: Account
    ) -> list[LoadedFile]:
        """For a format whose files take several jobs. It runs in the flow's process."""
        raise NotImplementedError

    @property
    def loads_itself(self) -> bool:
        return type(self).load is not Reader.load


READERS = Registry(Reader, "tokenkiln.sources.readers", "tokenkiln.readers", "file format")
