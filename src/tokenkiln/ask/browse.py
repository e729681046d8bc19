"""What a page asks: some rows, a histogram, the effect of a cut, and a record's loss."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tokenkiln.ask.measures import Cut, Measure, measures_of
from tokenkiln.ask.row_columns import name_in_sql
from tokenkiln.ask.scale import Scale
from tokenkiln.ask.tables import Tables
from tokenkiln.ask.tokens import sequences_of
from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.records.rows import Row

Table = Literal["kept", "dropped"]
_FIGURES = ("BIGINT", "INTEGER", "SMALLINT", "TINYINT", "DOUBLE", "FLOAT")


@dataclass(frozen=True)
class Filter:
    equal: Mapping[str, Any] = field(default_factory=dict)
    """Such as {"source": "forum", "reason": "duplicate"}."""
    between: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """Both ends are included, and None leaves one open."""
    search: str = ""
    """A phrase that the text holds, in any letter case."""


def columns(tables: Tables, table: Table) -> dict[str, str]:
    """Their types in SQL, by name."""
    described = tables.query(f"DESCRIBE {name_in_sql(table)}").to_pylist()
    return {column["column_name"]: column["column_type"] for column in described}


def figures(tables: Tables, table: Table) -> list[str]:
    """The columns that can have a histogram."""
    kinds = columns(tables, table).items()
    return [name for name, kind in kinds if kind in _FIGURES and name not in ("record", "line")]


def page(
    tables: Tables, table: Table, chosen: Filter, offset: int = 0, limit: int = 50
) -> list[Row]:
    """In the order of the records, or of the drops. A search stops once the page is full."""
    where, values = _where(tables, table, chosen)
    listed = "COLUMNS(lambda name: name != 'row')"
    sql = f"SELECT {listed} FROM {name_in_sql(table)} WHERE {where} LIMIT ? OFFSET ?"
    return list(tables.query(sql, [*values, limit, offset]).to_pylist())


def totals(tables: Tables, table: Table, chosen: Filter, by: str | None = None) -> list[Row]:
    """`rows` and `tokens`, and with `by` for each `value` of that column, the commonest first."""
    where, values = _where(tables, table, chosen)
    value = _column(tables, table, by) if by else "NULL"
    sql = (
        f"SELECT {value} AS value, count(*) AS rows, {_tokens(tables, table)} AS tokens "
        f"FROM {name_in_sql(table)} WHERE {where} {'GROUP BY 1' * bool(by)} "
        "ORDER BY 2 DESC, 1 LIMIT 1000"
    )
    return list(tables.query(sql, values).to_pylist())


def histogram(tables: Tables, column: str, chosen: Filter) -> list[Row]:
    """Bars from `low` up to `high`, with the rows and tokens that were kept and dropped."""
    names: list[Table] = ["kept", "dropped"]
    having = [name for name in names if tables.has(name) and column in figures(tables, name)]
    if not having:
        raise RecipeError(f"No table has figures in a column '{column}'.")
    selects, values = [], []
    for table in having:
        if {*chosen.equal, *chosen.between} <= columns(tables, table).keys():
            where, more = _where(tables, table, chosen)
            tokens = "tokens" if "tokens" in figures(tables, table) else "NULL::BIGINT"
            selects.append(
                f"SELECT '{table}' AS fate, {name_in_sql(column)}::DOUBLE AS v, {tokens} AS tokens "
                f"FROM {table} WHERE {where}"
            )
            values += more
    if not selects:
        return []
    rows = f"(FROM ({' UNION ALL '.join(selects)}) WHERE abs(v) < 1e300)"
    extent = "min(v), max(v), approx_quantile(v, 0.5), bool_and(v = floor(v))"
    [found] = tables.query(f"SELECT {extent} FROM {rows}", values).to_pylist()
    if None in found.values():
        return []
    scale = Scale.of(*found.values())
    bars = [
        {"low": low, "high": high, "kept": 0, "dropped": 0, "kept_tokens": 0, "dropped_tokens": 0}
        for low, high in scale.bars()
    ]
    bar = " + ".join(["0", *(f"(v >= {edge!r}::DOUBLE)::INT" for edge in scale.edges[1:-1])])
    sums = (
        f"SELECT {bar} AS bar, fate, count(*) AS n, sum(tokens) AS tokens FROM {rows} GROUP BY ALL"
    )
    for row in tables.query(sums, values).to_pylist():
        bars[row["bar"]] |= {row["fate"]: row["n"], f"{row['fate']}_tokens": row["tokens"] or 0}
    return bars


def cuts(tables: Tables) -> list[tuple[Measure, Cut]]:
    """The recipe's bounds. Empty if the workspace doesn't have the run."""
    measures = measures_of(tables.trail) if tables.trail else []
    return [(measure, cut) for measure in measures for cut in measure.cuts]


def moved(measure: Measure, cut: Cut, bound: float) -> dict[Table, Filter]:
    """With this bound: the kept rows that would go, and the dropped ones that would pass it.

    A later step may still drop the latter.
    """
    beyond = math.nextafter(bound, -math.inf if cut.side == "min" else math.inf)
    fails, passes = (None, beyond), (bound, None)
    if cut.side == "max":
        fails, passes = (beyond, None), (None, bound)  # type: ignore[assignment]
    return {
        "kept": Filter(between={measure.column: fails}),
        "dropped": Filter({"step": measure.step, "reason": cut.reason}, {measure.column: passes}),
    }


def loss(tables: Tables, split: str, record: int) -> dict[str, list[tuple[str, bool]]]:
    """For each of a record's sequences, runs of text with whether loss applies. It takes npy."""
    return {
        name: tables.decoder.runs(tokens[record], tokens.mask(record))
        for name, tokens in sequences_of(tables.dataset, split).items()
    }


def _column(tables: Tables, table: Table, name: str) -> str:
    if name not in (known := columns(tables, table)):
        raise RecipeError(f"`{table}` has no column '{name}'. {suggestion(name, known)}")
    return name_in_sql(name)


def _tokens(tables: Tables, table: Table) -> str:
    return "sum(tokens)" if "tokens" in figures(tables, table) else "NULL"


def _where(tables: Tables, table: Table, chosen: Filter) -> tuple[str, list[Any]]:
    tests = [(f"{_column(tables, table, name)} = ?", value) for name, value in chosen.equal.items()]
    for name, ends in chosen.between.items():
        signed = zip((">=", "<="), ends, strict=True)
        tests += [(f"{_column(tables, table, name)} {s} ?", n) for s, n in signed if n is not None]
    tests += [("regexp_matches(text, ?, 'il')", chosen.search)] if chosen.search else []
    return " AND ".join(test for test, _ in tests) or "true", [value for _, value in tests]
