"""A measure's chart, from one pass over all its values in bounded memory."""

import math
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.ask.measures import Cut, Measure
from tokenkiln.ask.scale import Scale
from tokenkiln.ask.trail import StepLayer
from tokenkiln.records.evidence import read_evidence
from tokenkiln.records.ragged import Array
from tokenkiln.steps.keep_rows.parse_values import numbers_in
from tokenkiln.steps.rules import bounds_name
from tokenkiln.store.stages import Facts

if TYPE_CHECKING:
    import pyarrow as pa

_LARGEST = 1e300  # so that no difference overflows; NaN is not below it either
_LABELS, _EXAMPLES, _BOUNDS = 8, 2, 4
_MOST_DISTINCT, _ROUNDED_BITS = 2**17, 11


class _Figures:
    """How often each occurs. Once there are very many, they are rounded to three digits or so."""

    def __init__(self) -> None:
        self.values, self.counts = [np.empty(0)], [np.empty(0)]
        self.least, self.most, self.is_whole = math.inf, -math.inf, True

    def add(self, values: Array) -> None:
        if len(values := values[np.abs(values) < _LARGEST]):
            self.least, self.most = min(self.least, values.min()), max(self.most, values.max())
            self.is_whole = self.is_whole and not (values % 1).any()
            distinct, counts = np.unique(values, return_counts=True)
            self.values.append(distinct)
            self.counts.append(counts.astype(float))
        if sum(map(len, self.values)) > _MOST_DISTINCT:
            fractions, powers = np.frexp(np.concatenate(self.values))
            rounded = np.floor(fractions * 2**_ROUNDED_BITS)
            self.values = [np.ldexp(rounded, powers - _ROUNDED_BITS)]
            self.values, self.counts = ([each] for each in self.merged())

    def merged(self) -> tuple[Array, Array]:
        values, places = np.unique(np.concatenate(self.values), return_inverse=True)
        return values.clip(self.least, self.most), np.bincount(places, np.concatenate(self.counts))


@dataclass
class _Side:
    rows: int = 0
    nearest: list[tuple[float, int, int, float]] = field(default_factory=list)
    """The distance from the bound, the layer's number, the index and the value."""

    def add(self, layer: int, indexes: Array, values: Array, bound: float) -> None:
        self.rows += len(values)
        distances = np.abs(values - bound)
        for at in np.argsort(distances, kind="stable")[:_EXAMPLES].tolist():
            self.nearest.append((distances[at], layer, int(indexes[at]), float(values[at])))
        self.nearest = sorted(self.nearest)[:_EXAMPLES]

    def examples(self) -> list[Facts]:
        return [{"layer": n, "index": at, "value": value} for _, n, at, value in self.nearest]


def chart_of(measure: Measure) -> Facts:
    """An example is the number of one of the measure's layers, an index there, and its value."""
    figures, labels = _Figures(), Counter[str]()
    sides: dict[tuple[Cut, float], list[_Side]] = defaultdict(lambda: [_Side(), _Side()])
    for layer, indexes, column in measure.batches():
        figures.add(values := _numbers(column, labels, reads_text=bool(measure.cuts)))
        if len(labels) > _MOST_DISTINCT:
            labels = Counter(dict(labels.most_common(1000)))
        for cut in measure.cuts:
            bounds = bounds_of(measure.layers[layer], cut, measure.column, indexes)
            for bound in np.unique(bounds[np.abs(bounds) < _LARGEST]).tolist():
                exact = float(np.float32(bound)) if str(column.type) == "float" else bound
                margins = np.where(bounds == bound, values - exact, math.nan)
                margins *= 1 if cut.side == "min" else -1
                for side, is_there in zip(
                    sides[cut, bound], (margins >= 0, margins < 0), strict=True
                ):
                    is_there &= np.isfinite(values)
                    side.add(layer, indexes[is_there], values[is_there], bound)
    values, counts = figures.merged()
    if not len(values):
        return {"rows": labels.total(), "labels": labels.most_common(_LABELS), "cuts": []}
    shown = [
        key
        for cut in measure.cuts
        for key in sorted(
            (key for key in sides if key[0] == cut), key=lambda k: -sum(s.rows for s in sides[k])
        )[:_BOUNDS]
    ]
    median = float(values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])
    least, most = float(figures.least), float(figures.most)
    scale = Scale.of(least, most, median, figures.is_whole, [bound for _, bound in shown])
    bars = np.searchsorted(scale.edges[1:-1], values, "right")
    return {
        "rows": int(counts.sum()),
        "median": median,
        "least": least,
        "most": most,
        "is_whole": scale.is_whole,
        "edges": scale.edges,
        "bins": np.bincount(bars, counts, len(scale.edges) - 1).astype(int).tolist(),
        "cuts": [_cut(scale, cut, bound, *sides[cut, bound]) for cut, bound in shown],
    }


def bounds_of(applied: StepLayer, cut: Cut, column: str, indexes: Array) -> Array:
    """The bound that judged each row, or NaN."""
    if (own := read_evidence(applied.layer.entry, bounds_name(cut.reason), indexes)) is not None:
        return _numbers(own, Counter(), reads_text=False)
    rules = (rule for rule in applied.rules if (rule.reason, rule.column) == (cut.reason, column))
    bound = next((n for rule in rules if (n := getattr(rule, cut.side)) is not None), math.nan)
    return np.full(len(indexes), bound)


def _cut(scale: Scale, cut: Cut, bound: float, inside: _Side, outside: _Side) -> Facts:
    edge = bound
    if scale.is_whole:  # the bar of 4 reaches up to 5
        edge = math.ceil(bound) if cut.side == "min" else math.floor(bound) + 1
    return {
        "side": cut.side,
        "bound": bound,
        "reason": cut.reason,
        "setting": cut.recipe_line(bound),
        "by_language": cut.bound is None,
        "at": scale.place(edge),
        "passed": inside.rows,
        "failed": outside.rows,
        "inside": inside.examples(),
        "outside": outside.examples(),
    }


def _numbers(column: "pa.Array", labels: Counter[str], *, reads_text: bool) -> Array:
    """NaN for whatever is no number. Texts and truth values are counted in `labels`."""
    import pyarrow as pa

    from tokenkiln.records.columns import to_mask, to_numbers, to_values

    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return np.where(to_mask(column.is_valid()), to_numbers(column).astype(float), math.nan)
    cells = [cell if not isinstance(cell, list | dict) else None for cell in to_values(column)]
    counted, numbers = Counter(cells), {}
    for cell, count in counted.items():
        numbers[cell] = _number(cell, reads_text)
        if isinstance(cell, str | bool):
            labels[str(cell)[:40]] += count
    return np.array(list(map(numbers.__getitem__, cells)), float)


def _number(cell: object, reads_text: bool) -> float:
    if reads_text and isinstance(cell, str):  # as `keep` reads it
        cell = next(iter(numbers_in(cell)), None)
    if type(cell) in (int, float) or (reads_text and cell is not None):
        with suppress(ValueError, TypeError, OverflowError):
            return float(cell)  # type: ignore[arg-type]
    return math.nan
