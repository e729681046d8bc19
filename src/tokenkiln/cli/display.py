"""Progress bars and the closing summary, on stderr."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import shorten
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from tokenkiln.base.progress import Progress, listener
from tokenkiln.base.summary import RowCounts, StepCounts, Summary

_SOURCES, _LINE = 8, 240
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain_console(*, stderr: bool) -> Console:
    """Without markup, so that brackets in a user's text stay text."""
    plain: dict[str, Any] = dict.fromkeys(("markup", "highlight", "emoji", "force_jupyter"), False)
    return Console(stderr=stderr, soft_wrap=True, **plain)


def printable(text: str) -> str:
    """Text with the characters that would drive a terminal spelled out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        speed = task.finished_speed or task.speed
        if not speed:
            return Text("")
        return Text(
            f"{decimal(int(speed))}/s" if task.fields["in_bytes"] else f"{speed:.1f} tasks/s"
        )


class _Bars(Progress):
    """Live bars on a terminal. In a log, a line for each tenth of a long stage."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.display = bars.Progress(
            bars.TextColumn("{task.description:<10}", markup=False),
            bars.BarColumn(),
            bars.TextColumn("{task.fields[done]}/{task.fields[tasks]}"),
            _Rate(),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self.rows: dict[str, bars.Task] = {}

    def begin(self, stage: str, tasks: int, size: int) -> None:
        if stage in self.rows:
            self.display.remove_task(self.rows[stage].id)
        self.display.add_task(stage, total=size or tasks, done=0, tasks=tasks, in_bytes=size > 0)
        self.rows[stage] = self.display.tasks[-1]

    def advance(self, stage: str, size: int, was_cached: bool) -> None:
        row = self.rows[stage]
        done, tasks = row.fields["done"] + 1, row.fields["tasks"]
        self.display.update(row.id, advance=size if row.fields["in_bytes"] else 1, done=done)
        is_next_tenth = done * 10 // tasks > (done - 1) * 10 // tasks
        if not self.console.is_terminal and is_next_tenth and (row.elapsed or 0) > 2:
            pace = f", {_Rate().render(row)}, {row.time_remaining or 0:.0f} s left"
            self.console.print(f"{stage}: {done}/{tasks}{pace if row.speed else ''}")


@contextmanager
def progress_bars() -> Iterator[None]:
    shown = _Bars(plain_console(stderr=True))
    token = listener.set(shown)
    try:
        if shown.console.is_terminal:
            shown.display.start()
        yield
    finally:
        if shown.console.is_terminal:
            shown.display.stop()
        listener.reset(token)


def describe(value: Any) -> str:
    """Nested figures on one line."""
    if isinstance(value, Mapping):
        return ", ".join(
            f"{name} ({describe(inner)})"
            if isinstance(inner, Mapping)
            else f"{name} {describe(inner)}"
            for name, inner in value.items()
            if inner != {}
        )
    return f"{value:,}" if type(value) is int else printable(str(value))


def print_summary(summary: Summary, seconds: float) -> None:
    console = plain_console(stderr=True)
    for name, part in summary.parts.items():
        console.print(printable(f"== {name}"), style="bold")
        _print_run(console, part)
        console.print(f"{outcome_of(part)}\n")
    if not summary.parts:
        _print_run(console, summary)
    console.print(f"{outcome_of(summary)} ({seconds:.1f} s)", style="bold")


def outcome_of(summary: Summary) -> str:
    verb = "Wrote" if summary.stages["publish"].built else "Nothing changed in"
    return printable(f"{verb} {summary.output}")


def _print_run(console: Console, summary: Summary) -> None:
    for verb in ("built", "cached"):
        counts = {name: getattr(stage, verb) for name, stage in summary.stages.items()}
        if done := {name: count for name, count in counts.items() if count and name != "steps"}:
            console.print(f"{verb}: {describe(done)}", style="dim")
    print_counts(console, summary.sources, summary.steps)
    figures = {"records": summary.records.model_dump(exclude_defaults=True), **summary.splits}
    for name, value in (figures | summary.details).items():
        if name == "mix":
            console.print("\n".join(mix_lines(value)))
        elif value != {}:
            line = f"{printable(name)}: {describe(value)}"
            console.print(line if name in figures else shorten(line, _LINE, placeholder=" …"))
    for line in summary.changes.lines() if summary.changes else ():
        console.print(f"  {printable(line)}")
    for warning in summary.warnings:
        console.print(f"warning: {printable(warning)}", style="yellow")
    if summary.report:
        console.print(f"report: {printable(summary.report)}")


def mix_lines(mix: Mapping[str, Any], phase: str = "") -> Iterator[str]:
    """A mix has figures for each source or value, or else such a mix for each phase."""
    for name, figures in mix.items():
        if any(isinstance(inner, Mapping) for inner in figures.values()):
            yield from mix_lines(figures, f" in {name}")
            continue
        line = f"mix {name}{phase}: {figures['share']:.1%} (weight {figures['weight']:.1%})"
        line += f", {figures['tokens']:,} tokens"
        if "epochs" in figures:
            line += f", {figures['epochs']:.2f} epochs"
        if figures.get("total_epochs") != figures.get("epochs") and phase:
            line += f" ({figures['total_epochs']:.2f} so far)"
        yield printable(line)


def print_counts(
    console: Console, sources: Sequence[RowCounts], steps: Sequence[StepCounts]
) -> None:
    for source in sources[:_SOURCES]:
        words = source.reading and source.reading.in_words()
        reading = f" ({words})" if words else ""
        console.print(printable(f"source {source.name}: {in_and_out(source)}{reading}"))
    if len(sources) > _SOURCES:
        console.print(f"and {len(sources) - _SOURCES:,} more sources")
    for step in steps:
        console.print(step_line(step))


def step_line(step: StepCounts) -> str:
    effects = {"changed": step.changed, "added": step.added, "dropped": step.dropped}
    done = describe({name: rows for name, rows in effects.items() if rows})
    name = step.key if step.key == step.name else f"{step.key} {step.name}"
    return printable(f"{name}: {in_and_out(step)}{', ' * bool(done)}{done}")


def in_and_out(counts: RowCounts) -> str:
    return f"{counts.rows_in:,} -> {counts.rows_out:,}"
