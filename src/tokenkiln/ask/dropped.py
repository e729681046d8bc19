"""Where the table `dropped` comes from: a run's trail in the workspace, or `dropped_output`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from tokenkiln.ask.drops import DroppedRows, in_order
from tokenkiln.ask.row_columns import Found
from tokenkiln.ask.row_text import text_of
from tokenkiln.ask.trail import Trail
from tokenkiln.output.manifest import read_manifest
from tokenkiln.records.columns import PLAIN_TYPES, of_numpy, of_texts, to_column
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import parse_row
from tokenkiln.sources.row_reader import DocumentReader

FACTS = ("source", "file", "line", "step", "reason", "match", "error")
GROUP, INDEX = "_group", "_index"
"""Together they find a dropped row."""
_BATCH_ROWS = 4096


class Dropped(Protocol):
    def batches(self) -> Iterator[pa.Table]:
        """GROUP, INDEX, the FACTS and the measures, which are all cheap to read."""

    def columns(self) -> dict[str, tuple[int, ...]]:
        """The names of the rows' other columns, each with some groups that have it."""

    def rows(self, group: int, indexes: Sequence[int]) -> Found: ...


@dataclass(frozen=True)
class InWorkspace:
    trail: Trail

    def batches(self) -> Iterator[pa.Table]:
        for group, drops in enumerate(self.trail.drops):
            indexes, facts = facts_of(drops)
            yield _table(group, indexes, facts, measures_of_drops(drops, indexes))

    def columns(self) -> dict[str, tuple[int, ...]]:
        found: dict[str, dict[object, int]] = {}
        for group, drops in enumerate(self.trail.drops):
            if view := drops.view:
                for name in (*view.surveyed, *(overlay.column for overlay in view.overlays)):
                    groups, kind = found.setdefault(name, {}), (drops.files.source, not drops.step)
                    groups.setdefault(kind, group)
        return {name: tuple(groups.values()) for name, groups in found.items() if name[:1] != "\0"}

    def rows(self, group: int, indexes: Sequence[int]) -> Found:
        drops = self.trail.drops[group]
        return {at: (row, text_of(row, drops.reader)) for at, row in drops.rows(indexes).items()}


class InFolder:
    """A group is a file, and an index is where a line begins in it."""

    def __init__(self, folder: Path) -> None:
        names = read_manifest(folder)["files"]
        self._files = [folder / name for name in names if name.endswith(".jsonl")]
        self._columns: dict[str, tuple[int, ...]] = {}

    def batches(self) -> Iterator[pa.Table]:
        for group, path in enumerate(self._files):
            with path.open("rb") as file:
                while lines := list(islice(file, _BATCH_ROWS)):
                    starts = file.tell() - np.cumsum(list(map(len, lines))[::-1])[::-1]
                    rows = [parse_row(line) for line in lines]
                    for row in rows:
                        named = row["row"] if isinstance(row["row"], dict) else ()
                        self._columns |= {n: (group,) for n in named if n not in self._columns}
                    facts = {name: [row.get(name) for row in rows] for name in FACTS}
                    measured = [row.get("measures", {}) for row in rows]
                    measures = {
                        name: to_column([row.get(name) for row in measured])
                        for name in dict.fromkeys(name for row in measured for name in row)
                    }
                    yield _table(group, starts, facts, measures)

    def columns(self) -> dict[str, tuple[int, ...]]:
        return self._columns

    def rows(self, group: int, indexes: Sequence[int]) -> Found:
        found: Found = {}
        with self._files[group].open("rb") as file:
            for start in indexes:
                file.seek(start)
                listed = parse_row(file.readline(), exact=True)
                reader = DocumentReader(listed["field"]) if "field" in listed else None
                found[start] = listed["row"], text_of(listed["row"], reader)
        return found


def facts_of(drops: DroppedRows) -> tuple[Array, dict[str, list[object]]]:
    """The indexes of the rows that one job dropped, and their FACTS. It reads no row."""
    indexes, reasons = in_order(drops.verdicts())
    found, errors = drops.origins(indexes), dict(drops.errors())
    places = [found.places[number] for number in found.numbers.tolist()]
    return indexes, {
        "source": [source for source, _ in places],
        "file": [file for _, file in places],
        "line": found.lines.tolist(),
        "step": [drops.step or None] * len(indexes),
        "reason": [*reasons],
        "match": [*drops.match_places(indexes)],
        "error": [*map(errors.get, indexes.tolist())],
    }


def measures_of_drops(drops: DroppedRows, indexes: Array) -> dict[str, pa.Array]:
    return {
        name: values
        for name, values in drops.measures(indexes).items()
        if name.lower() not in (*FACTS, "text", "row") and _is_plain(values.type)
    }


def _table(
    group: int, indexes: Array, facts: dict[str, list[object]], measures: dict[str, pa.Array]
) -> pa.Table:
    keys = {GROUP: of_numpy(np.full(len(indexes), group)), INDEX: of_numpy(indexes)}
    columns = {
        name: of_numpy(np.array(values, np.int64)) if name == "line" else of_texts(values)
        for name, values in facts.items()
    }
    return pa.table(keys | columns | measures)


def _is_plain(kind: pa.DataType) -> bool:
    return kind in PLAIN_TYPES.values() or pa.types.is_floating(kind) or pa.types.is_integer(kind)
