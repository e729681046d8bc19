"""Where rows began: their source, file and line, in the form that an output publishes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tokenkiln.output.index import read_rows
from tokenkiln.output.paths import Removals
from tokenkiln.records.ragged import Array
from tokenkiln.records.shards import FILE_STRIDE, Shard
from tokenkiln.store.files import FileRef

if TYPE_CHECKING:
    import pyarrow as pa


class Located(NamedTuple):
    """Some rows' origins. A row has a number in `places`, since few rows differ in that."""

    places: list[tuple[str, str]]
    """Each a source and a file."""
    numbers: Array
    lines: Array

    def table(self) -> "pa.Table":
        """With the columns source, file and line."""
        import pyarrow as pa

        from tokenkiln.records.columns import of_numpy, of_texts

        numbers = of_numpy(self.numbers)
        source, file = (of_texts([pair[n] for pair in self.places]).take(numbers) for n in (0, 1))
        return pa.table({"source": source, "file": file, "line": of_numpy(self.lines)})


@dataclass(frozen=True)
class LoadedFiles:
    """The files that were loaded together, by their published names."""

    source: str = ""
    names: tuple[str, ...] = ("",)
    indexes: tuple[FileRef | None, ...] = (None,)
    """For each file of an earlier output, the index that goes with it."""
    replaced: Removals | dict[str, str] = field(default_factory=dict)
    """What this run removes from the names in those indexes."""
    has_groups: bool = False
    """Whether those indexes say that rows belong together."""

    def locate(self, line_numbers: Array) -> Located:
        """The first origins of these lines. Each number holds its file's, by FILE_STRIDE."""
        numbers, lines = np.divmod(line_numbers, FILE_STRIDE)
        listed = [(self.source, name) for name in self.names]
        for mine, rows in self.in_indexes(line_numbers, ["source", "file", "line"]):
            from tokenkiln.records.columns import to_numbers

            sources, files = (rows[name].dictionary_encode() for name in ("source", "file"))
            width = len(files.dictionary)
            pairs = to_numbers(sources.indices).astype(np.int64) * width + to_numbers(files.indices)
            distinct, codes = np.unique(pairs, return_inverse=True)
            numbers[mine], lines[mine] = len(listed) + codes, to_numbers(rows["line"])
            of_source, of_file = sources.dictionary.to_pylist(), files.dictionary.to_pylist()
            if isinstance(self.replaced, Removals):
                of_source, of_file = map(self.replaced.from_names, (of_source, of_file))
            listed += [(of_source[n // width], of_file[n % width]) for n in distinct.tolist()]
        return Located(listed, numbers, lines)

    def in_indexes(
        self, line_numbers: Array, columns: list[str]
    ) -> Iterator[tuple[Array, "pa.RecordBatch"]]:
        """For each earlier index: which of these lines it describes, and its rows for them."""
        numbers, lines = np.divmod(line_numbers, FILE_STRIDE)
        for number in np.unique(numbers).tolist() if any(self.indexes) else ():
            if index := self.indexes[number]:
                mine = np.flatnonzero(numbers == number)
                yield mine, read_rows(index.path, lines[mine] - 1, columns)


@dataclass(frozen=True)
class Origins:
    """Of one shard's rows. As a job's argument, it puts their names and lines in the key."""

    files: LoadedFiles
    shard: Shard

    def cache_identity(self) -> object:
        return [self.files, self.shard.numbering]

    def of(self, indexes: Array) -> Located:
        """A row that a step made has its parent's. Through a chain of outputs, the first."""
        return self.files.locate(self.shard.line_numbers_of(indexes))
