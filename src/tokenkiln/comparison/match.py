"""Which records came, went and changed between two outputs. What it remembers is on disk."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from tokenkiln.ask.row_columns import text_in_sql
from tokenkiln.ask.row_text import as_text, columns_text
from tokenkiln.ask.tables import Tables, open_database
from tokenkiln.ask.text_diff import difference, excerpt
from tokenkiln.ask.tokens import without_ids
from tokenkiln.base.differences import changed_settings
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.summary import Changes
from tokenkiln.comparison.pairing import Database, insert, pair_up
from tokenkiln.comparison.records import Compared, StoredRecord
from tokenkiln.output.dataset import Dataset
from tokenkiln.store.stages import Facts

_TABLES = """
CREATE TABLE digests (side INT, number BIGINT, split TEXT, record BIGINT, digest BLOB);
CREATE TABLE origins (
    side INT, split TEXT, record BIGINT, source TEXT, file TEXT, line BIGINT, tokens BIGINT
);
CREATE TABLE drops (side INT, file TEXT, line BIGINT, reason TEXT);
CREATE TABLE same_files (file TEXT);
CREATE TABLE pairs (old BIGINT, new BIGINT);
CREATE VIEW records AS SELECT *, coalesce(file IN (FROM same_files), false) AS is_same_file
FROM digests LEFT JOIN origins USING (side, split, record);
"""
# Of n equal records on one side and m on the other, n - m have no equal. They are the ones whose
# origins the other side lacks, or else the last.
_UNEQUAL = """
CREATE TABLE unequal AS WITH shared AS (
    SELECT *, count(DISTINCT side) OVER (PARTITION BY digest, split, file, line) AS sides
    FROM records
), numbered AS (
    SELECT *, row_number() OVER (PARTITION BY digest, split, side ORDER BY sides DESC, number)
        AS nth FROM shared
)
SELECT * EXCLUDE (sides, nth) FROM numbered
QUALIFY count(*) OVER (PARTITION BY digest, split, nth) = 1
"""
_BY_SOURCE = """
SELECT source, sum(2 * side - 1), sum((2 * side - 1) * tokens) FROM origins GROUP BY ALL ORDER BY 1
"""
# A record that went has the reason for which the later run dropped its row, and the reverse.
_BY_REASON = """
WITH other AS (SELECT 1 - side AS side, file, line, max(reason) AS reason FROM drops GROUP BY ALL),
kept AS (SELECT DISTINCT 1 - side AS side, file, line, true AS is_kept FROM origins),
moved AS (
    SELECT 2 * side - 1 AS sign, tokens, CASE
        WHEN NOT is_same_file THEN 'source_changed'
        ELSE coalesce(reason, if(is_kept, 'copies_or_parts', 'unknown'))
    END AS reason
    FROM unequal LEFT JOIN other USING (side, file, line) LEFT JOIN kept USING (side, file, line)
)
SELECT reason, sum(sign), sum(sign * tokens) FROM moved GROUP BY ALL
ORDER BY abs(sum(sign * coalesce(tokens, 1))) DESC, reason
"""


class Change(BaseModel):
    """The later output's figures less the earlier one's."""

    records: int
    tokens: int | None


class Comparison(BaseModel):
    """What `tokenkiln diff --json` prints. A record that moved to another split has changed."""

    came: int
    went: int
    changed: int
    same: int
    tokens: int | None = None
    """The change, if both outputs have tokens."""
    by_source: dict[str, Change] = {}
    by_reason: dict[str, Change] = {}
    """Each adds up to the whole change. They are empty unless both outputs have an index."""
    settings: list[str]
    samples: dict[str, list[Facts]]


def compare_outputs(before: Dataset, after: Dataset, by: str | None, samples: int) -> Comparison:
    with TemporaryDirectory() as folder, open_database(scratch := Path(folder)) as database:
        sides = _sides(before, after, scratch, by)
        database.execute(_TABLES)
        have_origins = [_load(database, side, output) for side, output in enumerate(sides)]
        earlier = _source_files(before)
        same = ([name] for name, file in _source_files(after).items() if earlier.get(name) == file)
        insert(database, "same_files", same)
        database.execute(_UNEQUAL)
        if _count(database, "unequal WHERE side = 0") and _count(
            database, "unequal WHERE side = 1"
        ):
            pair_up(database, sides, by)
        went, came = (_count(database, f"unequal WHERE side = {side}") for side in (0, 1))
        changed = _count(database, "pairs")
        recipes = (output.manifest.get("recipe", {}) for output in (before, after))
        comparison = Comparison(
            came=came,
            went=went,
            changed=changed,
            same=_count(database, "digests WHERE side = 1") - came - changed,
            settings=Changes(settings=changed_settings(*recipes)).lines(),
            samples=_samples(database, sides, by, samples),
        )
        totals = [_tokens(output) for output in (before, after)]
        comparison.tokens = totals[1] - totals[0] if all(totals) else None
        if all(have_origins):
            _break_down(database, comparison)
        return comparison


def _load(database: Database, side: int, output: Compared) -> bool:
    """Its records' digests, and what its tables say. False if it has no index."""
    listed = ((side, n, r.split, r.index, r.digest()) for n, r in enumerate(output.records()))
    insert(database, "digests", listed)
    with Tables(output.dataset) as tables:
        tokens = "tokens" if _tokens(output.dataset) else "NULL"
        for table, target, columns in (
            ("kept", "origins", f"split, record, source, file, line, {tokens}"),
            ("dropped", "drops", "file, line, reason"),
        ):
            if tables.has(table):
                path = text_in_sql(output.scratch / f"{table}.parquet")
                tables.query(f"COPY (SELECT {side}, {columns} FROM {table}) TO {path}")
                database.execute(f"INSERT INTO {target} FROM read_parquet({path})")
        return tables.has("kept")


