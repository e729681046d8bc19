"""What `try` and `diff` print. Changes are marked as in `git diff --word-diff`."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from tokenkiln.ask.text_diff import excerpt
from tokenkiln.cli.display import describe, plain_console, print_counts, printable, step_line
from tokenkiln.cli.inspection import trained_text
from tokenkiln.report.templates import figure
from tokenkiln.store.stages import Facts

if TYPE_CHECKING:
    from tokenkiln.comparison.match import Comparison
    from tokenkiln.tasks.trial import Trial

_MARKS = {"same": ("{}", ""), "old": ("[-{}-]", "red"), "new": ("{{+{}+}}", "green")}
_SHOWN = 200


def print_trial(trial: "Trial", shown: Callable[[str], str]) -> None:
    console = plain_console(stderr=False)

    def place(row: Facts) -> str:
        return f"{shown(row['file'])}, line {row['line']}"

    def of(key: str, listed: list[Facts]) -> list[Facts]:
        return [item for item in listed if item["step"] == key]

    print_counts(console, trial.sources, ())
    for step in trial.steps:
        console.print(f"\n{step_line(step)}", style="bold")
        for measure in of(step.key, trial.measures):
            console.print(printable(f"  {measure['column']}: {_distribution(measure)}"))
        for change in of(step.key, trial.changes):
            for column in change["columns"]:
                print_quote(console, f"  {place(change)}, {column['column']}", column)
        _print_reasons(console, of(step.key, trial.reasons), place)
    if others := of("", trial.reasons):
        console.print("\nDropped by the readers and the flow", style="bold")
        _print_reasons(console, others, place)
    for text in trial.written[:1]:
        console.print("\nThe first row that is left", style="bold")
        console.print(printable(text))
    for part in (part for record in trial.rendered for part in record):
        has_loss = any(is_trained for _, is_trained in part["runs"])
        title = f"\nA rendered {part['part'] or 'record'}, {part['tokens']:,} token(s)"
        console.print(Text(title, "bold"), *(["with loss on", trained_text("this")] * has_loss))
        runs = ((printable(text), is_trained) for text, is_trained in part["runs"])
        console.print(Text.assemble(*(trained_text(t) if trained else t for t, trained in runs)))
    console.print(f"\nrecords: {describe(trial.records.model_dump(exclude_defaults=True))}")
    for warning in trial.warnings:
        console.print(f"warning: {printable(warning)}", style="yellow")


def _print_reasons(console: Console, reasons: list[Facts], place: Callable[[Facts], str]) -> None:
    for reason in reasons:
        words = reason["condition"] or reason["words"]
        console.print(printable(f"  {reason['reason']} ({reason['count']:,}): {words}"))
        for row in reason["samples"]:
            notes = [f"{name} {value}" for name, value in row.get("values", {}).items()]
            notes += [f"must be {row['bound']}"] if row.get("limit") else []
            notes += [f"resembles {place(row['twin'])}"] if row["twin"] else []
            print_quote(
                console,
                "; ".join([f"    {place(row)}", *notes, *filter(None, [row["error"]])]),
                row,
            )


def _distribution(measure: Facts) -> str:
    if "labels" in measure:
        return describe(dict(measure["labels"]))
    return ", ".join(f"{name} {figure(measure[name])}" for name in ("least", "median", "most"))


def print_comparison(comparison: "Comparison") -> None:
    console = plain_console(stderr=False)
    for line in comparison.settings:
        console.print(printable(line), style="dim")
    for kind, samples in comparison.samples.items():
        count = getattr(comparison, kind)
        if samples:
            console.print(f"\n{kind}: {count:,}", style="bold")
        for row in samples:
            name = f" ({known})" if (known := row["id"] or row["origin"]) else ""
            for cell in row.get("columns") or [row]:
                column = f", {cell['column']}" if "column" in cell else ""
                print_quote(console, f"  {row['record']}{name}{column}", cell)
        if samples and count > len(samples):
            console.print(f"  and {count - len(samples):,} more")
    for title, changes in (("source", comparison.by_source), ("reason", comparison.by_reason)):
        if shown := {name: each for name, each in changes.items() if each.records or each.tokens}:
            console.print(f"\nby {title}", style="bold")
            for name, change in shown.items():
                tokens = "" if change.tokens is None else f", {change.tokens:+,} tokens"
                console.print(printable(f"  {name}: {change.records:+,} records{tokens}"))
    counts = comparison.model_dump(include={"came", "went", "changed", "same"})
    tokens = "" if comparison.tokens is None else f"; {comparison.tokens:+,} tokens"
    console.print(f"\n{', '.join(f'{count:,} {name}' for name, count in counts.items())}{tokens}")


def print_quote(console: Console, caption: str, row: Facts) -> None:
    runs = row.get("difference") or [("same", excerpt(row.get("text") or "", _SHOWN))]
    console.print(Text.assemble((f"{printable(caption)}: ", "dim"), *_marked(runs)))


def _marked(runs: Iterable[Sequence[Any]]) -> Iterable[tuple[str, str]]:
    for kind, text in runs:
        pattern, style = _MARKS[kind]
        yield pattern.format(printable(text).replace("\n", "\\n")), style
