"""What one task did with each row that it read."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import orjson

from tokenkiln.store.stages import Facts
from tokenkiln.store.workspace import Entry

BAD_ROW = "bad_row"
_REJECTED = ".rejected.jsonl"


class Ledger:
    """Counts rows and drops. Given a stage's folder, it also lists the bad rows there."""

    def __init__(self, out: Path | None = None) -> None:
        self.read = 0
        self.dropped: Counter[str] = Counter()
        self._out = out
        self._rejected: BinaryIO | None = None

    def drop(self, reason: str) -> None:
        self.dropped[reason] += 1

    def reject(self, index: int, reason: Exception | str) -> None:
        """Drop a bad row. Its index becomes a line number later, so no key depends on that."""
        self.drop(BAD_ROW)
        if self._out is not None:
            self._rejected = self._rejected or (self._out / _REJECTED).open("wb")
            readable = str(reason).encode(errors="backslashreplace").decode()
            self._rejected.write(orjson.dumps([index, readable]) + b"\n")

    def close(self) -> Facts:
        if self._rejected:
            self._rejected.close()
        return {"read": self.read, "dropped": dict(self.dropped)}


def rejections(entry: Entry) -> Iterator[tuple[int, str]]:
    """The index and reason of each bad row, as recorded."""
    if _REJECTED in entry.checksums:
        with (entry.path / _REJECTED).open("rb") as file:
            yield from map(tuple, map(orjson.loads, file))
