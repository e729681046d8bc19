"""What a run did, with samples: why rows were dropped, how text changed, and what was measured.

It reads a bounded number of shards, in one cached job. Files and lines are added afterwards.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.views import GROUP, View
from tokenkiln.report.distributions import Measured
from tokenkiln.report.drops import Cull, LayerCull, as_judged, culls_of
from tokenkiln.report.reasons import explanation
from tokenkiln.report.samples import (
    SAMPLES,
    ChangedSample,
    DroppedSample,
    WrittenSample,
    examine,
)
from tokenkiln.sources.corpus import Corpus
from tokenkiln.steps.dedup.pairs import PAIRS, ROW_BITS, TWINS_FILE
from tokenkiln.steps.rules import Rule, rules_of
from tokenkiln.store.stages import Facts, Job
from tokenkiln.store.workspace import Entry

_CHARTED_LAYERS, _CHARTED_SHARDS, _MOST_CHARTS = 32, 4, 48
_FROM_ROWS = ("text", "difference", "values", "value", "columns", "error", "condition")


@dataclass(frozen=True)
class Case:
    """A run whose steps are done."""

    corpus: Corpus
    account: Account
    max_tokens: int | None = None
    written: WrittenSample | None = None

    def evidence(self, build: Callable[[Job], Entry]) -> Facts:
        operations = _operations(self.corpus)
        reasons = list(self._reasons(operations))
        changed = {
            key: changes for key, layers in operations.items() if (changes := _changed(layers))
        }
        charts = _charts(operations)
        dropped = [sample for _, samples in reasons for sample in samples]
        found: Facts = defaultdict(list)
        if dropped or changed or charts or self.written:
            measured = [chart for _, chart in charts]
            job = examine(dropped, list(changed.values()), measured, self.written)
            found = build(job.about("samples")).facts
        quotes = iter(found["dropped"])
        return {
            "reasons": [
                head | {"samples": [q for sample in samples for q in _placed(sample, next(quotes))]}
                for head, samples in reasons
            ],
            "changes": [
                {"step": step} | quote | _place(sample.layer.before, index)
                for ((step, _), sample), quoted in zip(
                    changed.items(), found["changed"], strict=True
                )
                for index, quote in zip(sample.indexes, quoted, strict=True)
            ],
            "measures": [
                head | _with_places(chart, measured)
                for (head, measured), chart in zip(charts, found["measured"], strict=True)
                if chart["rows"]
            ],
            "written": found["written"],
        }

    def _reasons(self, operations: "Operations") -> Iterator[tuple[Facts, list[DroppedSample]]]:
        """Those of readers and flows, then each step's."""
        culls: dict[tuple[str, str], list[Cull]] = defaultdict(list)
        for cull in culls_of(self.corpus, self.account):
            for reason in cull.reasons:
                culls[cull.step, reason].append(cull)
        steps = self.account.steps
        by_steps = sum((Counter(step.dropped) for step in steps), Counter[str]())
        others = Counter(self.account.counts.dropped) - by_steps
        titled = {("", ""): others} | {(step.key, step.name): Counter[str]() for step in steps}
        for step in steps:
            titled[step.key, step.name].update(step.dropped)
        for (key, title), counts in titled.items():
            groups = [layers for (step_key, _), layers in operations.items() if step_key == key]
            known = [rule for layers in groups for rule in _rules(layers)]
            for reason, count in counts.items():
                rules = [rule for rule in known if rule.reason == reason]
                words = explanation(reason, rules, title, self.max_tokens)
                head = {"reason": reason, "step": key, "count": count, "words": words}
                head["condition"] = " ".join(
                    dict.fromkeys(filter(None, (r.condition for r in rules)))
                )
                yield head, _samples(culls[key, reason], reason, rules, groups)


Operations = dict[tuple[str, int], list[Layer]]
"""Each piece's layer, by the step's key and the layer's number among that step's."""


def without_rows(value: Any) -> Any:
    """The same evidence for an output folder: the places and the figures, and nothing of a row."""
    if isinstance(value, list):
        return list(map(without_rows, value))
    if not isinstance(value, dict):
        return value
    if value.get("is_measure") is False:  # a source's own column, whose extremes are rows' values
        return {key: value[key] for key in ("step", "column", "is_sample", "rows")} | {"cuts": []}
    hidden = (*_FROM_ROWS, "inside", "outside")
    return {key: without_rows(inner) for key, inner in value.items() if key not in hidden}


def _operations(corpus: Corpus) -> Operations:
    operations: Operations = defaultdict(list)
    for piece in corpus.pieces:
        seen: Counter[str] = Counter()
        for layer in filter(lambda layer: layer.step, piece.layers):
            operations[layer.step, seen[layer.step]].append(layer)
            seen[layer.step] += 1
    return operations


