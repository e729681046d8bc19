"""Rows of different lengths in one flat array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
_SHORT_ROW = 24  # below this mean length, indexing each value beats copying each row


def offsets_from(lengths: ArrayLike) -> NDArray[np.int64]:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


@dataclass(frozen=True)
class Ragged:
    """Row i is values[offsets[i]:offsets[i + 1]]. Offsets start at 0."""

    values: Array
    offsets: NDArray[np.int64]

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int] | Array], dtype: DTypeLike) -> "Ragged":
        arrays = [np.asarray(row, dtype) for row in rows]
        values = np.concatenate(arrays) if arrays else np.empty(0, dtype)
        return cls(values, offsets_from([len(row) for row in arrays]))

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes]) -> "Ragged":
        return cls(np.frombuffer(b"".join(rows), np.uint8), offsets_from(list(map(len, rows))))

    @classmethod
    def join(cls, parts: Sequence["Ragged"]) -> "Ragged":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_from(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def take(self, rows: Array) -> "Ragged":
        starts, ends = self.offsets[rows], self.offsets[rows + 1]
        offsets = offsets_from(ends - starts)
        if offsets[-1] <= _SHORT_ROW * len(rows):
            shifts = np.repeat(starts - offsets[:-1], ends - starts)
            return Ragged(self.values[shifts + np.arange(offsets[-1])], offsets)
        slices = map(slice, starts.tolist(), ends.tolist())
        joined = b"".join(map(self.values.data.__getitem__, slices))
        return Ragged(np.frombuffer(joined, self.values.dtype), offsets)

    def framed(self, first: int | None, last: int | None) -> "Ragged":
        """Each row with a value put before it, after it, or both."""
        added = (first is not None) + (last is not None)
        offsets = self.offsets + added * np.arange(len(self.offsets))
        values = np.empty(offsets[-1], self.values.dtype)
        is_original = np.ones(len(values), bool)
        for value, places in ((first, offsets[:-1]), (last, offsets[1:] - 1)):
            if value is not None:
                values[places], is_original[places] = value, False
        values[is_original] = self.values
        return Ragged(values, offsets)
