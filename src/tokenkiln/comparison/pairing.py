"""Finding which of two outputs' unequal records are one that changed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenkiln.ask.row_text import as_text
from tokenkiln.ask.text_diff import excerpt, words_of
from tokenkiln.ask.tokens import without_ids
from tokenkiln.comparison.records import Compared, StoredRecord
from tokenkiln.records.hashing import mix
from tokenkiln.sources.fields import TEXT_FIELDS

Database = duckdb.DuckDBPyConnection
_SKETCHED_CHARACTERS, _HASHES, _BATCH_ROWS = 2000, 8, 4096
_BANDS = [(first, size) for size in (_HASHES, 2, 1) for first in range(0, _HASHES, size)]
_SKETCH = [*(f"hashes_{first}_{size}" for first, size in _BANDS), "opening", "ending"]
_ALIKE = (
    "coalesce(a.name = b.name, true) AND "
    "2 * len(list_intersect(a.grams, b.grams)) >= 0.6 * greatest(len(a.grams) + len(b.grams), 1)"
)
# `origin` is null unless the file is the same in both runs. `place` is null if its lines moved.
_CLUES = [
    ("digest, copy", "true"),
    ("origin, copy", "a.origin IS NOT NULL"),
    ("name, copy", "a.name IS NOT NULL"),
    ("labels, copy", "a.name IS NOT NULL"),  # a document's chunks share its name
    ("origin, words, copy", _ALIKE),
    ("origin, place, copy", f"a.place IS NOT NULL AND {_ALIKE}"),
    *((f"origin, {clue}, copy", _ALIKE) for clue in _SKETCH),
    ("origin, part", "a.origin IS NOT NULL"),
]


def insert(database: Database, table: str, rows: Iterable[Sequence[Any]]) -> None:
    schema, rows = database.sql(f"FROM {table} LIMIT 0").to_arrow_table().schema, iter(rows)
    while batch := list(islice(rows, _BATCH_ROWS)):
        columns = list(map(pa.array, zip(*batch, strict=True), schema.types))
        database.from_arrow(pa.table(columns, schema.names)).insert_into(table)


def pair_up(database: Database, sides: Sequence[Compared], by: str | None) -> None:
    """Move records from `unequal` to `pairs`. Two are one if they alone share a clue."""
    hashes = ", ".join(f"{name} UBIGINT" for name in ("labels", "words", *_SKETCH))
    database.execute(
        f"CREATE TABLE sketches (side INT, number BIGINT, name TEXT, grams UBIGINT[], {hashes})"
    )
    for side, output in enumerate(sides):
        listed = database.sql(f"SELECT number FROM unequal WHERE side = {side} ORDER BY number")
        insert(database, "sketches", _sketches(side, output, listed.fetchnumpy()["number"], by))
    database.execute(
        f"""
        CREATE TABLE clues AS
        WITH shifted AS (
            SELECT min(file) AS file FROM records GROUP BY digest
            HAVING count(*) = 2 AND sum(side) = 1 AND min(line) < max(line)
        ), placed AS (
            SELECT *, if(file IN (FROM shifted), NULL, file || ':' || line) AS place,
                if(is_same_file AND {by is None}, file || ':' || line, NULL) AS origin
            FROM unequal JOIN sketches USING (side, number)
        )
        SELECT *, row_number() OVER (PARTITION BY side, digest, origin ORDER BY number) AS copy,
            row_number() OVER (PARTITION BY side, origin ORDER BY number) AS part
        FROM placed
        """
    )
    for clue, condition in _CLUES:
        database.execute(
            f"""
            INSERT INTO pairs SELECT old, new FROM (
                SELECT sum(number * (1 - side)) AS old, sum(number * side) AS new
                FROM clues GROUP BY {clue} HAVING count(*) = 2 AND sum(side) = 1
            )
            JOIN clues a ON a.side = 0 AND a.number = old
            JOIN clues b ON b.side = 1 AND b.number = new
            WHERE {condition};
            DELETE FROM clues WHERE side = 0 AND number IN (SELECT old FROM pairs);
            DELETE FROM clues WHERE side = 1 AND number IN (SELECT new FROM pairs);
            """
        )
        if database.sql("SELECT count(DISTINCT side) < 2 FROM clues").fetchall()[0][0]:
            break
    database.execute(
        "DELETE FROM unequal WHERE (side, number) NOT IN (SELECT side, number FROM clues)"
    )


def _sketches(side: int, output: Compared, numbers: Any, by: str | None) -> Iterator[list[Any]]:
    """An edit is likely to leave some clues: the ends, and the least hashes of pairs of words."""
    records = enumerate(output.records())
    for wanted in numbers:
        number, record = next(found for found in records if found[0] == wanted)
        words = _words(output, record)
        pairs = np.array([_hash(words[at : at + 2]) for at in range(len(words))] or [0], np.uint64)
        least = np.array([mix(pairs, salt).min() for salt in range(_HASHES)])
        counted = Counter([*words, *map(" ".join, pairwise(words))])
        yield [
            *(side, number, record.name(by)),
            [_hash([gram, str(copy)]) for gram, count in counted.items() for copy in range(count)],
            *(xxh3_64_intdigest(_without_text(record).digest()), _hash(words)),
            *(xxh3_64_intdigest(least[first : first + size].tobytes()) for first, size in _BANDS),
            *(_hash(words[:4]), _hash(words[-4:])),
        ]


def _hash(words: list[str]) -> int:
    return xxh3_64_intdigest(" ".join(words).encode())


def _without_text(record: StoredRecord) -> StoredRecord:
    row = {k: value for k, value in without_ids(record.row).items() if k not in TEXT_FIELDS}
    return replace(record, row=row, tokens={})


def _words(output: Compared, record: StoredRecord) -> list[str]:
    """Of the text, or else of every column. The end tells conversations apart, so it counts too."""
    row = without_ids(record.row) or output.columns(record)
    texts = (row[name] for name in TEXT_FIELDS if isinstance(row.get(name), str))
    text = next(texts, None) or " ".join(map(as_text, row.values()))
    words = (word.strip() for word in words_of(excerpt(text, _SKETCHED_CHARACTERS).casefold()))
    return [word for word in words if word.isalnum()]
