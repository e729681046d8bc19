"""The page of one input row: its records, its drops and their matches, and each step's work."""

from typing import Any

from tokenkiln.ask import browse
from tokenkiln.ask.browse import Filter
from tokenkiln.ask.dropped import FACTS
from tokenkiln.ask.text_diff import difference, excerpt, words_of
from tokenkiln.ask.why import Drop, why
from tokenkiln.base.errors import RecipeError
from tokenkiln.explore.address import Address
from tokenkiln.explore.listing import marked
from tokenkiln.explore.output import Output
from tokenkiln.records.rows import Row

_MOST_CHARACTERS, _MOST_PARTS = 100_000, 50
_SHOWN_ELSEWHERE = (*FACTS, "split", "record", "group", "text", "row")


def row_page(output: Output, here: Address) -> dict[str, Any]:
    if not (place := _place(here.get("at"))):
        raise RecipeError(f"{here.get('at')}: give a file and a line from 1, as in a.jsonl:13.")
    fate = why(output.tables, *place)
    records = [(split, record) for split, found in fate.splits.items() for record in found]
    wanted = here.get("split"), here.whole("record")
    shown = wanted if wanted in records else next(iter(records), None)
    first = max(0, records.index(shown) - _MOST_PARTS // 2) if shown else 0
    copies = Filter({"match": f"{fate.file}:{fate.line}"})
    has_dropped = "dropped" in output.totals
    record = _record(output, *shown, here.get("q")) if shown else None
    drops = [_drop(output, drop, here.get("q")) for drop in fate.drops[:_MOST_PARTS]]
    if len(fate.drops) == 1 and has_dropped and not fate.dropped_in:
        found = output.tables.query(
            "FROM dropped WHERE file = ? AND line = ?", [fate.file, fate.line]
        )
        for row in found.to_pylist():
            drops[0]["columns"] |= _columns(row)
    return {
        "fate": fate,
        "source": record["source"] if record else fate.drops and fate.drops[0].source,
        "record_count": len(records),
        "records": records[first : first + _MOST_PARTS],
        "record": record,
        "drops": drops,
        "steps": fate.steps[: 4 * _MOST_PARTS],
        "copies": has_dropped and browse.totals(output.tables, "dropped", copies)[0]["rows"],
        "copies_address": here.to("", table="dropped").filtered(copies),
    }


def _place(text: str) -> tuple[str, int] | None:
    file, _, line = text.strip().rpartition(":")
    return (file, int(line)) if file and line.isdecimal() and len(line) < 13 else None


def _columns(row: Row) -> Row:
    return {
        name: excerpt(value) if isinstance(value, str) else value
        for name, value in row.items()
        if value not in (None, "") and name not in _SHOWN_ELSEWHERE
    }


def _record(output: Output, split: str, record: int, search: str) -> dict[str, Any]:
    found = "FROM kept WHERE split = ? AND record = ?"
    [columns] = output.tables.query(found, [split, record]).to_pylist()
    text = excerpt(columns["text"] or "", _MOST_CHARACTERS)
    kind = split.partition("/")[0] if "/" in split else output.manifest["kind"]
    is_document = kind in ("pretrain", "midtrain")
    sequences = {} if is_document else browse.loss(output.tables, split, record)
    has_mask = any(has_loss for runs in sequences.values() for _, has_loss in runs)
    return {
        "split": split,
        "record": record,
        "runs": marked(text, search),
        "source": columns["source"],
        "columns": _columns(columns),
        "is_document": is_document,
        "has_npy": bool(sequences),
        "loss": {
            name: [(has_loss, excerpt(part, _MOST_CHARACTERS)) for part, has_loss in runs]
            for name, runs in sequences.items()
            if has_mask
        },
    }


def _drop(output: Output, drop: Drop, search: str) -> dict[str, Any]:
    text, match = drop.text or "", _match(output, drop)
    facts = {
        "about": drop,
        "columns": _columns(drop.measures),
        "runs": marked(excerpt(text, _MOST_CHARACTERS), search),
    }
    if match is None:
        return facts
    return facts | {
        "match": excerpt(match, _MOST_CHARACTERS),
        "difference": text and text != match and difference(match, text),
        "is_same": text == match,
    }


def _match(output: Output, drop: Drop) -> str | None:
    """Its text, if the run read it. Of a row that became several, the part that is most alike."""
    if not (place := _place(drop.match or "")):
        return None
    there, words = Filter({"file": place[0], "line": place[1]}), set(words_of(drop.text or ""))

    def likeness(text: str) -> float:
        return len(words & (theirs := set(words_of(text)))) / len(words | theirs)

    for table in output.totals:
        rows = browse.page(output.tables, table, there, limit=1000)
        if texts := [str(row["text"]) for row in rows if row["text"]]:
            return max(texts, key=likeness)
    return None
