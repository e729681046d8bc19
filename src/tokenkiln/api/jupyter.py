"""What a notebook shows: one progress bar, which gives way to the summary's table."""

import sys
import time
from collections.abc import Iterator
from html import escape
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from tokenkiln.base.progress import Progress, listener
from tokenkiln.base.summary import RowCounts, Summary
from tokenkiln.cli.display import describe, mix_lines, outcome_of

if TYPE_CHECKING:
    from tokenkiln.comparison.match import Comparison
    from tokenkiln.tasks.plan.recipe import Plan
    from tokenkiln.tasks.trial import Trial

_SECONDS_BETWEEN_UPDATES = 0.2
_COLUMNS = ("", "in", "out", "changed", "added", "dropped")
_last_shown: list[tuple[int, Summary]] = []
"""The cell that last ran a recipe, and the summary that it shows already."""


def _shell() -> Any:
    """None outside IPython, which is never imported only to ask."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def is_notebook() -> bool:
    return hasattr(_shell(), "kernel")


class RunDisplay(Progress):
    """Plain HTML, so that it needs no widget and is saved with the notebook."""

    def __init__(self) -> None:
        self._stages: dict[str, tuple[int, int]] = {}
        self._updated_at = 0.0

    def __enter__(self) -> Self:
        self._handle = _display(_bar("starting", 0, 0), display_id=True)
        self._token = listener.set(self)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        listener.reset(self._token)
        if failure:
            self._handle.update({"text/plain": "Stopped. Finished work is kept."}, raw=True)

    def begin(self, stage: str, tasks: int, size: int) -> None:
        self._stages[stage] = 0, tasks
        self._show(stage)

    def advance(self, stage: str, size: int, was_cached: bool) -> None:
        done, tasks = self._stages[stage]
        self._stages[stage] = done + 1, tasks
        if time.monotonic() - self._updated_at > _SECONDS_BETWEEN_UPDATES:
            self._show(stage)

    def finish(self, summary: Summary, seconds: float) -> None:
        self._handle.update(_summary(summary, f" ({seconds:.1f} s)"), raw=True)
        _last_shown[:] = [(_shell().execution_count, summary)]

    def _show(self, stage: str) -> None:
        self._updated_at = time.monotonic()
        self._handle.update(_bar(stage, *self._stages[stage]), raw=True)


def use_plain_displays() -> None:
    """A cell that ends in one of our results shows what the command would, not a model's repr."""
    if not is_notebook():
        return
    formatter = _shell().display_formatter.ipython_display_formatter
    for module, name, show in (
        ("tokenkiln.base.summary", "Summary", _show_summary),
        ("tokenkiln.tasks.plan.recipe", "Plan", _show_plan),
        ("tokenkiln.tasks.trial", "Trial", _show_trial),
        ("tokenkiln.comparison.match", "Comparison", _show_comparison),
    ):
        formatter.for_type_by_name(module, name, show)


def _display(forms: dict[str, str], **options: Any) -> Any:
    return import_module("IPython.display").display(forms, raw=True, **options)


def _show_summary(summary: Summary) -> None:
    cell = _shell().execution_count
    if not any(number == cell and shown is summary for number, shown in _last_shown):
        _display(_summary(summary))


def _show_plan(plan: "Plan") -> None:
    from tokenkiln.cli.commands.plan import plan_text

    print(plan_text(plan))


def _show_trial(trial: "Trial") -> None:
    from tokenkiln.cli.comparisons import print_trial

    print_trial(trial, str)


def _show_comparison(comparison: "Comparison") -> None:
    from tokenkiln.cli.comparisons import print_comparison

    print_comparison(comparison)


def _bar(stage: str, done: int, tasks: int) -> dict[str, str]:
    words = f"{stage} {done:,}/{tasks:,}" if tasks else stage
    filled = f' value="{done}" max="{tasks}"' if tasks else ""
    return {"text/html": f"<progress{filled}></progress> {escape(words)}", "text/plain": words}


def _summary(summary: Summary, time_taken: str = "") -> dict[str, str]:
    parts = summary.parts.values() or [summary]
    last = outcome_of(summary) + time_taken
    sections = [_section(part, outcome_of(part) if summary.parts else last) for part in parts]
    # Jupyter would typeset what stands between a user's dollar signs.
    page = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(sections)}</div>'
    return {"text/html": page, "text/plain": last}


def _section(summary: Summary, title: str) -> str:
    records = summary.records
    total = RowCounts(
        name="records",
        rows_in=records.read,
        rows_out=records.kept,
        added=records.added,
        dropped=records.dropped,
    )
    named = [(f"source {source.name}", source) for source in summary.sources]
    named += [(step.name, step) for step in summary.steps]
    rows = [_row("th", _COLUMNS), *(_counts(*pair) for pair in named), _counts("records", total)]
    notes = "<br>".join(map(escape, _notes(summary)))
    return f"<p><b>{escape(title)}</b></p><table>{''.join(rows)}</table><p>{notes}</p>"


def _counts(name: str, counts: RowCounts) -> str:
    effects = getattr(counts, "changed", 0), counts.added, counts.dropped
    figures = counts.rows_in, counts.rows_out, *(effect or "" for effect in effects)
    return _row("td", (name, *map(describe, figures)))


def _row(tag: str, cells: tuple[str, ...]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _notes(summary: Summary) -> Iterator[str]:
    for source in summary.sources:
        if words := source.reading and source.reading.in_words():
            yield f"{source.name}: {words}"
    for name, figures in summary.splits.items():
        yield f"{name}: {describe(figures)}"
    yield from mix_lines(summary.details.get("mix", {}))
    stages = [counts for name, counts in summary.stages.items() if name != "steps"]
    yield f"jobs: {sum(s.built for s in stages):,} built, {sum(s.cached for s in stages):,} cached"
    yield from summary.changes.lines() if summary.changes else ()
    yield from (f"warning: {warning}" for warning in summary.warnings)
    if summary.report:
        yield f"report: {summary.report}"
