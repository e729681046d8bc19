"""What the report and `try` show: reasons, changes and measures, each with a few rows.

They come from the run's trail, as the table `dropped` and `why` do. One cached job reads them.
Files and lines are added afterwards, so that a moved file rebuilds nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tokenkiln.ask.drops import TOKENS, ByLayer, DroppedRows, each_origin, rows_at
from tokenkiln.ask.measures import Measure, measures_of
from tokenkiln.ask.row_text import as_text, columns_text, text_of
from tokenkiln.ask.text_diff import changes, difference, excerpt
from tokenkiln.ask.trail import StepLayer, Trail
from tokenkiln.records.evidence import read_evidence
from tokenkiln.records.layers import READABLE
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import Row, is_message
from tokenkiln.records.views import View
from tokenkiln.report.charts import chart_of
from tokenkiln.report.reasons import explanation
from tokenkiln.report.survey import length_bins
from tokenkiln.sources.origins import Origins
from tokenkiln.steps.rules import Rule, bounds_name
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry

Item = TypeVar("Item")
SAMPLES = 3
_MOST_CHARTS = 96
_PUBLISHED = {
    "reasons": ("reason", "step", "count", "words"),
    "changes": ("step", "file", "line"),
    "measures": ("step", "column", "rows"),
}


@dataclass(frozen=True)
class WrittenSample:
    """The first rows of an output of rows."""

    view: View
    columns: tuple[str, ...] | None

    def quotes(self) -> list[str]:
        from tokenkiln.records.rows_in_memory import FewRows

        rows = FewRows(self.view, self.view.indexes()[:SAMPLES]).dicts(self.columns)
        return [columns_text({k: excerpt(_in_words(v)) for k, v in row.items()}) for row in rows]


def evidence_of(
    trail: Trail,
    max_tokens: int | None,
    written: WrittenSample | None,
    build: Callable[[Job], Entry],
) -> Facts:
    found: Facts = {"reasons": [], "changes": [], "measures": [], "written": [], "too_long": []}
    if trail.layers or trail.drops or written:
        found = build(examine(trail, max_tokens, written).about("samples")).facts
    placed: Facts = _with_places(found, trail)
    return placed


def without_rows(evidence: Facts) -> Facts:
    """For an output folder. Of a row that was dropped or changed, only the place is left."""
    public = evidence | {
        kind: [{key: each[key] for key in keys} for each in evidence[kind]]
        for kind, keys in _PUBLISHED.items()
    }
    for shown, reason in zip(public["reasons"], evidence["reasons"], strict=True):
        shown["samples"] = [
            {key: row[key] for key in ("file", "line")} for row in reason["samples"]
        ]
    for shown, chart in zip(public["measures"], evidence["measures"], strict=True):
        shown["cuts"] = []
        if chart["is_measured"]:  # the extremes and labels of any other column are rows' values
            shown |= chart | {
                "cuts": [cut | {"inside": [], "outside": []} for cut in chart["cuts"]]
            }
    return public


@stage("examine", version=6, libraries=("pyarrow",))
def examine(
    out: Path, trail: Trail, max_tokens: int | None, written: WrittenSample | None
) -> Facts:
    numbers = {id(applied): number for number, applied in enumerate(trail.layers)}
    charts = [_chart(measure, numbers) for measure in measures_of(trail)[:_MOST_CHARTS]]
    _quote_examples(charts, trail)
    return {
        "reasons": list(_reasons(trail, max_tokens)),
        "changes": list(_changes(trail, numbers)),
        "measures": [chart for chart in charts if chart["rows"]],
        "written": written.quotes() if written else [],
        "too_long": _too_long(trail),
        "unread": sum(sum(_counts(drops).values()) for drops in trail.drops if _is_unread(drops)),
    }


def _counts(drops: DroppedRows) -> dict[str, int]:
    if isinstance(drops, ByLayer):
        return drops.layer.dropped
    return {reason: len(indexes) for reason, indexes in drops.verdicts().items() if len(indexes)}


def _is_unread(drops: DroppedRows) -> bool:
    """Whether they went before the first step."""
    is_scan = isinstance(drops, ByLayer) and READABLE in drops.layer.entry.checksums
    return not drops.step and (is_scan or drops.view is None)


def _reasons(trail: Trail, max_tokens: int | None) -> Iterator[Facts]:
    """The commonest first."""
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    counts: Counter[tuple[str, str]] = Counter()
    for number, drops in enumerate(trail.drops):
        for reason, count in _counts(drops).items():
            groups[drops.step, reason].append(number)
            counts[drops.step, reason] += count
    wanted: dict[int, dict[str, int]] = defaultdict(dict)
    for (_, reason), having in groups.items():
        for number, most in _shared_out(having):
            wanted[number][reason] = most
    quotes = {number: _quotes(trail.drops[number], number, wanted[number]) for number in wanted}
    known: dict[str, dict[Rule, None]] = defaultdict(dict)
    for drops in trail.drops:
        known[drops.step] |= dict.fromkeys(drops.rules)
    for (step, reason), count in counts.most_common():
        rules = [rule for rule in known[step] if rule.reason == reason]
        samples = [row for n, _ in _shared_out(groups[step, reason]) for row in quotes[n][reason]]
        varies = any(sample.get("limit") for sample in samples) or (
            len({(rule.min, rule.max) for rule in rules if rule.option}) > 1
        )
        yield {
            "reason": reason,
            "step": step,
            "count": count,
            "words": explanation(reason, rules, trail.titles.get(step, ""), max_tokens, varies),
            "condition": " ".join(
                dict.fromkeys(rule.condition for rule in rules if rule.condition)
            ),
            "samples": samples,
        }


def _quotes(drops: DroppedRows, number: int, wanted: dict[str, int]) -> dict[str, list[Facts]]:
    """So many for each reason, from one reading of the shard."""
    verdicts = drops.verdicts()
    chosen = {reason: _spread(verdicts[reason].tolist(), most) for reason, most in wanted.items()}
    every = [index for indexes in chosen.values() for index in indexes]
    rows = _plain_rows(drops.view, every) if drops.view else drops.rows(every)
    return {
        reason: _dropped_quotes(drops, number, reason, chosen[reason], rows) for reason in chosen
    }


def _plain_rows(view: View, indexes: list[int]) -> dict[int, Row | str]:
    """Without their measures, which may be dozens of files."""
    overlays = tuple(overlay for overlay in view.overlays if not overlay.is_measure)
    return rows_at(replace(view, overlays=overlays), indexes)


def _dropped_quotes(
    drops: DroppedRows, number: int, reason: str, chosen: list[int], rows: dict[int, Row | str]
) -> list[Facts]:
    """Each with what decided it."""
    from tokenkiln.records.columns import to_values

    indexes, errors = np.array(chosen), dict(drops.errors())
    rules = [rule for rule in drops.rules if rule.reason == reason]
    names = [name for rule in rules for name in (rule.column, rule.measure) if name]
    names += [TOKENS] * (reason == "too_long" and not rules)
    measured = {k: to_values(v) for k, v in drops.measures(indexes, names).items()}
    quotes = []
    for at, index in enumerate(chosen):
        row = rows.get(index, "")
        values = (
            {n: value_at(row, n) for n in names if n != TOKENS} if isinstance(row, dict) else {}
        )
        values |= {name: found[at] for name, found in measured.items()}
        text = text_of(row, drops.reader) or ""
        quote = {"drops": number, "index": index, "text": excerpt(text), "error": errors.get(index)}
        quotes.append(quote | {"values": {name: _cell(value) for name, value in values.items()}})
    for rule in (rule for rule in rules if rule.option and isinstance(drops, ByLayer)):
        own = read_evidence(drops.layer.entry, bounds_name(reason), indexes)  # type: ignore[attr-defined]
        side, usual = ("at most", rule.max) if rule.min is None else ("at least", rule.min)
        for quote, bound in zip(
            quotes, own.to_pylist() if own else [usual] * SAMPLES, strict=False
        ):
            quote |= {"bound": f"{side} {bound:,.10g}", "limit": own is not None}
    for compared, positions, theirs in drops.matches(indexes):
        if compared.view.readable:  # else it is of another source, and another shape
            matched = _plain_rows(compared.view, theirs.tolist())
            for at, index in zip(positions.tolist(), theirs.tolist(), strict=True):
                old = text_of(matched.get(index), compared.reader) or ""
                if old != (new := text_of(rows.get(chosen[at]), drops.reader) or ""):
                    quotes[at]["difference"] = difference(old, new)
    return quotes


def _changes(trail: Trail, numbers: dict[int, int]) -> Iterator[Facts]:
    operations: dict[tuple[str, int], list[StepLayer]] = defaultdict(list)
    for applied in filter(lambda applied: applied.layer.changed, trail.layers):
        operations[applied.layer.step, applied.operation].append(applied)
    for (step, _), layers in operations.items():
        for applied, most in _shared_out(layers):
            layer = applied.layer
            chosen = _spread(layer.changed_indexes().tolist(), most)
            before, after = _plain_rows(layer.before, chosen), _plain_rows(layer.after, chosen)
            for index in chosen:
                found = changes(before[index], after[index], applied.reader)[:SAMPLES]
                columns = [change.model_dump(include={"column", "difference"}) for change in found]
                yield {
                    "step": step,
                    "layer": numbers[id(applied)],
                    "index": index,
                    "columns": columns,
                }


def _chart(measure: Measure, numbers: dict[int, int]) -> Facts:
    chart = chart_of(measure)
    for example in _examples([chart]):
        example["layer"] = numbers[id(measure.layers[example["layer"]])]
    return {
        "step": measure.step,
        "column": measure.column,
        "is_measured": measure.is_measured,
    } | chart


def _examples(charts: list[Facts]) -> list[Facts]:
    cuts = (cut for chart in charts for cut in chart["cuts"])
    return [example for cut in cuts for example in (*cut["inside"], *cut["outside"])]


def _quote_examples(charts: list[Facts], trail: Trail) -> None:
    """All of a layer's at once, so that its shard is read once."""
    by_layer = defaultdict(list)
    for example in _examples(charts):
        by_layer[example["layer"]].append(example)
    for number, examples in by_layer.items():
        applied = trail.layers[number]
        rows = _plain_rows(applied.layer.before, [example["index"] for example in examples])
        for example in examples:
            example["text"] = excerpt(text_of(rows[example["index"]], applied.reader) or "", 300)


