"""What a format is given, and what it must offer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike

from tokenkiln.records.ragged import Array
from tokenkiln.records.spans import Span
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tokenizers.encoder import Tokenizer

BuildAll = Callable[[Iterable[Job]], list[Entry]]
_TOKENS_PER_FILE = 250_000_000


@dataclass(frozen=True)
class Export:
    """A data set's records in their final order."""

    kind: str
    splits: dict[str, Span]
    tokenizer: Tokenizer
    files_per_split: int | None = None
    block_tokens: int | None = None
    delimiter_follows: bool = False
    """Whether the only thing between two documents is the end token of the first."""

    def tokens(self, split: str) -> int:
        span = self.splits[split]
        return sum(map(span.total, span.token_columns))

    def file_count(self, split: str) -> int:
        return self.files_per_split or max(1, -(-self.tokens(split) // _TOKENS_PER_FILE))

    def files(self) -> Iterator[tuple[str, int, Span]]:
        """The split, number and records of each file. Every format divides records this way."""
        for split, span in self.splits.items():
            for number, records in enumerate(span.divide(self.file_count(split))):
                yield split, number, records

    def filled_files(self) -> Iterator[tuple[str, int, Span]]:
        """The same, for readers that can't open a file with no record."""
        return (file for file in self.files() if len(file[2]))


class Format(Protocol):
    NEEDS_DATA: bool
    """Whether it reads the column `data`: each record as a line of JSON."""

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        """Build entries whose files are named as in the output folder.

        An entry's facts may hold `details` and `warnings` for the run's summary.
        """


def find_format(name: str) -> Format:
    return cast(Format, import_module(f"{__package__}.{name}"))


def new_file(out: Path, name: str) -> Path:
    """The path of a file to write in a stage's folder, with its parents made."""
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    return out / name


def write_arrays(file: BinaryIO, dtype: DTypeLike, pieces: Iterable[Array]) -> None:
    for piece in pieces:
        file.write(np.ascontiguousarray(piece, dtype).data)


def record_bounds(records: Span) -> Iterator[tuple[Array, Array]]:
    """Where the records start and end among the span's tokens, a part at a time."""
    total = 0
    for table, start, stop in records.slices:
        offsets = table.offsets("tokens", start, stop)
        offsets += total - offsets[0]
        total = int(offsets[-1])
        yield offsets[:-1], offsets[1:]
