"""The stage that reads the few rows which a report quotes. It knows no file's name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenkiln.records.layers import Layer
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import Row
from tokenkiln.records.views import View
from tokenkiln.report.distributions import Measured
from tokenkiln.report.drops import Cull, rows_at
from tokenkiln.report.text_diff import as_text, difference, excerpt, row_text
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.store.stages import Facts, stage

SAMPLES = 3


@dataclass(frozen=True)
class DroppedSample:
    cull: Cull
    indexes: list[int]
    columns: list[str]
    """Those that decided."""
    twins: list[tuple[View, int] | None]
    """For each index, the row that it copies."""

    def quotes(self) -> list[Facts]:
        rows, quotes = self.cull.rows(self.indexes), []
        errors = {at: error for at, error in self.cull.errors() if at in self.indexes}
        for index, twin in zip(self.indexes, self.twins, strict=True):
            row = rows.get(index, "")
            quote: Facts = {"text": excerpt(_body(row)), "error": errors.get(index)}
            if isinstance(row, dict) and self.columns:
                quote["values"] = {column: _cell(value_at(row, column)) for column in self.columns}
            if twin:
                theirs = _body(rows_at(twin[0], [twin[1]]).get(twin[1], ""), twin[0])
                if theirs != (body := _body(row, twin[0])):
                    quote["difference"] = difference(theirs, body)
            quotes.append(quote)
        return quotes


@dataclass(frozen=True)
class ChangedSample:
    layer: Layer
    indexes: list[int]

    def quotes(self) -> list[Facts]:
        before, after = (
            rows_at(view, self.indexes) for view in (self.layer.before, self.layer.after)
        )
        return [{"columns": _changes(before[at], after[at])} for at in self.indexes]


@dataclass(frozen=True)
class WrittenSample:
    """The first rows of an output of rows."""

    view: View
    columns: tuple[str, ...] | None

    def quotes(self) -> list[str]:
        from tokenkiln.records.rows_in_memory import FewRows

        rows = FewRows(self.view, self.view.indexes()[:SAMPLES]).dicts(self.columns)
        return [row_text({k: excerpt(as_text(v)) for k, v in row.items()}) for row in rows]


@stage("examine", version=4, libraries=("pyarrow",))
def examine(
    out: Path,
    dropped: Sequence[DroppedSample],
    changed: Sequence[ChangedSample],
    measured: Sequence[Measured],
    written: WrittenSample | None,
) -> Facts:
    return {
        "written": written.quotes() if written else [],
        "changed": [sample.quotes() for sample in changed],
        "measured": list(map(_chart, measured)),
        "dropped": [sample.quotes() for sample in dropped],
    }


def _chart(measured: Measured) -> Facts:
    chart = measured.chart()
    examples = [e for cut in chart.get("cuts", ()) for e in (*cut["inside"], *cut["outside"])]
    for number in sorted({example["view"] for example in examples}):
        in_view, view = [e for e in examples if e["view"] == number], measured.views[number]
        rows = rows_at(view, [example["index"] for example in in_view])
        for example in in_view:
            example["text"] = excerpt(_body(rows[example["index"]], view), 300)
    return chart


def _body(row: Row | str, view: View | None = None) -> str:
    """A document's text, or else every column but the view's measures."""
    if isinstance(row, str):
        return row
    if text := next((row[name] for name in TEXT_FIELDS if isinstance(row.get(name), str)), None):
        return str(text)
    measures = {overlay.column for overlay in view.overlays if overlay.is_measure} if view else ()
    return row_text({name: value for name, value in row.items() if name not in measures})


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else excerpt(as_text(value), 60)


def _changes(before: Any, after: Any) -> list[Facts]:
    return [
        {"column": name, "difference": difference(as_text(before.get(name, "")), as_text(value))}
        for name, value in after.items()
        if name not in before or as_text(before[name]) != as_text(value)
    ][:SAMPLES]