def _source_files(output: Dataset) -> dict[str, Any]:
    sources = output.manifest.get("sources", ())
    return {file["file"]: file for source in sources for file in source.get("files", ())}


def _tokens(output: Dataset) -> int:
    return sum(split.get("tokens", 0) for split in output.manifest["splits"].values())


def _break_down(database: Database, comparison: Comparison) -> None:
    def changes(sql: str) -> dict[str, Change]:
        return {
            name: Change(records=records, tokens=None if comparison.tokens is None else tokens)
            for name, records, tokens in database.sql(sql).fetchall()
        }

    comparison.by_source, comparison.by_reason = changes(_BY_SOURCE), changes(_BY_REASON)
    if comparison.tokens is not None:
        explained = sum(change.tokens or 0 for change in comparison.by_reason.values())
        if rest := comparison.tokens - explained:
            comparison.by_reason["changed"] = Change(records=0, tokens=rest)


def _sides(before: Dataset, after: Dataset, scratch: Path, by: str | None) -> list[Compared]:
    sides = [Compared(before, scratch), Compared(after, scratch)]
    rows, tokens = all(side.has_rows for side in sides), all(side.has_tokens for side in sides)
    if not (rows or tokens):
        raise RecipeError(
            f"{before.path} and {after.path} hold their records in no format in common. "
            "Give both recipes jsonl or npy among their `formats`."
        )
    ids = not tokens and all(side.suffixes == {".parquet"} for side in sides)
    sides = [Compared(side.dataset, scratch, rows, tokens, ids) for side in sides]
    for side in sides if by else ():
        if not any(record.name(by) for record in side.records()):
            raise RecipeError(
                f"No record of {side.dataset.path} has the column '{by}'. "
                "Add it to `keep_columns`, with jsonl among the `formats`."
            )
    return sides


def _count(database: Database, rows: str) -> int:
    return int(database.sql(f"SELECT count(*) FROM {rows}").fetchall()[0][0])


def _samples(
    database: Database, sides: list[Compared], by: str | None, most: int
) -> dict[str, list[Facts]]:
    def first(rows: str) -> list[tuple[int, int]]:
        return database.sql(f"SELECT {rows} ORDER BY 1 LIMIT {most}").fetchall()

    def origin(side: int, number: int) -> str | None:
        found = f"file || ':' || line FROM records WHERE side = {side} AND number = {number}"
        return database.sql(f"SELECT {found}").fetchall()[0][0]  # type: ignore[no-any-return]

    went, came = (first(f"number, NULL FROM unequal WHERE side = {side}") for side in (0, 1))
    changed = first("new, old FROM pairs")
    wanted = (
        {number for number, _ in went} | {old for _, old in changed},
        {number for number, _ in came + changed},
    )
    found = [
        {
            number: record
            for number, record in zip(
                range(max(numbers, default=-1) + 1), side.records(), strict=False
            )
            if number in numbers
        }
        for side, numbers in zip(sides, wanted, strict=True)
    ]

    def head(record: StoredRecord) -> Facts:
        return {"record": f"{record.split}[{record.index}]", "id": record.name(by)}

    def quoted(side: int, number: int) -> Facts:
        row = without_ids(sides[side].columns(found[side][number]))
        shown = {"origin": origin(side, number), "text": excerpt(columns_text(row))}
        return head(found[side][number]) | shown

    def compared(old: StoredRecord, new: StoredRecord) -> Facts:
        was, now = (
            without_ids(side.columns(record)) | {"split": record.split}
            for side, record in zip(sides, (old, new), strict=True)
        )
        texts = {
            name: (as_text(was.get(name, "")), as_text(now.get(name, ""))) for name in was | now
        }
        columns = [
            {"column": name, "difference": difference(*pair)}
            for name, pair in texts.items()
            if pair[0] != pair[1]
        ]
        return head(new) | {"columns": columns or [{"column": "tokens", "text": "other ids"}]}

    return {
        "went": [quoted(0, number) for number, _ in went],
        "came": [quoted(1, number) for number, _ in came],
        "changed": [
            compared(found[0][old], found[1][new]) | {"origin": origin(1, new)}
            for new, old in changed
        ],
    }
