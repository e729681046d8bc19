"""Parquet and Arrow, whose shards keep their column types."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from tokenkiln.records.rows import Reading
from tokenkiln.sources.reader import Reader

if TYPE_CHECKING:
    import pyarrow as pa


class ArrowFiles(Reader):
    name = "arrow"
    suffixes: ClassVar[tuple[str, ...]] = (".arrow", ".feather", ".arrows", ".ipc")
    container = "arrow"
    version = 2
    options = ()
    libraries = ("pyarrow",)

    def batches(self, path: Path, reading: Reading, scratch: Path) -> "Iterator[pa.RecordBatch]":
        from tokenkiln.sources.readers.tables.batches import read_batches

        return read_batches(path, reading, scratch)


class ParquetFiles(ArrowFiles):
    name = "parquet"
    suffixes = (".parquet", ".pq")
