"""Putting translations back into the rows that they came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from tokenkiln.records.ledger import Ledger
from tokenkiln.sources.rows import Row
from tokenkiln.sources.shards import Shard
from tokenkiln.store.files import FileRef
from tokenkiln.translation.columns import change_row


@dataclass(frozen=True)
class Original:
    """A shard, its translated columns, and the file that lists which of its rows were good."""

    shard: Shard
    columns: Sequence[str]
    indexes: FileRef

    def good_rows(self) -> list[int]:
        return list(orjson.loads(self.indexes.path.read_bytes()))


@dataclass(frozen=True)
class TranslatedRows:
    """The chunks hold a line for each good row of the originals, in order."""

    originals: Sequence[Original]
    chunks: Sequence[FileRef]
    drop_flagged: bool

    def by_shard(self) -> Iterator[tuple[Original, dict[int, Row]]]:
        """The rows to write, by their index in the shard."""
        lines = self._lines()
        for original in self.originals:
            rows, good = {}, set(original.good_rows())
            for index, row in original.shard.rows(Ledger()):
                if index in good:
                    texts, flags = next(lines)
                    if not (flags and self.drop_flagged):
                        rows[index] = _with_texts(row, original.columns, iter(texts))
            yield original, rows

    def flagged(self, files: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Each flagged row's place in its source, one of `files`, and in the output if kept."""
        lines, number = self._lines(), 0
        for original, file in zip(self.originals, files, strict=True):
            for index in original.good_rows():
                if flags := next(lines)[1]:
                    yield {
                        "file": file,
                        "line": original.shard.line_of(index),
                        "row": None if self.drop_flagged else number,
                        "flags": flags,
                    }
                number += 1

    def _lines(self) -> Iterator[Any]:
        for chunk in self.chunks:
            with chunk.path.open("rb") as file:
                yield from map(orjson.loads, file)


def _with_texts(row: Row, columns: Sequence[str], texts: Iterator[str]) -> Row:
    return change_row(row, columns, lambda _: next(texts))
