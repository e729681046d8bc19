"""The page of a measure: its histogram, and what another bound would keep and drop."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from tokenkiln.ask import browse
from tokenkiln.ask.browse import Filter, Order, Table
from tokenkiln.ask.measures import Cut, Measure
from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.explore.address import TESTS, Address, plain
from tokenkiln.explore.listing import listed
from tokenkiln.explore.output import Output

_EXAMPLES = 4


def measure_page(output: Output, here: Address) -> dict[str, Any]:
    if not (figures := output.figures()):
        raise RecipeError("This output has no figures. Add a step such as `measure: words`.")
    by_reason = output.facet("dropped", "reason", Filter()) if "dropped" in output.totals else []
    counts = {total["value"]: total["rows"] for total in by_reason}
    dropped = Counter(dict.fromkeys(figures, 0))
    for column, reason in {(measure.column, cut.reason) for measure, cut in output.cuts}:
        if column in dropped:
            dropped[column] += counts.get(reason, 0)
    column = here.get("measure") or dropped.most_common(1)[0][0]
    here = here.changed({"measure": column})
    choices, chosen = _choices(output, column), _shared_filter(output, here)
    bounds = [cut.bound for _, cut in choices if cut.bound is not None]
    first = next(iter(output.totals))
    labels = [name for name in output.labels[first] if name in _shared_columns(output)]
    return effect_page(output, here) | {
        "page": here,
        "tests": TESTS,
        "measures": dropped.most_common(),
        "choices": [(measure.step, cut, (measure, cut) in output.cuts) for measure, cut in choices],
        "bars": browse.histogram(output.tables, column, chosen, bounds),
        "is_whole": _is_whole(output, column),
        "facets": {name: output.facet(first, name, chosen) for name in labels},
    }


def effect_page(output: Output, here: Address) -> dict[str, Any]:
    """The part of the page that follows the bound."""
    choices = _choices(output, column := here.get("measure"))
    number = min(here.whole("cut"), len(choices) - 1)
    (measure, cut), bound = choices[number], here.number("bound")
    bound = cut.bound if bound is None else bound
    facts: dict[str, Any] = {"column": column, "number": number, "cut": cut, "bound": plain(bound)}
    if bound is None:
        return facts
    is_new, step = (measure, cut) not in output.cuts, measure.step
    moved, chosen = browse.moved(measure, cut, bound), _shared_filter(output, here)
    sides = {
        table: _side(output, here, table, cut, chosen & moved[table])
        for table in output.totals
        if table == "kept" or not is_new
        if all(chosen.equal.get(name, value) == value for name, value in moved[table].equal.items())
    }
    if is_new and (kept := sides.get("kept")):
        valued = chosen & Filter(between={column: (-math.inf, None)})
        [total] = browse.totals(output.tables, "kept", valued)
        facts["without_value"] = kept["whole"]["rows"] - total["rows"]
    lines = [cut.recipe_line(bound, measure.cuts)]
    if is_new:  # the index's count is no column that a step can see
        lines = [f"- {line}" for line in ["measure: tokens"] * (column == "tokens") + lines]
    return facts | {"sides": sides, "is_new": is_new, "step": step, "line": "\n".join(lines)}


def _side(output: Output, here: Address, table: Table, cut: Cut, moved: Filter) -> dict[str, Any]:
    """The rows that would leave the table, and those of them that lie nearest to the new bound."""
    tables, column = output.tables, here.get("measure")
    if column not in browse.figures(tables, table):
        return {}
    [total] = browse.totals(tables, table, moved)
    [whole] = browse.totals(tables, table, _shared_filter(output, here))
    order = Order(column, is_descending=(cut.side == "min") == (table == "kept"))
    rows = browse.page(tables, table, moved, 0, _EXAMPLES, order) if total["rows"] else []
    if _is_whole(output, column):  # for the list's filter to read well
        least, most = moved.between[column]
        ends = least and math.ceil(least), most and math.floor(most)
        moved = replace(moved, between={**moved.between, column: ends})
    sort = f"{'most' if order.is_descending else 'least'}.{column}"
    return {
        "total": total,
        "whole": whole,
        "rows": [listed(output, row, [column, "tokens"]) for row in rows],
        "address": here.to("", table=table, sort=sort).filtered(moved),
    }


def _choices(output: Output, column: str) -> list[tuple[Measure, Cut]]:
    """The recipe's cuts, then a new one for each side that has none."""
    if column not in output.figures():
        raise RecipeError(f"There is no measure '{column}'. {suggestion(column, output.figures())}")
    found = [(measure, cut) for measure, cut in output.cuts if measure.column == column]
    for side in ("min", "max"):
        if all(cut.side != side for _, cut in found):
            found.append((Measure("", column), Cut(column, side, None, ("keep", column, side))))
    return found


def _shared_columns(output: Output) -> set[str]:
    return set.intersection(*(set(output.tables.columns(table)) for table in output.totals))


def _shared_filter(output: Output, here: Address) -> Filter:
    return here.filter(_shared_columns(output) - {here.get("measure")})


def _is_whole(output: Output, column: str) -> bool:
    return all("INT" in output.tables.columns(table).get(column, "INT") for table in output.totals)
