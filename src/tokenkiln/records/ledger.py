"""What one task did with each row that it read."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row, as_json, dump_json
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts
from tokenkiln.store.workspace import Entry

BAD_ROW = "bad_row"
VERDICTS = ".dropped.rows"
"""The indexes of the dropped rows. Their reasons lie apart, since no later key needs them."""
_REASONS, _REJECTED, _HELD = ".dropped.reasons", ".rejected.jsonl", ".dropped.jsonl"


class Ledger:
    """Counts rows and drops. Given a stage's folder, it also writes its verdicts there."""

    def __init__(self, out: Path | None = None) -> None:
        self.read = 0
        self.dropped: Counter[str] = Counter()
        self._out = out
        self._files: dict[str, BinaryIO] = {}
        self._indexes, self._codes = array("q"), array("I")
        self._code_of: dict[str, int] = {}

    def drop(self, index: int, reason: str) -> None:
        """An index becomes a line number later, so that no key depends on that."""
        self.dropped[reason] += 1
        if self._out is not None:
            self._indexes.append(index)
            self._codes.append(self._code_of.setdefault(reason, len(self._code_of)))

    def drop_all(self, indexes: Array, reason: str) -> None:
        """Those that have a verdict already keep it."""
        for index in indexes[~is_among(indexes, np.array(self._indexes, np.int64))].tolist():
            self.drop(index, reason)

    def reject(self, index: int, reason: Exception | str) -> None:
        """Drop a bad row, and say what is wrong with it."""
        self.drop(index, BAD_ROW)
        self._explain(index, reason)

    def _explain(self, index: int, reason: Exception | str) -> None:
        if self._out is not None:
            self._append(_REJECTED, index, _readable(str(reason)))

    def _forget_from(self, index: int) -> None:
        earlier = [
            verdict
            for verdict in zip(self._indexes, self._codes, strict=True)
            if verdict[0] < index
        ]
        self._indexes, self._codes = (
            array(t, (verdict[n] for verdict in earlier)) for n, t in enumerate("qI")
        )
        self.dropped = Counter(map(list(self._code_of).__getitem__, self._codes))

    def hold(self, index: int, row: Row | str) -> None:
        """Keep a dropped row that is in no shard, or its text, for `dropped_output`."""
        self._append(_HELD, index, _readable(row) if isinstance(row, str) else row)

    def _append(self, name: str, *values: object) -> None:
        if self._out is not None:
            if name not in self._files:
                self._files[name] = (self._out / name).open("wb")
            self._files[name].write(dump_json(values, as_json) + b"\n")

    def close(self) -> Facts:
        for file in self._files.values():
            file.close()
        if self._out is not None and self._indexes:
            indexes, first = np.unique(self._indexes, return_index=True)
            indexes.tofile(self._out / VERDICTS)
            np.array(self._codes, np.uint32)[first].tofile(self._out / _REASONS)
        return {"read": self.read, "dropped": dict(self.dropped), "reasons": list(self._code_of)}


def is_among(indexes: Array, others: Array) -> Array:
    """`np.isin`, which has a high fixed cost."""
    if not len(others):
        return np.zeros(len(indexes), bool)
    ordered = np.sort(others)
    return np.asarray(ordered[ordered[:-1].searchsorted(indexes)] == indexes)


def dropped_indexes(verdicts: Iterable[FileRef]) -> Array:
    return np.frombuffer(bytearray().join(file.path.read_bytes() for file in verdicts), "<i8")


def verdicts_of(entry: Entry, earlier: Iterable[FileRef] = ()) -> dict[str, Array]:
    """The indexes that an entry drops, by reason, but for those that `earlier` ones dropped."""
    if VERDICTS not in entry.checksums:
        return {}
    indexes = dropped_indexes([entry.file(VERDICTS)])
    is_new, reasons = ~is_among(indexes, dropped_indexes(earlier)), entry.facts["reasons"]
    codes = np.fromfile(entry.path / _REASONS, np.uint32) if reasons[1:] else 0
    found = {name: indexes[is_new & (codes == n)] for n, name in enumerate(reasons)}
    return {reason: dropped for reason, dropped in found.items() if len(dropped)}


def rejections(entry: Entry, earlier: Iterable[FileRef] = ()) -> Iterator[tuple[int, str]]:
    """The index of each bad row, and what is wrong with it, as recorded."""
    if _REJECTED in entry.checksums:
        gone = set(dropped_indexes(earlier).tolist())
        with (entry.path / _REJECTED).open("rb") as file:
            yield from ((at, why) for at, why in map(orjson.loads, file) if at not in gone)


def held_rows(entry: Entry) -> Iterator[tuple[int, Row | str]]:
    """What `Ledger.hold` was given."""
    if _HELD in entry.checksums:
        with entry.file(_HELD).path.open("rb") as file:
            yield from ((at, row) for at, row in map(orjson.loads, file))


def _readable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