def _rules(layers: Sequence[Layer]) -> list[Rule]:
    return next(filter(None, (rules_of(layer.entry) for layer in layers)), [])


def _samples(
    culls: Sequence[Cull], reason: str, rules: Sequence[Rule], groups: Sequence[Sequence[Layer]]
) -> list[DroppedSample]:
    columns = list(dict.fromkeys(rule.column for rule in rules if rule.column))
    samples, wanted = [], SAMPLES
    for cull in culls:
        if indexes := _spread(cull.verdicts()[reason], wanted):
            chosen = list(map(int, indexes))
            samples.append(DroppedSample(cull, chosen, columns, _twins(cull, chosen, groups)))
            if not (wanted := wanted - len(chosen)):
                break
    return samples


def _twins(
    cull: Cull, indexes: list[int], groups: Sequence[Sequence[Layer]]
) -> list[tuple[View, int] | None]:
    if not isinstance(cull, LayerCull) or TWINS_FILE not in cull.layer.entry.checksums:
        return [None] * len(indexes)
    layers = next(group for group in groups if any(layer is cull.layer for layer in group))
    pairs = np.fromfile(cull.layer.entry.file(TWINS_FILE).path, PAIRS)
    pairs = pairs[np.isin(pairs["later"] % 2**ROW_BITS, indexes)]
    earlier = {later % 2**ROW_BITS: divmod(twin, 2**ROW_BITS) for later, twin in pairs.tolist()}
    found = (earlier.get(index, (-1, 0)) for index in indexes)
    return [(layers[n].before, at) if 0 <= n < len(layers) else None for n, at in found]


def _changed(layers: Sequence[Layer]) -> ChangedSample | None:
    for layer in filter(lambda layer: layer.changed, layers):
        return ChangedSample(layer, list(map(int, _spread(layer.changed_indexes(), SAMPLES))))
    return None


def _charts(operations: Operations) -> list[tuple[Facts, Measured]]:
    """Each column that a rule judges, where it does so; then the other measures."""
    judged, added = [], {}
    for (step, _), layers in operations.items():
        rules = _rules(layers)
        for column in dict.fromkeys(rule.column for rule in rules if rule.column):
            on_column = [rule for rule in rules if rule.column == column]
            judged.append(_chart(step, column, list(map(as_judged, layers)), on_column))
        for column in _added_figures(layers):
            added[column] = _chart(step, column, [layer.after for layer in layers], [])
    seen = {measured.column for _, measured in judged}
    return [*judged, *(chart for column, chart in added.items() if column not in seen)][
        :_MOST_CHARTS
    ]


def _added_figures(layers: Sequence[Layer]) -> list[str]:
    overlays = (
        overlay
        for layer in layers
        if layer.after.shard == layer.before.shard
        for overlay in layer.after.overlays[len(layer.before.overlays) :]
        if overlay.is_measure or not (overlay.is_text or overlay.column in layer.before.surveyed)
    )
    return [
        column
        for column in dict.fromkeys(overlay.column for overlay in overlays)
        if column != GROUP
    ]


def _chart(step: str, column: str, views: list[View], rules: list[Rule]) -> tuple[Facts, Measured]:
    is_layered = any(view.only([column]).overlays for view in views)
    chosen = _spread(views, _CHARTED_LAYERS if is_layered else _CHARTED_SHARDS)
    head: Facts = {"step": step, "column": column, "is_sample": len(chosen) < len(views)}
    layers = [view.only([column]).overlays for view in views]
    head["is_measure"] = all(
        overlays and all(layer.is_measure for layer in overlays) for overlays in layers
    )
    return head, Measured(column, chosen, rules)


def _spread(items: Any, most: int) -> list[Any]:
    count = min(most, len(items))
    return [items[len(items) * number // count] for number in range(count)]


def _place(view: View, index: int) -> Facts:
    return view.shard.position(index)._asdict()


def _placed(sample: DroppedSample, quotes: list[Facts]) -> Iterator[Facts]:
    for index, twin, quote in zip(sample.indexes, sample.twins, quotes, strict=True):
        yield sample.cull.position(index)._asdict() | quote | {"twin": twin and _place(*twin)}


def _with_places(chart: Facts, measured: Measured) -> Facts:
    def placed(example: Facts) -> Facts:
        shown = {"value": example["value"], "text": example["text"]}
        return _place(measured.views[example["view"]], example["index"]) | shown

    cuts = [
        cut | {side: list(map(placed, cut[side])) for side in ("inside", "outside")}
        for cut in chart.get("cuts", ())
    ]
    return chart | {"cuts": cuts}
