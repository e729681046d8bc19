"""The bars of a histogram."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_BARS = 32


@dataclass(frozen=True)
class Scale:
    edges: list[float]
    """A bar holds the values from its edge up to the next. The last holds that one too."""
    is_whole: bool
    """Whether the values are whole numbers. No bar then divides one."""

    @classmethod
    def of(
        cls, least: float, most: float, median: float, is_whole: bool, bounds: Sequence[float] = ()
    ) -> "Scale":
        """Logarithmic for counts with a long tail. A far bound doesn't squash the data."""
        span = most - least or 1
        near = [bound for bound in bounds if least - span <= bound <= most + span]
        low, high = min([least, *near]), max([most, *near])
        if is_whole := is_whole and max(abs(low), abs(high)) < 2**52:
            low, high = math.floor(low), math.floor(high) + 1
            if high - low <= _BARS:
                return cls(list(map(float, range(low, high + 1))), True)
        high = high if high > low else low + max(1, abs(low))
        if low >= 0 and high > 6 * (median + 1):
            edges = np.expm1(np.linspace(math.log1p(low), math.log1p(high), _BARS + 1))
        elif is_whole:  # of equal widths
            step = math.ceil((high - low) / _BARS)
            return cls(np.arange(low, high + step, step, dtype=float).tolist(), True)
        else:
            edges = np.linspace(low, high, _BARS + 1)
        edges[0], edges[-1] = low, high
        return cls(np.unique(edges.round() if is_whole else edges).tolist(), is_whole)

    def bars(self) -> list[tuple[float, float]]:
        return list(pairwise(self.edges))

    def place(self, value: float) -> float:
        """From 0 to 1 along the axis."""
        return float(np.interp(value, self.edges, np.linspace(0, 1, len(self.edges))))
