"""The page that lists kept or dropped rows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tokenkiln.ask import browse
from tokenkiln.ask.browse import Order, Table
from tokenkiln.explore.address import TESTS, Address
from tokenkiln.explore.output import Output
from tokenkiln.records.rows import Row
from tokenkiln.report.passages import Run

PAGE_ROWS = 25
_SHOWN_CHARACTERS, _BEFORE_HIT = 300, 100


def list_page(output: Output, here: Address) -> dict[str, Any]:
    tables, chosen, number = output.tables, here.filter(), here.whole("page", 1)
    named = here.get("table") or next(iter(output.totals))
    table: Table = "dropped" if named == "dropped" else "kept"
    direction, _, column = here.get("sort").partition(".")
    order = Order(column, direction == "most") if column else None
    offset = (number - 1) * PAGE_ROWS
    rows = browse.page(tables, table, chosen, offset, PAGE_ROWS + 1, order)
    has_more, rows = len(rows) > PAGE_ROWS, rows[:PAGE_ROWS]
    total = None
    if not chosen.search or here.get("count"):  # a search's count reads every text
        [total] = browse.totals(tables, table, chosen)
    elif not has_more and (rows or not offset):
        total = {"rows": offset + len(rows), "tokens": None}
    shown = ["tokens", *output.labels[table], *chosen.between, *chosen.equal, column]
    unsearched = replace(chosen, search="")
    return {
        "table": table,
        "tests": TESTS,
        "rows": [listed(output, row, shown, chosen.search) for row in rows],
        "total": total,
        "number": number,
        "offset": offset,
        "has_more": has_more,
        "pages": total and -(-total["rows"] // PAGE_ROWS),
        "facets": {name: output.facet(table, name, unsearched) for name in output.labels[table]},
        "columns": [
            name
            for name, kind in tables.columns(table).items()
            if kind != "JSON" and name != "text"
        ],
        "figures": browse.figures(tables, table),
    }


def listed(output: Output, row: Row, shown: Iterable[str], search: str = "") -> Row:
    """With a part of its text, and the `values` to show: those, and what it was dropped by."""
    judged = (measure.column for measure, cut in output.cuts if cut.reason == row.get("reason"))
    names = [n for n in (*judged, *shown) if n not in ("file", "line", "reason", "step", "match")]
    values = {name: row[name] for name in names if row.get(name) is not None}
    return row | {"values": values, "runs": _snippet(row["text"] or "", search)}


def marked(text: str, search: str) -> list[Run]:
    parts = re.split(f"(?i)({re.escape(search)})", text) if search else [text]
    return [(at % 2 == 1, part) for at, part in enumerate(parts)]


def _snippet(text: str, search: str) -> list[Run]:
    """Around the first hit, or else its start."""
    hit = re.search(re.escape(search), text, re.IGNORECASE)
    start = max(0, hit.start() - _BEFORE_HIT) if hit else 0
    end = max(start + _SHOWN_CHARACTERS, hit.end() if hit else 0)
    part = text[start:end] if "\n" in search else re.sub(r"\n{2,}", "\n", text[start:end])
    return marked(f"{'⋯ ' * bool(start)}{part}{' ⋯' * (end < len(text))}", search)
