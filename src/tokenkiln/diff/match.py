"""Which records came, went and changed between two outputs. What it remembers is on disk."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
from pydantic import BaseModel
from xxhash import xxh3_64_intdigest

from tokenkiln.base.differences import changed_settings
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.summary import Changes
from tokenkiln.diff.records import Compared, StoredRecord, without_ids
from tokenkiln.output.dataset import Dataset
from tokenkiln.records.hashing import mix
from tokenkiln.records.paths import value_at
from tokenkiln.report.text_diff import as_text, difference, excerpt, row_text, words_of
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.store.stages import Facts

_NAMES = ("id", "url")
_SKETCHED_CHARACTERS, _HASHES, _LEAST_ALIKE = 2000, 8, 0.6
_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE digests (side, number, split, digest);
CREATE TABLE unequal (side, number, name, words, partner, PRIMARY KEY (side, number));
CREATE TABLE clues (kind, clue, side, number);
CREATE INDEX by_kind ON clues (kind);
"""
# Of n equal records on one side and m on the other, the last n - m have no equal.
_UNEQUAL = """
INSERT INTO unequal (side, number)
SELECT min(side), min(number) FROM (
    SELECT *, row_number() OVER (PARTITION BY digest, split, side ORDER BY number) AS copy
    FROM digests
) GROUP BY digest, split, copy HAVING count(*) = 1
"""
_CANDIDATES = """
SELECT a.number, b.number, a.words, b.words, a.name, b.name FROM (
    SELECT sum(number * (1 - side)) AS old, sum(number * side) AS new
    FROM clues JOIN unequal USING (side, number) WHERE kind = ? AND partner IS NULL
    GROUP BY clue HAVING count(*) = 2 AND sum(side) = 1
) JOIN unequal a ON (a.side, a.number) = (0, old) JOIN unequal b ON (b.side, b.number) = (1, new)
"""
_CERTAIN = ("digest", "name", "labels")


class Comparison(BaseModel):
    """What `tokenkiln diff --json` prints. A record that moved to another split has changed."""

    came: int
    went: int
    changed: int
    same: int
    settings: list[str]
    samples: dict[str, list[Facts]]


def compare_outputs(before: Dataset, after: Dataset, by: str | None, samples: int) -> Comparison:
    with TemporaryDirectory() as scratch, closing(sqlite3.connect(f"{scratch}/records")) as table:
        sides = _sides(before, after, Path(scratch), by)
        table.executescript(_TABLES)
        for side, output in enumerate(sides):
            listed = ((side, n, r.split, r.digest()) for n, r in enumerate(output.records()))
            table.executemany("INSERT INTO digests VALUES (?, ?, ?, ?)", listed)
        table.execute(_UNEQUAL)
        if _count(table, 0) and _count(table, 1):
            _pair_up(table, sides, by)
        went, came = (_count(table, side, "partner IS NULL") for side in (0, 1))
        changed = _count(table, 1) - came
        total = sum(split["records"] for split in after.manifest["splits"].values())
        recipes = (output.manifest.get("recipe", {}) for output in (before, after))
        return Comparison(
            came=came,
            went=went,
            changed=changed,
            same=total - came - changed,
            settings=Changes(settings=changed_settings(*recipes)).lines(),
            samples=_samples(table, sides, by, samples),
        )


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
        if not any(_name(record, by) for record in side.records()):
            raise RecipeError(
                f"No record of {side.dataset.path} has the column '{by}'. "
                "Add it to `keep_columns`, with jsonl among the `formats`."
            )
    return sides


def _count(table: sqlite3.Connection, side: int, condition: str = "1") -> int:
    query = f"SELECT count(*) FROM unequal WHERE side = ? AND {condition}"
    return int(table.execute(query, [side]).fetchone()[0])


def _name(record: StoredRecord, by: str | None) -> str | None:
    values = (value_at(record.row, column) for column in ([by] if by else _NAMES))
    return next((as_text(value) for value in values if value is not None), None)


