"""Lines that stand earlier in the corpus."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.records.external_sort import mapped
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import KEYS
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import FORMAT_COLUMNS, DocumentReader
from tokenkiln.steps.dedup.exact import DIGESTS, find_matches, keys_of, store_digests
from tokenkiln.steps.dedup.pairs import (
    ROW_BITS,
    Comparing,
    pairs_of,
)
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import OfColumns, Operation, Run, Surveyed
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch


@dataclass(frozen=True)
class _OfProse(OfColumns):
    version = 2

    def reads(self, view: View) -> Collection[str]:
        return [*super().reads(view), *FORMAT_COLUMNS]


@dataclass(frozen=True)
class LineDigests(_OfProse):
    """Of each different line in the rows that are left."""

    name = "digest_lines"

    def apply(self, batch: "Batch") -> None:
        found = [np.empty(0, KEYS)]

        def note(lines: "pa.Array", owners: Array) -> Array:
            found.append(keys_of(lines.unique()))
            return np.ones(len(lines), bool)

        batch.keep_lines(note, None, self.columns, spares_code=True)
        keys = np.concatenate(found)
        keys = keys[np.unique(keys["high"], return_index=True)[1]]
        keys["row"] = np.arange(len(keys))
        store_digests(batch, keys)


@dataclass(frozen=True)
class LineCopies(Comparing):
    @property
    def survey(self) -> Operation:
        return LineDigests(self.by)

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        shards = [Surveyed(layer.entry, ()) for layer in (*self.against, *surveyed)]
        matches = find_matches(run, shards)
        numbered = enumerate(surveyed, len(self.against))
        return [DropLines(self.by, layer.entry, number, matches) for number, layer in numbered]


@dataclass(frozen=True)
class DropLines(_OfProse):
    name = "dedup"
    version = 3
    digests: Entry
    shard: int
    matches: Sequence[Entry]

    def apply(self, batch: "Batch") -> None:
        digests = mapped(self.digests, DIGESTS, KEYS)["high"]
        is_seen = np.zeros(len(digests), bool)
        is_seen[pairs_of(self.shard, self.matches)["later"] % 2**ROW_BITS] = True

        def is_new(lines: "pa.Array", owners: Array) -> Array:
            known = np.searchsorted(digests, keys_of(lines)["high"])
            distinct, firsts = np.unique(known, return_index=True)
            stays = np.zeros(len(lines), bool)
            stays[firsts] = ~is_seen[distinct]
            is_seen[distinct] = True
            tables = _tables(lines, owners)
            return np.asarray(np.bincount(tables, stays)[tables] > 0)

        explain(batch, Rule("duplicate", "Each of its lines stands in an earlier row."))
        is_document = batch.has_reader and isinstance(batch.reader, DocumentReader)
        reason = "duplicate" if is_document or self.columns else None
        batch.keep_lines(is_new, reason, self.columns, spares_code=True)


def _tables(lines: "pa.Array", owners: Array) -> Array:
    """A number for each line, which the rows of a table share: neighbours with as many bars."""
    import pyarrow.compute as pc

    from tokenkiln.records.columns import to_numbers

    bars, escaped = (to_numbers(pc.count_substring(lines, bar)) for bar in ("|", "\\|"))
    borders, begins = bars - escaped, np.ones(len(lines), bool)
    begins[1:] = (borders[1:] == 0) | (np.diff(borders) != 0) | (np.diff(owners) != 0)
    return np.cumsum(begins)
