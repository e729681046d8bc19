"""What `query` and `why` print."""

import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from tokenkiln.ask.row_text import as_text
from tokenkiln.cli.comparisons import print_quote
from tokenkiln.cli.display import describe, plain_console, printable
from tokenkiln.records.columns import to_values
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.report.reasons import WORDS

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.ask.why import Fate

_SHOWN_ROWS, _CELL_CHARACTERS, _SHOWN_RECORDS = 200, 100, 20


def print_json(value: Any, end: str = "\n") -> None:
    def plain(value: Any) -> Any:
        return float(value) if isinstance(value, Decimal) else as_json(value)

    sys.stdout.buffer.write(dump_json(value, plain) + end.encode())


def print_json_rows(table: "pa.Table") -> None:
    names: list[str] = []
    for name in table.column_names:  # a join may give two columns one name
        while name in names:
            name += "_"
        names.append(name)
    sys.stdout.buffer.write(b"[")
    for number, row in enumerate(_rows(table), 1):
        print_json(dict(zip(names, row, strict=True)), ",\n" * (number < len(table)))
    sys.stdout.buffer.write(b"]\n")


def print_rows(table: "pa.Table") -> None:
    rows = list(islice(_rows(table), _SHOWN_ROWS))
    lines = [list(map(_cell, row)) for row in [table.column_names, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_figure = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(widths))]
    console = plain_console(stderr=False)
    for number, line in enumerate(lines if widths else ()):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = zip(line, gaps, is_figure, strict=True)
        shown = "  ".join(gap + cell if is_right else cell + gap for cell, gap, is_right in cells)
        console.print(shown.rstrip(), style=None if number else "bold")
    if len(table) > len(rows):
        console.print(f"and {len(table) - len(rows):,} more rows. --json prints all.", style="dim")


def print_fate(fate: "Fate") -> None:
    console = plain_console(stderr=False)
    outcome = "; ".join(
        f"{split}[{', '.join(map(str, records[:_SHOWN_RECORDS]))}"
        f"{', …' * (len(records) > _SHOWN_RECORDS)}]"
        for split, records in fate.splits.items()
    )
    if fate.reason:
        outcome = fate.reason + (f", by {fate.step}" if fate.step else "")
        outcome += f", in the run that wrote {fate.dropped_in}" if fate.dropped_in else ""
    title = f"{fate.file}:{fate.line} was {fate.fate}{': ' * bool(outcome)}{outcome}"
    console.print(printable(title), style="bold")
    if not fate.step and fate.reason in WORDS:
        console.print(WORDS[fate.reason])
    for step in fate.steps:
        effects = [describe(step.measured)] if step.measured else []
        effects += [f"became {step.made:,} row(s)"] if step.made else []
        effects += [f"dropped as {step.dropped}"] if step.dropped else []
        said = "; ".join(effects) or ("changed" if step.changed else "passed")
        console.print(printable(f"{step.step} {step.name}: {said}"))
        for change in step.changed:
            print_quote(console, f"  {change.column}", {"difference": change.difference})
    for drop in fate.drops:
        seen = {name for step in fate.steps for name in step.measured}
        notes = [f"matches {drop.match}" if drop.match else drop.error]
        notes += [describe({k: v for k, v in drop.measures.items() if k not in seen})]
        print_quote(console, "; ".join(filter(None, [drop.reason, *notes])), {"text": drop.text})


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        plain_console(stderr=True).print(f"warning: {printable(warning)}", style="yellow")


def _rows(table: "pa.Table") -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(1024):
        yield from zip(*map(to_values, batch.columns), strict=True)


def _cell(value: Any) -> str:
    text = "" if value is None else as_text(value) if isinstance(value, list | dict) else str(value)
    text = text if len(text) <= _CELL_CHARACTERS else f"{text[:_CELL_CHARACTERS]}…"
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
