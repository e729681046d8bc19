"""What a format is given by the flows that write rows: views, in order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenkiln.records.rows import Row
from tokenkiln.records.views import View

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.records.rows_in_memory import Rows

_FIRST_FILE_ROWS, _MOST_FILE_ROWS, _FILES_OF_A_SIZE = 2**15, 2**18, 4


@dataclass(frozen=True)
class RowFile:
    """One file's rows: slices (view, first row, end) of the rows that are left."""

    slices: tuple[tuple[View, int, int], ...]
    columns: tuple[str, ...] | None
    split: str
    number: int
    """Among the split's files."""

    @property
    def label(self) -> str:
        return f"{self.split} {self.number}"

    def __len__(self) -> int:
        return sum(stop - start for _, start, stop in self.slices)

    def loaded(self) -> Iterator["Rows"]:
        from tokenkiln.records.rows_in_memory import Rows

        return (Rows(view, view.indexes()[start:stop]) for view, start, stop in self.slices)

    def dicts(self) -> Iterator[Row]:
        return (row for rows in self.loaded() for row in rows.picked(self.columns))


@dataclass(frozen=True)
class RowTable:
    """One file's rows, in the schema of the whole output."""

    file: RowFile
    schema: str

    def batches(self) -> Iterator["pa.RecordBatch"]:
        from tokenkiln.formats.row_tables import batches_of, read_schema

        return batches_of(self.file.loaded(), read_schema(self.schema))


@dataclass(frozen=True)
class RowExport:
    splits: Mapping[str, Sequence[View]]
    columns: tuple[str, ...] | None
    """None is all of them."""
    schema: Callable[[], str]
    """The Arrow schema that holds every row, serialised. Finding it takes a pass."""

    def tables(self) -> list[RowTable]:
        return [RowTable(file, self.schema()) for file in self.files()]

    def files(self) -> list[RowFile]:
        return [file for split in self.splits for file in self._files_of(split)]

    def _files_of(self, split: str) -> list[RowFile]:
        """Cut by rows, not as the sources were. The first are small, to share the work."""
        files: list[list[tuple[View, int, int]]] = []
        room = 0
        for view in self.splits[split]:
            start = 0
            while start < (view.count or 0):
                if not room:
                    room = min(_FIRST_FILE_ROWS << len(files) // _FILES_OF_A_SIZE, _MOST_FILE_ROWS)
                    files.append([])
                stop = min(view.count or 0, start + room)
                files[-1].append((view.only(self.columns), start, stop))
                start, room = stop, room - (stop - start)
        return [RowFile(tuple(slices), self.columns, split, n) for n, slices in enumerate(files)]
