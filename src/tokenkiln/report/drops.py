"""Every way in which a run drops rows, seen alike: by a reader, by a layer, or by the mixture."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tokenkiln.records.account import Account, Drops, Unsampled
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import held_rows, rejections, verdicts_of
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row
from tokenkiln.records.shards import Position, Shard
from tokenkiln.records.views import View
from tokenkiln.sources.corpus import Corpus

NOT_SAMPLED = "not_sampled"


class Cull(ABC):
    """The rows that one job dropped. Files and lines are no part of its cache key."""

    @property
    def step(self) -> str:
        return ""

    @property
    @abstractmethod
    def files(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def reasons(self) -> list[str]: ...

    @abstractmethod
    def verdicts(self) -> dict[str, Array]: ...

    @abstractmethod
    def position(self, index: int) -> Position: ...

    @abstractmethod
    def rows(self, indexes: list[int]) -> dict[int, Row | str]:
        """As they were when they were dropped. One that can't be read is its line of text."""

    def errors(self) -> Iterator[tuple[int, str]]:
        """What is wrong with each bad row."""
        return iter(())


@dataclass(frozen=True)
class LayerCull(Cull):
    layer: Layer

    @property
    def step(self) -> str:
        return self.layer.step

    @property
    def files(self) -> tuple[str, ...]:
        return _files_of(self.layer.before.shard)

    @property
    def reasons(self) -> list[str]:
        return list(self.layer.dropped)

    def verdicts(self) -> dict[str, Array]:
        return self.layer.verdicts()

    def position(self, index: int) -> Position:
        return self.layer.before.shard.position(index)

    def rows(self, indexes: list[int]) -> dict[int, Row | str]:
        return rows_at(as_judged(self.layer), indexes)

    def errors(self) -> Iterator[tuple[int, str]]:
        return rejections(self.layer.entry, self.layer.before.verdicts)


@dataclass(frozen=True)
class ReaderCull(Cull):
    drops: Drops

    def cache_identity(self) -> object:
        return self.drops.entry

    @property
    def files(self) -> tuple[str, ...]:
        return self.drops.files

    @property
    def reasons(self) -> list[str]:
        return list(self.drops.entry.facts["dropped"])

    def verdicts(self) -> dict[str, Array]:
        return verdicts_of(self.drops.entry)

    def position(self, index: int) -> Position:
        return self.drops.position(index)

    def rows(self, indexes: list[int]) -> dict[int, Row | str]:
        wanted = set(indexes)
        return {at: row for at, row in held_rows(self.drops.entry) if at in wanted}

    def errors(self) -> Iterator[tuple[int, str]]:
        return rejections(self.drops.entry)


@dataclass(frozen=True)
class MixtureCull(Cull):
    unsampled: Unsampled

    @property
    def files(self) -> tuple[str, ...]:
        return _files_of(self.unsampled.view.shard)

    @property
    def reasons(self) -> list[str]:
        return [NOT_SAMPLED]

    def verdicts(self) -> dict[str, Array]:
        return {NOT_SAMPLED: self.unsampled.indexes()}

    def position(self, index: int) -> Position:
        return self.unsampled.view.shard.position(index)

    def rows(self, indexes: list[int]) -> dict[int, Row | str]:
        return rows_at(self.unsampled.view, indexes)


def culls_of(corpus: Corpus, account: Account) -> list[Cull]:
    """In the order of the work: the readers', each piece's layers', then the mixture's."""
    layers = (layer for piece in corpus.pieces for layer in piece.layers if layer.dropped)
    return [
        *map(ReaderCull, account.unread),
        *map(LayerCull, layers),
        *map(MixtureCull, account.unsampled),
    ]


def _files_of(shard: Shard) -> tuple[str, ...]:
    return _files_of(shard.origin) if shard.origin else shard.files


def as_judged(layer: Layer) -> View:
    """The rows that a layer was given, with the measures that it took of them."""
    if layer.after.shard != layer.before.shard:
        return layer.before
    measures = (
        overlay
        for overlay in layer.after.overlays[len(layer.before.overlays) :]
        if overlay.is_measure
    )
    return replace(layer.before, overlays=(*layer.before.overlays, *measures))


def rows_at(view: View, indexes: list[int]) -> dict[int, Row | str]:
    from tokenkiln.records.rows_in_memory import FewRows, parsed

    readable = np.fromfile(view.readable.path, np.int64).tolist() if view.readable else None
    good = sorted(set(indexes).intersection(readable or parsed(view.shard)[0]))
    rows: dict[int, Row | str] = dict(
        zip(good, FewRows(view, np.array(good, np.int64)).dicts(), strict=True)
    )
    if view.shard.container == "jsonl" and (bad := set(indexes) - rows.keys()):
        lines = view.shard.read().split(b"\n")
        rows |= {at: lines[at].rstrip(b"\r").decode(errors="backslashreplace") for at in bad}
    return rows
