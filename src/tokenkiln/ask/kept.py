"""An output's records, by their numbers. Only the blocks that hold them are read."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from threading import Lock

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json as pj
import pyarrow.parquet as pq

from tokenkiln.ask.row_columns import Found
from tokenkiln.ask.row_text import text_of
from tokenkiln.ask.tokens import Decoder, FlatTokens, sequences_of, without_ids
from tokenkiln.base.errors import DataError
from tokenkiln.chat.read.column_names import Meanings
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.output.dataset import Dataset, Split
from tokenkiln.output.stored_rows import row_files
from tokenkiln.records.columns import of_numpy, of_texts, take, to_values
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, Row, parse_row, without_nulls
from tokenkiln.sources.row_reader import DocumentReader, RowReader
from tokenkiln.store.files import read_range

_BLOCK_BYTES = 2**19
_OF_DOCUMENTS = ("pretrain", "midtrain")


@dataclass(frozen=True)
class _Lines:
    path: Path
    start: int
    size: int

    def rows(self, positions: Array) -> list[Row]:
        lines = read_range(self.path, self.start, self.size).split(b"\n")
        return [parse_row(lines[at], exact=True) for at in positions.tolist()]

    def strings(self, column: str) -> pa.ChunkedArray | None:
        """Arrow's parser is the quicker, and lets other threads run."""
        data = pa.BufferReader(read_range(self.path, self.start, self.size))
        only = pj.ParseOptions(pa.schema({column: pa.large_string()}), None, "ignore")
        with suppress(pa.ArrowInvalid):
            return pj.read_json(data, pj.ReadOptions(False, self.size + 1), only)[column]
        return None


@dataclass(frozen=True)
class _Batch:
    names: list[str]
    read: Callable[[list[str]], pa.Table]

    def rows(self, positions: Array) -> list[Row]:
        table = self.read(list(without_ids(dict.fromkeys(self.names)))).take(of_numpy(positions))
        cells = zip(*(to_values(column.combine_chunks()) for column in table.columns), strict=True)
        return [without_nulls(dict(zip(table.column_names, row, strict=True))) for row in cells]

    def strings(self, column: str) -> pa.ChunkedArray | None:
        values = self.read([column])[column] if column in self.names else None
        return values if values and values.type in (pa.string(), pa.large_string()) else None


class KeptRecords:
    """One split's. Threads may share it."""

    def __init__(self, dataset: Dataset, split: str, decoder: Decoder) -> None:
        self._dataset, self._split, self._decoder = dataset, split, decoder
        self._has_tokens = "tokenizer" in dataset.manifest
        self._kind = split.partition("/")[0] if "/" in split else dataset.manifest["kind"]
        self._files = [dataset.path / name for name in row_files(dataset.manifest, split)]
        if self._kind in _OF_DOCUMENTS:  # the rows of their hf format are blocks, and not records
            self._files = [path for path in self._files if path.suffix != ".arrow"]
        self._unread, self._lock = self._all_blocks(), Lock()
        self._starts, self._blocks = [0], list[_Lines | _Batch]()

    @property
    def has_text(self) -> bool:
        with self._reading():
            return bool(self._files or self._sequences)

    def texts(self, records: Array) -> pa.Array:
        """From a row format, or else decoded."""
        if not (self._files and len(records)):
            return of_texts([self._decoded(record) for record in records.tolist()])
        order = np.argsort(records, kind="stable")
        with self._reading():
            texts = [self._texts(*found) for found in self._in_blocks(records[order])]
        return take(pa.concat_arrays(texts), np.argsort(order))

    def rows(self, records: Sequence[int]) -> Found:
        ordered = np.unique(np.array(records, np.int64))
        with self._reading():
            rows = [row for block, at in self._in_blocks(ordered) for row in block.rows(at)]
        return {record: (row, None) for record, row in zip(ordered.tolist(), rows, strict=True)}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, IndexError, BadRow) as error:
            raise DataError(
                f"{self._dataset.path} is damaged ({error}). Run its recipe again."
            ) from None

    def _in_blocks(self, ordered: Array) -> Iterator[tuple[_Lines | _Batch, Array]]:
        with self._lock:
            while self._starts[-1] <= ordered[-1] and (found := next(self._unread, None)):
                self._blocks.append(found[1])
                self._starts.append(self._starts[-1] + found[0])
        at = 0
        while at < len(ordered):
            number = bisect_right(self._starts, ordered[at]) - 1
            end = int(np.searchsorted(ordered, self._starts[number + 1]))
            yield self._blocks[number], ordered[at:end] - self._starts[number]
            at = end

    def _all_blocks(self) -> Iterator[tuple[int, _Lines | _Batch]]:
        """Each with its number of records."""
        for path in self._files:
            if path.suffix == ".jsonl":
                with path.open("rb") as file:
                    while data := file.read(_BLOCK_BYTES) + file.readline():
                        count = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                        yield int(count), _Lines(path, file.tell() - len(data), len(data))
            elif path.suffix == ".parquet":
                layout, names = pq.read_metadata(path), pq.read_schema(path).names
                for group in range(layout.num_row_groups):
                    read = partial(_row_group, path, layout, group)
                    yield layout.row_group(group).num_rows, _Batch(names, read)
            else:
                for batch in pa.ipc.open_stream(pa.memory_map(str(path))):
                    table = pa.Table.from_batches([batch])
                    yield len(batch), _Batch(table.column_names, table.select)

    def _texts(self, block: _Lines | _Batch, positions: Array) -> pa.Array:
        reader = self._reader
        texts = block.strings(reader.field) if isinstance(reader, DocumentReader) else None
        if texts is not None and not texts.null_count:
            return take(texts.cast(pa.large_string()).combine_chunks(), positions)
        rows = block.rows(positions)
        if self._has_tokens:  # a table holds a conversation as JSON
            rows = [orjson.loads(row["record"]) if _is_packed(row) else row for row in rows]
        return of_texts([text_of(row, reader) for row in rows])

    def _decoded(self, record: int) -> str | None:
        parts = [self._decoder.record(split[record]) for split in self._sequences.values()]
        return "\n".join(parts) if parts else None

    @cached_property
    def _sequences(self) -> Mapping[str, Split | FlatTokens]:
        if found := sequences_of(self._dataset, self._split):
            return found
        flat = FlatTokens.of(self._dataset, self._split)
        return {"": flat} if flat else {}

    @cached_property
    def _reader(self) -> RowReader | None:
        manifest = self._dataset.manifest
        if self._has_tokens:
            return DocumentReader("text") if self._kind in _OF_DOCUMENTS else ChatReader()
        stated = manifest.get("reading", {})
        if stated.get("rows") == "conversations":
            fields = Meanings(**stated["fields"]) if "fields" in stated else None
            return ChatReader(layout=stated.get("layout"), field=stated.get("field"), fields=fields)
        return DocumentReader(stated["field"]) if "field" in stated else None


def _row_group(path: Path, layout: pq.FileMetaData, group: int, columns: list[str]) -> pa.Table:
    with pq.ParquetFile(path, metadata=layout) as file:
        return file.read_row_group(group, columns, use_threads=False)


def _is_packed(row: Row) -> bool:
    return isinstance(row.get("record"), str) and not {"messages", "prompt", "text"} & row.keys()
