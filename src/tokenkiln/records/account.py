"""The whole run's account of its records: read + added = kept + dropped."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Protocol, TypedDict

from tokenkiln.base.errors import DataError
from tokenkiln.base.summary import RecordCounts, RowCounts, StepCounts
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import BAD_ROW, rejections
from tokenkiln.records.ragged import Array
from tokenkiln.records.shards import Position, Shard
from tokenkiln.records.views import View
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts
from tokenkiln.store.workspace import Entry

_SHOWN = 5


@dataclass(frozen=True)
class Drops:
    """An entry that dropped rows of a file, or of small files that were loaded together."""

    entry: Entry
    files: tuple[str, ...]
    source: int
    shard: Shard | None
    """What turns its indexes into lines. Without one, they are lines."""
    earlier: tuple[FileRef, ...] = ()
    lines_before: int = 0
    """Of an entry that read one section of a file."""

    def position(self, index: int) -> Position:
        if self.shard:
            return self.shard.position(index)
        return Position.among(self.files, self.lines_before + index)

    def rejected(self) -> Iterator[tuple[Position, str]]:
        return ((self.position(at), why) for at, why in rejections(self.entry, self.earlier))


class Incident(str):
    """A warning about how one run went. No output gets it, since equal runs give equal bytes."""

    __slots__ = ()


class SourceSize(TypedDict):
    records: int
    tokens: int
    epochs: float


class Unsampled(Protocol):
    """The rows of a view that a mixture has no room for."""

    @property
    def view(self) -> View: ...

    def indexes(self) -> Array: ...


class Account:
    """Adds up the tasks' ledgers, and gathers what else the summary and the manifest report."""

    def __init__(self, sources: Sequence[str] = ()) -> None:
        self.sources = [RowCounts(name=name) for name in sources]
        self.steps: list[StepCounts] = []
        self.details: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.remarks: list[str] = []
        """Paragraphs of Markdown for the card."""
        self.described: Facts = {}
        """Further keys of the manifest, which steps add."""
        self.sizes: dict[str, SourceSize] = {}
        """What each source has left, in a flow that writes tokens."""
        self.survey: Facts = {}
        """Figures and samples of the tokens, for the report."""
        self.parts: dict[str, Account] = {}
        """A curriculum's."""
        self.lost_templates: dict[str, int] = {}
        """The sentences that each of a wiki's templates cost."""
        self.unsampled: list[Unsampled] = []
        self.unread: list[Drops] = []
        """What readers dropped, which is in no view."""
        self.references: dict[str, list[Shard]] = {}
        """By a step's key, the other sources that it compared the rows with."""
        self._with_bad_rows: list[Drops] = []

    def add_unread(
        self,
        entry: Entry,
        files: str | tuple[str, ...],
        source: int,
        shard: Shard | None = None,
        lines_before: int = 0,
    ) -> None:
        """Take in a reader's drops. The rows that it kept are counted by the next to read them."""
        dropped = entry.facts["dropped"]
        self.sources[source].count(dropped, read=sum(dropped.values()))
        if dropped:
            files = (files,) if isinstance(files, str) else files
            shard = shard and replace(shard, files=files)
            self.unread.append(Drops(entry, files, source, shard, (), lines_before))
        if dropped.get(BAD_ROW):
            self._with_bad_rows.append(self.unread[-1])
        self.note(entry)

    def add(self, layer: Layer, source: int) -> None:
        self.sources[source].count(layer.dropped, layer.added, layer.read)
        if layer.dropped.get(BAD_ROW):
            shard, earlier = layer.before.shard, layer.before.verdicts
            files = shard.loaded.files
            self._with_bad_rows.append(Drops(layer.entry, files, source, shard, earlier))
        self.note(layer.entry)

    def note(self, entry: Entry) -> None:
        """Take in a task's `details`, whose numbers add up at any depth, and its `warnings`."""
        _add_up(self.details, entry.facts.get("details", {}))
        self.warnings += [
            text for text in entry.facts.get("warnings", ()) if text not in self.warnings
        ]

    @property
    def counts(self) -> RecordCounts:
        dropped = sum((Counter(source.dropped) for source in self.sources), Counter[str]())
        return RecordCounts(
            read=sum(source.rows_in for source in self.sources),
            added=sum(source.added for source in self.sources),
            kept=sum(source.rows_out for source in self.sources),
            dropped=dict(sorted(dropped.items())),
        )

    def check(self, max_bad_fraction: float) -> None:
        """Fail if too many rows of any source were bad, or if nothing is left."""
        counts = self.counts
        for number, source in enumerate(self.sources):
            bad, rows = source.dropped.get(BAD_ROW, 0), source.rows_in + source.added
            if bad and (bad / rows > max_bad_fraction or not counts.kept):
                raise too_many_bad(
                    f"{bad:,} of {rows:,}", source.name, max_bad_fraction, self.bad_rows(number)
                )
        if not counts.kept:
            reasons = "".join(f", {count:,} {reason}" for reason, count in counts.dropped.items())
            raise DataError(
                f"No record is left to write ({counts.read:,} read{reasons}). "
                "Check the recipe's `sources`, and the settings that drop records."
            )

    def bad_rows(self, source: int | None = None) -> Iterator[tuple[Position, str]]:
        """Where each is and what is wrong with it, by file and line. Holds none in memory."""
        by_files = defaultdict(list)
        for drops in self._with_bad_rows:
            if source in (None, drops.source):
                by_files[drops.files].append(drops)
        for _, of_files in sorted(by_files.items()):
            by_shard = defaultdict(list)
            for drops in of_files:
                by_shard[drops.shard and drops.shard.loaded.first_row].append(drops.rejected())
            unsharded = chain.from_iterable(by_shard.pop(None, []))
            in_shards = (heapq.merge(*alike) for _, alike in sorted(by_shard.items()))
            yield from heapq.merge(unsharded, chain.from_iterable(in_shards))

    def rejected(self) -> Iterator[dict[str, Any]]:
        return ({"file": at.file, "line": at.line, "reason": why} for at, why in self.bad_rows())


def too_many_bad(
    share: str, source: str, max_bad_fraction: float, bad_rows: Iterable[tuple[Position, str]]
) -> DataError:
    shown = "".join(f"\n  {position}: {reason}" for position, reason in islice(bad_rows, _SHOWN))
    return DataError(
        f"{share} rows are bad in {source}, and `max_bad_fraction` is {max_bad_fraction:g}. "
        f"The first:{shown}\nMend them, or raise `max_bad_fraction` to leave them out."
    )


def _add_up(totals: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, Mapping):
            _add_up(totals.setdefault(name, {}), value)
        else:
            totals[name] = value if isinstance(value, str) else totals.get(name, 0) + value
