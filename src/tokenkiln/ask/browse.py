"""What a page asks: some rows, a histogram, the effect of a cut, and a record's loss."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from tokenkiln.ask.measures import Cut, Measure, measures_of
from tokenkiln.ask.row_columns import name_in_sql
from tokenkiln.ask.scale import Scale
from tokenkiln.ask.tables import Tables
from tokenkiln.ask.tokens import sequences_of
from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.records.rows import Row

Table = Literal["kept", "dropped"]
_FIGURES = ("BIGINT", "INTEGER", "SMALLINT", "TINYINT", "DOUBLE", "FLOAT")
_PROSE = ("file", "match", "error", "shared_words")
_MOST_LABELS = 500
_KEYS = {"kept": "split, record", "dropped": "file, line, reason"}


class Order(NamedTuple):
    column: str
    is_descending: bool = False


@dataclass(frozen=True)
class Filter:
    equal: Mapping[str, Any] = field(default_factory=dict)
    """Such as {"source": "forum", "reason": "duplicate"}."""
    between: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """Both ends are included, and None leaves one open."""
    search: str = ""
    """A phrase that the text holds, in any letter case."""

    def __and__(self, other: "Filter") -> "Filter":
        """Where both name a column, the other one holds."""
        equal, between = {**self.equal, **other.equal}, {**self.between, **other.between}
        return Filter(equal, between, other.search or self.search)


def present(tables: Tables) -> list[Table]:
    return [table for table in get_args(Table) if tables.has(table)]


def figures(tables: Tables, table: Table) -> list[str]:
    """The columns that can have a histogram."""
    kinds = tables.columns(table).items()
    return [name for name, kind in kinds if kind in _FIGURES and name not in ("record", "line")]


def labels(tables: Tables, table: Table) -> list[str]:
    """The stored columns that have a few values, such as `source` and `language`."""
    kinds = tables.stored_columns(table).items()
    names = [name for name, kind in kinds if kind in ("VARCHAR", "BOOLEAN") and name not in _PROSE]
    counts = ", ".join(f"approx_count_distinct({name_in_sql(name)})" for name in names)
    found = zip(names, tables.query(f"SELECT {counts} FROM {table}").columns, strict=True)
    return [
        name
        for name, count in found
        if 1 < count[0].as_py() <= _MOST_LABELS or name in ("source", "reason")
    ]


def page(
    tables: Tables,
    table: Table,
    chosen: Filter,
    offset: int = 0,
    limit: int = 50,
    order: Order | None = None,
) -> list[Row]:
    """With the text, and the columns that are stored, filtered or sorted by.

    Without an order, it is that of the records or the drops, and a search stops at a full page.
    """
    where, values = _where(tables, table, chosen)
    names = [*tables.stored_columns(table), *chosen.equal, *chosen.between, "text"]
    end = f"LIMIT {limit:d} OFFSET {offset:d}"
    if order:
        # A sort would read every row's text. So it finds the page, and a second query reads that.
        column = _column(tables, table, order.column)
        keys = f"{column}, {_KEYS[table]}"
        by = f"ORDER BY {column} {'DESC' * order.is_descending}, {_KEYS[table]}"
        found = tables.query(f"SELECT hash({keys}) FROM {table} WHERE {where} {by} {end}", values)
        if not len(found):
            return []
        where += (
            f" AND hash({keys}) IN ({', '.join(f'{n}::UBIGINT' for n in found[0].to_pylist())})"
        )
        names, end = [*names, order.column], f"{by} LIMIT {len(found)}"
    listed = ", ".join(map(name_in_sql, dict.fromkeys(names)))
    sql = f"SELECT {listed} FROM {table} WHERE {where} {end}"
    return list(tables.query(sql, values).to_pylist())


def totals(tables: Tables, table: Table, chosen: Filter, by: str | None = None) -> list[Row]:
    """`rows`, and the `tokens` of the `tokenised` ones. With `by`, for each `value` of it."""
    where, values = _where(tables, table, chosen)
    value = _column(tables, table, by) if by else "NULL"
    tokens = _tokens(tables, table)
    sql = (
        f"SELECT {value} AS value, count(*) AS rows, "
        f"sum({tokens}) AS tokens, count({tokens}) AS tokenised "
        f"FROM {name_in_sql(table)} WHERE {where} {'GROUP BY 1' * bool(by)} "
        "ORDER BY 2 DESC, 1 LIMIT 1000"
    )
    return list(tables.query(sql, values).to_pylist())


def histogram(
    tables: Tables, column: str, chosen: Filter, bounds: Sequence[float] = ()
) -> list[Row]:
    """Bars from `low` up to `high`, with the rows and tokens that were kept and dropped."""
    having = [table for table in present(tables) if column in figures(tables, table)]
    if not having:
        raise RecipeError(f"No table has figures in a column '{column}'.")
    selects, values = [], []
    for table in having:
        if {*chosen.equal, *chosen.between} <= tables.columns(table).keys():
            where, more = _where(tables, table, chosen)
            tokens = _tokens(tables, table)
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
    least, most, median, is_whole = found.values()
    scale = Scale.of(least, most, median, is_whole, bounds)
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
    """The recipe's bounds. Those of steps take the workspace."""
    measures = measures_of(tables.trail) if tables.trail else []
    kind, recipe = tables.dataset.manifest["kind"], tables.dataset.manifest.get("recipe", {})
    # In the other flows of conversations, `tokens` is not the length that is judged.
    if kind == "sft" and recipe.get("too_long") == "drop" and recipe.get("max_tokens"):
        longest = Cut("too_long", "max", recipe["max_tokens"], ("max_tokens",))
        measures.append(Measure("", "tokens", [longest]))
    return [(measure, cut) for measure in measures for cut in measure.cuts]