def _too_long(trail: Trail) -> list[tuple[int, int]]:
    """The lengths of the records that `max_tokens` dropped, in the bins of the survey's."""
    from tokenkiln.records.columns import to_numbers

    counts: Counter[int] = Counter()
    for drops in trail.drops:
        if isinstance(drops, ByLayer) and not drops.step and "too_long" in drops.layer.dropped:
            lengths = read_evidence(drops.layer.entry, TOKENS, drops.verdicts()["too_long"])
            if lengths is not None and len(known := lengths.drop_null()):
                counts.update(dict(length_bins(to_numbers(known))))
    return sorted(counts.items())


def _with_places(value: Any, trail: Trail) -> Any:
    """A row's layer or drops, and its index, become its file and line."""
    if isinstance(value, list):
        return [_with_places(item, trail) for item in value]
    if not isinstance(value, dict):
        return value
    if "index" not in value:
        return {key: _with_places(inner, trail) for key, inner in value.items()}
    row, indexes = dict(value), np.array([value["index"]])
    if "drops" in row:
        drops = trail.drops[row.pop("drops")]
        found, [match] = drops.origins(indexes), drops.match_places(indexes)
        file, _, line = (match or "").rpartition(":")
        row["twin"] = {"file": file, "line": int(line)} if match else None
    else:
        applied = trail.layers[row.pop("layer")]
        found = Origins(applied.files, applied.layer.before.shard).of(indexes)
    del row["index"]
    return each_origin(found)[0]._asdict() | row


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[len(items) * number // count] for number in range(count)]


def _shared_out(items: Sequence[Item]) -> list[tuple[Item, int]]:
    """A few from all over the corpus, each with how many samples it is to give."""
    chosen = _spread(items, SAMPLES)
    return [(item, len(range(at, SAMPLES, len(chosen)))) for at, item in enumerate(chosen)]


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else excerpt(as_text(value), 200)


def _in_words(value: Any) -> str:
    """Turns are shown as turns."""
    is_chat = isinstance(value, list) and bool(value) and all(map(is_message, value))
    return f"\n{text_of({'messages': value})}" if is_chat else as_text(value)
