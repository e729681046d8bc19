"""A run of records in their final order, which is what every output format is written from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import Columns, Table, batch_bounds

Whole = TypeVar("Whole")
_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class Span:
    """Slices (table, first record, end) of the shuffled parts."""

    slices: tuple[tuple[Table, int, int], ...]
    dtypes: dict[str, str]

    @classmethod
    def of(cls, tables: Sequence[Table]) -> "Span":
        return cls(tuple((table, 0, len(table)) for table in tables), tables[0].dtypes)

    def __len__(self) -> int:
        return sum(stop - start for _, start, stop in self.slices)

    @property
    def token_columns(self) -> list[str]:
        return [name for name in self.dtypes if name.endswith("tokens")]

    def total(self, column: str) -> int:
        """How many values a column holds."""
        return sum(end - first for _, first, end in self._value_ranges(column))

    def records(self, start: int, stop: int) -> "Span":
        return Span(tuple(within(self.slices, start, stop)), self.dtypes)

    def divide(self, count: int) -> list["Span"]:
        """Consecutive spans whose numbers of records differ by one at most."""
        bounds = [-(-len(self) * index // count) for index in range(count + 1)]
        return [self.records(start, stop) for start, stop in pairwise(bounds)]

    def batches(self, *columns: str) -> Iterator[Columns]:
        """Whole records, a few megabytes at a time."""
        for table, start, stop in self.slices:
            lengths = sum(np.diff(table.offsets(name, start, stop)) for name in columns)
            for first, end in batch_bounds(np.asarray(lengths), _BATCH_VALUES):
                yield {name: table.column(name, start + first, start + end) for name in columns}

    def values(self, column: str, start: int = 0, stop: int = 2**62) -> Iterator[Array]:
        """A range of a column's values as one stream, with no regard to records."""
        for table, first, end in within(self._value_ranges(column), start, stop):
            for at in range(first, end, _BATCH_VALUES):
                yield table.values(column, at, min(at + _BATCH_VALUES, end))

    def _value_ranges(self, column: str) -> list[tuple[Table, int, int]]:
        def offset(table: Table, record: int) -> int:
            if record in (0, len(table)):
                return table.total(column) if record else 0
            return int(table.offsets(column, record, record)[0])

        return [(table, offset(table, a), offset(table, b)) for table, a, b in self.slices]


def within(
    ranges: Sequence[tuple[Whole, int, int]], start: int, stop: int
) -> Iterator[tuple[Whole, int, int]]:
    """What lies between two positions, when the ranges are laid end to end."""
    position = 0
    for whole, first, end in ranges:
        low, high = max(start - position, 0), min(stop - position, end - first)
        if low < high:
            yield whole, first + low, first + high
        position += end - first