def moved(measure: Measure, cut: Cut, bound: float) -> dict[Table, Filter]:
    """With this bound: the kept rows that would go, and the dropped ones that would pass it.

    Another rule may still drop the latter.
    """
    outward = -math.inf if cut.side == "min" else math.inf
    # One reason may stand for both ends, and a row past the other one stays dropped.
    others = (other.bound for other in measure.cuts if other.side != cut.side)
    inner = next(others, None) if cut.bound is None else math.nextafter(cut.bound, outward)
    fails, passes = (None, math.nextafter(bound, outward)), (bound, inner)
    ends: list[tuple[float | None, float | None]] = [fails, passes]
    if cut.side == "max":
        ends = [(second, first) for first, second in ends]
    by_step = {"step": measure.step} if measure.step else {}
    by_source = {}
    # A source's own step sees no other's rows. Those of an earlier output keep its sources' names.
    if measure.step.startswith("sources.") and not any(measure.layers[0].files.indexes):
        by_source = {"source": measure.layers[0].files.source}
    return {
        "kept": Filter(by_source, {measure.column: ends[0]}),
        "dropped": Filter(by_source | by_step | {"reason": cut.reason}, {measure.column: ends[1]}),
    }


def loss(tables: Tables, split: str, record: int) -> dict[str, list[tuple[str, bool]]]:
    """For each of a record's sequences, runs of text with whether loss applies. It takes npy."""
    return {
        name: tables.decoder.runs(tokens[record], tokens.mask(record))
        for name, tokens in sequences_of(tables.dataset, split).items()
    }


def _column(tables: Tables, table: Table, name: str) -> str:
    if name not in (known := tables.columns(table)):
        raise RecipeError(f"`{table}` has no column '{name}'. {suggestion(name, known)}")
    return name_in_sql(name)


def _tokens(tables: Tables, table: Table) -> str:
    return "tokens" if "tokens" in figures(tables, table) else "NULL::BIGINT"


def _where(tables: Tables, table: Table, chosen: Filter) -> tuple[str, list[Any]]:
    tests = [(f"{_column(tables, table, name)} = ?", value) for name, value in chosen.equal.items()]
    for name, ends in chosen.between.items():
        signed = zip((">=", "<="), ends, strict=True)
        tests += [(f"{_column(tables, table, name)} {s} ?", n) for s, n in signed if n is not None]
    tests += [("regexp_matches(text, ?, 'il')", chosen.search)] if chosen.search else []
    return " AND ".join(test for test, _ in tests) or "true", [value for _, value in tests]
