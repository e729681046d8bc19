"""The distribution of a measured column, and the rows nearest to a cut through it."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.steps.keep_rows.parse_values import numbers_in
from tokenkiln.steps.rules import Rule
from tokenkiln.store.stages import Facts

_LARGEST = 1e300  # so that no difference overflows; NaN is not below it either
_BINS, _LABELS, _EXAMPLES = 32, 8, 2


@dataclass(frozen=True)
class Measured:
    """A column in some of the corpus's views."""

    column: str
    views: Sequence[View]
    rules: Sequence[Rule]

    def chart(self) -> Facts:
        """An example is a view's number, an index in it, and its value."""
        from tokenkiln.records.rows_in_memory import Rows

        cuts = [
            (side, bound, rule.reason)
            for rule in self.rules
            for side, bound in (("min", rule.min), ("max", rule.max))
            if bound is not None and abs(bound) < _LARGEST
        ]
        labels: Counter[str] = Counter()
        found, indexes = [], []
        for rows in map(Rows, self.views):
            cells = rows.values(self.column)
            indexes.append(rows.indexes)
            if (kinds := set(map(type, cells))) == {str} and not cuts:
                found.append(np.full(len(cells), math.nan))
            elif kinds == {float} or (kinds == {int} and max(map(abs, cells)) < _LARGEST):
                found.append(np.array(cells, np.float64))
                continue
            else:
                found.append(np.array([_number(cell, bool(cuts)) for cell in cells], np.float64))
            labels.update(str(cell)[:40] for cell in cells if isinstance(cell, str | bool))
        values = np.concatenate(found)
        if not len(values := values[np.abs(values) < _LARGEST]):
            return {"rows": labels.total(), "labels": labels.most_common(_LABELS)}
        scale = _Scale.of(values, [bound for _, bound, _ in cuts])
        places = np.minimum(scale.place(values) * scale.bins, scale.bins - 1).astype(int)
        return {
            "rows": len(values),
            "median": float(np.median(values)),
            "least": float(values.min()),
            "most": float(values.max()),
            "bins": np.bincount(places, minlength=scale.bins).tolist(),
            "ticks": [scale.value(at) for at in (0, 0.25, 0.5, 0.75, 1)],
            "cuts": [
                {"side": side, "bound": bound, "reason": reason}
                | {"at": float(scale.place(np.array(bound)))}
                | _examples(found, indexes, bound, 1 if side == "min" else -1)
                for side, bound, reason in cuts
            ],
        }


@dataclass(frozen=True)
class _Scale:
    """Logarithmic for counts with a long tail."""

    low: float
    high: float
    is_log: bool
    bins: int = _BINS

    @classmethod
    def of(cls, values: Array, bounds: list[float]) -> "_Scale":
        low, high = float(values.min()), float(values.max())
        span = high - low or 1  # a far bound is drawn at the edge, and doesn't squash the data
        near = [bound for bound in bounds if low - span <= bound <= high + span]
        low, high = min([low, *near]), max([high, *near])
        if high - low < _BINS and abs(high) < 2**52 and low == int(low) and not (values % 1).any():
            return cls(low, math.floor(high) + 1, False, math.floor(high) + 1 - int(low))
        is_log = low >= 0 and high > 6 * (float(np.median(values)) + 1)
        return cls(low, high if high > low else low + max(1, abs(low)), is_log)

    def place(self, values: Array) -> Array:
        """From 0 to 1."""
        bend: Any = np.log1p if self.is_log else np.asarray
        inside = np.clip(values, self.low, self.high)
        return np.asarray((bend(inside) - bend(self.low)) / (bend(self.high) - bend(self.low)))

    def value(self, place: float) -> float:
        if not self.is_log:
            return self.low + place * (self.high - self.low)
        return math.expm1((1 - place) * math.log1p(self.low) + place * math.log1p(self.high))


def _number(cell: object, reads_text: bool) -> float:
    if reads_text and isinstance(cell, str):  # as `keep` reads it
        cell = next(iter(numbers_in(cell)), None)
    if type(cell) in (int, float) or (reads_text and cell is not None):
        with suppress(ValueError, TypeError, OverflowError):
            return float(cell)  # type: ignore[arg-type]
    return math.nan


def _examples(values: list[Array], indexes: list[Array], bound: float, sign: int) -> Facts:
    """From the first view that has any, so that few shards are read."""
    sides: Facts = {"inside": [], "outside": []}
    for number, (value, rows) in enumerate(zip(values, indexes, strict=True)):
        margins = (value - bound) * sign
        for side, is_there in (("inside", margins >= 0), ("outside", margins < 0)):
            there = np.flatnonzero(is_there & np.isfinite(value))
            nearest = there[np.argsort(np.abs(margins[there]), kind="stable")[:_EXAMPLES]]
            sides[side] = sides[side] or [
                {"view": number, "index": int(rows[at]), "value": float(value[at])}
                for at in nearest
            ]
    return sides
