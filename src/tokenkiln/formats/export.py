"""What a format is given, and what it must offer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import AfterValidator

from tokenkiln.base.errors import suggestion
from tokenkiln.base.registry import Registry
from tokenkiln.formats.row_export import RowExport
from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.records.ragged import Array
from tokenkiln.records.spans import Span
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tokenizers.encoder import Tokenizer

if TYPE_CHECKING:
    from tokenkiln.chat.encode.trainer_drops import Refusal

BuildAll = Callable[[Iterable[Job]], list[Entry]]
Kind = Literal["text", "chat", "rows"]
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
    keep_columns: list[str] | Literal["all"] | None = None
    """The recipe's. The column `data` holds them already."""
    drawn_from: Sequence[EncodedShard] = ()
    """With phases, every record that one could take. What all files share is decided by these,
    so that it doesn't change with a later phase."""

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


class Format:
    """A way to write an output. An entry's files are named as in the output folder.

    Its facts may hold `details` and `warnings` for the run's summary.
    """

    name: ClassVar[str]
    takes: ClassVar[tuple[Kind, ...]]
    """Encoded documents (text), encoded conversations (chat), or plain rows."""
    needs_data: ClassVar[bool] = False
    """Whether `write` reads the column `data`: each record as a line of JSON."""
    refusal: ClassVar["Refusal | None"] = None
    """The conversations that its trainer would take wrongly, which are then dropped."""

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        raise NotImplementedError

    def write_rows(self, rows: RowExport, build_all: BuildAll) -> list[Entry]:
        raise NotImplementedError


FORMATS = Registry(Format, "tokenkiln.formats", "tokenkiln.formats", "format")


def _taking(*kinds: Kind) -> AfterValidator:
    def check(name: str) -> str:
        if not set(kinds).intersection(FORMATS[name].takes):
            fitting = [
                other for other, each in FORMATS.items() if set(kinds).intersection(each.takes)
            ]
            raise ValueError(f"this flow can't write '{name}'. {suggestion(name, fitting)}")
        return name

    return AfterValidator(check)


TextFormat = Annotated[str, _taking("text")]
ChatFormatName = Annotated[str, _taking("chat")]
TokenFormat = Annotated[str, _taking("text", "chat")]
RowFormat = Annotated[str, _taking("rows")]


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