def _pair_up(table: sqlite3.Connection, sides: list[Compared], by: str | None) -> None:
    """Two records are one if they alone share a name; or, with no name, a clue and most words."""
    for side, output in enumerate(sides):
        for number, record in _unequal(table, side, output):
            name, words = _name(record, by), _words(output, record)
            labels = name and _without_text(record).digest()  # a document's chunks share its name
            clues = {"digest": record.digest(), "name": name, "labels": labels, **_sketch(words)}
            table.execute(
                "UPDATE unequal SET name = ?, words = ? WHERE (side, number) = (?, ?)",
                [name, orjson.dumps(words), side, number],
            )
            listed = [(kind, clue, side, number) for kind, clue in clues.items() if clue]
            table.executemany("INSERT INTO clues VALUES (?, ?, ?, ?)", listed)
    for kind in (*_CERTAIN, *_sketch([""])):
        table.execute("DROP TABLE IF EXISTS candidates")
        table.execute(f"CREATE TABLE candidates AS {_CANDIDATES}", [kind])
        for old, new, *words, old_name, new_name in table.execute("SELECT * FROM candidates"):
            may_be_one = old_name == new_name or None in (old_name, new_name)
            if kind in _CERTAIN or (may_be_one and _likeness(*words) >= _LEAST_ALIKE):
                table.executemany(
                    "UPDATE unequal SET partner = ? WHERE (side, number) = (?, ?)",
                    [(new, 0, old), (old, 1, new)],
                )


def _without_text(record: StoredRecord) -> StoredRecord:
    row = {
        name: value for name, value in without_ids(record.row).items() if name not in TEXT_FIELDS
    }
    return replace(record, row=row, tokens={})


def _unequal(
    table: sqlite3.Connection, side: int, output: Compared
) -> Iterator[tuple[int, StoredRecord]]:
    records = enumerate(output.records())
    query = "SELECT number FROM unequal WHERE side = ? ORDER BY number"
    for (wanted,) in table.execute(query, [side]):
        yield next(found for found in records if found[0] == wanted)


def _words(output: Compared, record: StoredRecord) -> list[str]:
    """Of the text, or else of every column. The end tells conversations apart, so it counts too."""
    row = without_ids(record.row) or output.columns(record)
    texts = (row[name] for name in TEXT_FIELDS if isinstance(row.get(name), str))
    text = next(texts, None) or " ".join(map(as_text, row.values()))
    words = (word.strip() for word in words_of(excerpt(text, _SKETCHED_CHARACTERS).casefold()))
    return [word for word in words if word.isalnum()]


def _sketch(words: list[str]) -> dict[str, bytes | str]:
    """Clues that an edit is likely to leave some of: the ends, and the least hashes of pairs."""
    pairs = [xxh3_64_intdigest(" ".join(words[at : at + 2]).encode()) for at in range(len(words))]
    hashes = np.array(pairs or [0], np.uint64)
    least = np.array([mix(hashes, salt).min() for salt in range(_HASHES)])
    bands = {
        f"hashes {first}+{size}": least[first : first + size].tobytes()
        for size in (_HASHES, 2, 1)
        for first in range(0, _HASHES, size)
    }
    return {**bands, "start": " ".join(words[:4]), "end": " ".join(words[-4:])}


def _likeness(old: bytes, new: bytes) -> float:
    """The share of words and of pairs of words that both have."""
    both = [orjson.loads(line) for line in (old, new)]
    first, second = (Counter([*words, *pairwise(words)]) for words in both)
    return 2 * (first & second).total() / max(first.total() + second.total(), 1)


def _samples(
    table: sqlite3.Connection, sides: list[Compared], by: str | None, most: int
) -> dict[str, list[Facts]]:
    def first(side: int, condition: str) -> list[tuple[int, int]]:
        query = f"SELECT number, partner FROM unequal WHERE side = ? AND partner {condition}"
        return table.execute(f"{query} ORDER BY number LIMIT ?", [side, most]).fetchall()

    went, came, changed = first(0, "IS NULL"), first(1, "IS NULL"), first(1, "IS NOT NULL")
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
        return {"record": f"{record.split}[{record.index}]", "id": _name(record, by)}

    def quoted(side: int, number: int) -> Facts:
        row = without_ids(sides[side].columns(found[side][number]))
        return head(found[side][number]) | {"text": excerpt(row_text(row))}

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
        "changed": [compared(found[0][old], found[1][new]) for new, old in changed],
    }
