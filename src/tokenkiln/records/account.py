"""The whole run's account of its records: read = kept + dropped."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.errors import DataError
from tokenkiln.records.ledger import BAD_ROW, rejections
from tokenkiln.sources.shards import Shard
from tokenkiln.store.workspace import Entry
from tokenkiln.summary import RecordCounts

_SHOWN = 5


class Account:
    """Adds up the tasks' ledgers, and gathers what else the summary and the manifest report."""

    def __init__(self) -> None:
        self.read = 0
        self.dropped: Counter[str] = Counter()
        self.details: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.exhibits: dict[str, Any] = {}
        """What report.html shows and the manifest doesn't: samples, and figures by source."""
        self._with_bad_rows: dict[str, list[tuple[Entry, Shard | None]]] = defaultdict(list)

    def add(self, entry: Entry, file: str, shard: Shard | None, *, passes_on: bool = False) -> None:
        """Take in the ledger of a task that read a shard, or (without one) a whole file.

        With `passes_on`, a later task reads the rows that this one kept, and counts them.
        """
        dropped = entry.facts["dropped"]
        self.read += sum(dropped.values()) if passes_on else entry.facts["read"]
        self.dropped.update(dropped)
        if dropped.get(BAD_ROW):
            self._with_bad_rows[file].append((entry, shard))
        self.note(entry)

    def note(self, entry: Entry) -> None:
        """Take in a task's `details`, whose numbers add up at any depth, and its `warnings`."""
        _add_up(self.details, entry.facts.get("details", {}))
        self.warnings += [
            text for text in entry.facts.get("warnings", ()) if text not in self.warnings
        ]

    def drop(self, counts: Mapping[str, int]) -> None:
        """Drop records that were already counted as read."""
        self.dropped.update(counts)

    @property
    def counts(self) -> RecordCounts:
        dropped = dict(sorted((+self.dropped).items()))
        return RecordCounts(read=self.read, kept=self.read - self.dropped.total(), dropped=dropped)

    def check(self, max_bad_fraction: float) -> None:
        """Fail if too many rows were bad, or if nothing is left."""
        bad, counts = self.dropped[BAD_ROW], self.counts
        if bad and (bad / self.read > max_bad_fraction or not counts.kept):
            first = islice(self._rejected(), _SHOWN)
            shown = "".join(
                f"\n  {row['file']}, line {row['line']}: {row['reason']}" for row in first
            )
            raise DataError(
                f"{bad:,} of {self.read:,} rows are bad, and `max_bad_fraction` is "
                f"{max_bad_fraction:g}. The first:{shown}\n"
                "Mend them, or raise `max_bad_fraction` to leave them out."
            )
        if not counts.kept:
            reasons = "".join(f", {count:,} {reason}" for reason, count in counts.dropped.items())
            raise DataError(
                f"No record is left to write ({self.read:,} read{reasons}). "
                "Check the recipe's `sources`, and the settings that drop records."
            )

    def write_rejected(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(orjson.dumps(row) + b"\n" for row in self._rejected())

    def _rejected(self) -> Iterator[dict[str, Any]]:
        for file, tasks in sorted(self._with_bad_rows.items()):
            by_line = [rejections(entry) for entry, shard in tasks if shard is None]
            in_shards = sorted(
                ((entry, shard) for entry, shard in tasks if shard is not None),
                key=lambda task: task[1].line_of(0),
            )
            by_shard = chain.from_iterable(_located(*task) for task in in_shards)
            for line, reason in heapq.merge(*by_line, by_shard):
                yield {"file": file, "line": line, "reason": reason}


def _located(entry: Entry, shard: Shard) -> Iterator[tuple[int, str]]:
    return ((shard.line_of(index), reason) for index, reason in sorted(rejections(entry)))


def _add_up(totals: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, Mapping):
            _add_up(totals.setdefault(name, {}), value)
        else:
            totals[name] = value if isinstance(value, str) else totals.get(name, 0) + value
