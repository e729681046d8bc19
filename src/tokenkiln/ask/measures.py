"""What a run's steps measured and judged: each column, where it was judged, with its cuts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from tokenkiln.ask.drops import as_judged, values_of
from tokenkiln.ask.trail import StepLayer, Trail
from tokenkiln.records.evidence import has_evidence, read_evidence
from tokenkiln.records.ragged import Array
from tokenkiln.steps.rules import Rule, bounds_name

if TYPE_CHECKING:
    import pyarrow as pa

Side = Literal["min", "max"]
_SIDES: tuple[Side, ...] = ("min", "max")


@dataclass(frozen=True)
class Cut:
    """A row that lies beyond the bound is dropped for the reason."""

    reason: str
    side: Side
    bound: float | None
    """None where it depends on the row's language."""
    setting: tuple[str, ...]
    """The keys that lead to it, from the step's own name or from the top of the recipe."""

    def recipe_line(self, bound: float, beside: Iterable["Cut"] = ()) -> str:
        """As YAML: what to write for another bound. It keeps a range's other end from `beside`."""
        import yaml

        *path, last = self.setting
        ends = {cut.setting[-1]: cut.bound for cut in beside if cut.setting == (*path, cut.side)}
        value: Any = {
            key: int(end) if end == int(end) and abs(end) < 2**53 else end
            for key, end in (ends | {last: bound}).items()
            if end is not None
        }
        for key in reversed(path):
            value = {key: value}
        flow = yaml.safe_dump(
            value, default_flow_style=True, allow_unicode=True, width=2**20, sort_keys=False
        )
        return flow.strip()[1:-1]


@dataclass(frozen=True)
class Measure:
    step: str
    column: str
    cuts: list[Cut] = field(default_factory=list)
    layers: list[StepLayer] = field(default_factory=list, repr=False)
    is_measured: bool = True
    """False for a column that came with the rows, whose values are then rows' own."""

    def batches(self) -> Iterator[tuple[int, Array, "pa.Array"]]:
        """Each layer's number, and the indexes and values of all the rows that it was given."""
        for number, applied in enumerate(self.layers):
            layer, indexes = applied.layer, applied.indexes
            values = read_evidence(layer.entry, self.column, indexes)
            if values is None:
                view = as_judged(layer) if self.cuts else layer.after
                values = values_of(view, self.column, indexes)
            if values is not None:
                yield number, indexes, values


def measures_of(trail: Trail) -> list[Measure]:
    """Each column that a rule judges, where it does so. Then those that no rule judges."""
    operations: dict[tuple[str, int], list[StepLayer]] = defaultdict(list)
    for applied in trail.layers:
        operations[applied.layer.step, applied.operation].append(applied)
    judged, others = [], []
    for (step, _), layers in operations.items():
        rules = [rule for rule in _rules(layers) if rule.column]
        for column in dict.fromkeys(str(rule.column) for rule in rules):
            cuts = _cuts(trail, layers, [rule for rule in rules if rule.column == column])
            laid = [as_judged(each.layer).only([column]).overlays for each in layers]
            is_measured = any(laid) and all(o.is_measure for overlays in laid for o in overlays)
            judged.append(Measure(step, column, cuts, layers, is_measured))
        others += [Measure(step, name, [], layers, flag) for name, flag in _added(layers).items()]
    return judged + [each for each in others if not _is_judged(each, judged)]


def _rules(layers: list[StepLayer]) -> list[Rule]:
    return list(dict.fromkeys(rule for each in layers for rule in each.rules))


def _cuts(trail: Trail, layers: list[StepLayer], rules: list[Rule]) -> list[Cut]:
    step, bounds = layers[0].layer.step, defaultdict(set)
    for rule in rules:
        for side in _SIDES:
            if (bound := getattr(rule, side)) is not None:
                name = rule.reason if rule.option else str(rule.column)
                setting = (trail.titles.get(step, step), *filter(None, [rule.option]), name)
                setting += () if rule.option else (side,)
                if step.startswith("filters"):
                    key = "threshold" if "." in step else f"{side}_{rule.column}"
                    setting = (*step.split("."), key)
                bounds[rule.reason, side, setting].add(bound)
    cuts = []
    for (reason, side, setting), found in bounds.items():
        varies = any(has_evidence(each.layer.entry, bounds_name(reason)) for each in layers)
        cuts.append(Cut(reason, side, None if varies or len(found) > 1 else min(found), setting))
    return cuts


def _added(layers: list[StepLayer]) -> dict[str, bool]:
    """The new columns that hold no text, each with whether it is a measure."""
    return {
        overlay.column: overlay.is_measure
        for layer in (each.layer for each in layers)
        if layer.after.shard == layer.before.shard
        for overlay in layer.after.overlays[len(layer.before.overlays) :]
        if overlay.is_measure or not (overlay.is_text or overlay.column in layer.before.surveyed)
        if not overlay.column.startswith("\0")
    }


def _is_judged(measure: Measure, judged: list[Measure]) -> bool:
    """Whether a rule judges these very values."""

    def files(views: Any) -> set[str]:
        return {o.file.digest for view in views for o in view.only([measure.column]).overlays[-1:]}

    alike = (each for other in judged if other.column == measure.column for each in other.layers)
    seen = files(as_judged(each.layer) for each in alike)
    return files(each.layer.after for each in measure.layers) <= seen
