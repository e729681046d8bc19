"""Every way in which a run drops rows, seen alike: by a reader, by a layer, or by the mixture."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.output.index import Origin
from tokenkiln.records.account import Drops, Unsampled
from tokenkiln.records.evidence import read_evidence
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import held_rows, rejections, verdicts_of
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row
from tokenkiln.records.tables import Table
from tokenkiln.records.views import View
from tokenkiln.sources.origins import LoadedFiles, Located, Origins
from tokenkiln.sources.row_reader import RowReader
from tokenkiln.steps.dedup.pairs import PAIRS, ROW_BITS, TWINS_FILE
from tokenkiln.steps.rules import Rule, rules_of
from tokenkiln.store.files import UNKEYED

if TYPE_CHECKING:
    import pyarrow as pa

NOT_SAMPLED, TOKENS = "not_sampled", "tokens"
Names = Collection[str] | None
"""The measures that are wanted. None is all."""


@dataclass(frozen=True, kw_only=True)
class DroppedRows(ABC):
    """The rows that one job dropped, by their indexes. Files and lines are not in its key."""

    files: LoadedFiles = field(metadata=UNKEYED)
    step: str = ""
    reader: RowReader | None = None

    @property
    def view(self) -> View | None:
        """The rows as they were judged. What a reader drops is in none."""
        return None

    @property
    def rules(self) -> list[Rule]:
        return []

    @abstractmethod
    def verdicts(self) -> dict[str, Array]: ...

    def origins(self, indexes: Array) -> Located:
        assert self.view
        return Origins(self.files, self.view.shard).of(indexes)

    def rows(self, indexes: Sequence[int]) -> dict[int, Row | str]:
        """One that can't be read is its line of text."""
        assert self.view
        return rows_at(self.view, indexes)

    def measures(self, indexes: Array, names: Names = None) -> "dict[str, pa.Array]":
        return measures_at(self.view, indexes, names) if self.view else {}

    def errors(self) -> Iterator[tuple[int, str]]:
        """What is wrong with each bad row."""
        return iter(())

    def matches(self, indexes: Array) -> Iterator[tuple["Compared", Array, Array]]:
        """Rows that hold matches, the positions in `indexes` of the matched, and their indexes."""
        return iter(())

    def match_places(self, indexes: Array) -> list[str | None]:
        """For each row, the FILE:LINE that it duplicates, or whose words it holds."""
        found: list[str | None] = [None] * len(indexes)
        for compared, positions, rows in self.matches(indexes):
            origins = each_origin(Origins(compared.files, compared.view.shard).of(rows))
            for at, origin in zip(positions.tolist(), origins, strict=True):
                found[at] = f"{origin.file}:{origin.line}"
        return found


@dataclass(frozen=True)
class Compared:
    """Rows that others were compared with."""

    view: View
    files: LoadedFiles
    reader: RowReader | None = None


@dataclass(frozen=True, kw_only=True)
class ByLayer(DroppedRows):
    layer: Layer
    encoded: Table | None = None
    """The shard's records. They include rows that were dropped after the last change of text."""
    compared: Sequence[Compared] = field(default=(), metadata=UNKEYED)
    """By their numbers in TWINS_FILE. Those of other sources count from the end."""

    @property
    def view(self) -> View:
        return as_judged(self.layer)

    @property
    def rules(self) -> list[Rule]:
        return rules_of(self.layer.entry)

    def verdicts(self) -> dict[str, Array]:
        return self.layer.verdicts()

    def measures(self, indexes: Array, names: Names = None) -> "dict[str, pa.Array]":
        found = _token_counts(self.encoded, indexes, names) | super().measures(indexes, names)
        for name in dict.fromkeys([TOKENS, *(rule.measure for rule in self.rules)]):
            if (
                name
                and _is_among(name, names)
                and (values := read_evidence(self.layer.entry, name, indexes)) is not None
            ):
                found[name] = values
        return found

    def errors(self) -> Iterator[tuple[int, str]]:
        return rejections(self.layer.entry, self.layer.before.verdicts)

    def matches(self, indexes: Array) -> Iterator[tuple[Compared, Array, Array]]:
        if TWINS_FILE not in self.layer.entry.checksums:
            return
        pairs = np.fromfile(self.layer.entry.file(TWINS_FILE).path, PAIRS)
        _, ours, theirs = np.intersect1d(indexes, pairs["later"] % 2**ROW_BITS, return_indices=True)
        numbers, rows = np.divmod(pairs["earlier"][theirs], 2**ROW_BITS)
        for number in np.unique(numbers).tolist():
            yield self.compared[number], ours[numbers == number], rows[numbers == number]


@dataclass(frozen=True, kw_only=True)
class ByReader(DroppedRows):
    drops: Drops

    def cache_identity(self) -> object:
        return self.drops.entry

    def verdicts(self) -> dict[str, Array]:
        return verdicts_of(self.drops.entry)

    def origins(self, indexes: Array) -> Located:
        if self.drops.shard:
            return Origins(self.files, self.drops.shard).of(indexes)
        return self.files.locate(self.drops.lines_before + indexes)

    def rows(self, indexes: Sequence[int]) -> dict[int, Row | str]:
        wanted = set(indexes)
        return {at: row for at, row in held_rows(self.drops.entry) if at in wanted}

    def errors(self) -> Iterator[tuple[int, str]]:
        return rejections(self.drops.entry)


@dataclass(frozen=True, kw_only=True)
class ByMixture(DroppedRows):
    unsampled: Unsampled
    encoded: Table | None = None

    @property
    def view(self) -> View:
        return self.unsampled.view

    def verdicts(self) -> dict[str, Array]:
        return {NOT_SAMPLED: self.unsampled.indexes()}

    def measures(self, indexes: Array, names: Names = None) -> "dict[str, pa.Array]":
        return _token_counts(self.encoded, indexes, names) | super().measures(indexes, names)


def in_order(verdicts: dict[str, Array]) -> tuple[Array, list[str]]:
    """The indexes, ascending, and each one's reason."""
    indexes = np.concatenate([np.empty(0, np.int64), *verdicts.values()])
    reasons = np.repeat(np.array(list(verdicts), object), list(map(len, verdicts.values())))
    order = np.argsort(indexes)
    return indexes[order], reasons[order].tolist()


def each_origin(found: Located) -> list[Origin]:
    places = map(found.places.__getitem__, found.numbers.tolist())
    pairs = zip(places, found.lines.tolist(), strict=True)
    return [Origin(source, file, line) for (source, file), line in pairs]


def as_judged(layer: Layer) -> View:
    """The rows that a layer was given, with the measures that it took of them."""
    if layer.after.shard != layer.before.shard:
        return layer.before
    added = layer.after.overlays[len(layer.before.overlays) :]
    measures = (overlay for overlay in added if overlay.is_measure)
    return replace(layer.before, overlays=(*layer.before.overlays, *measures))


def measures_at(view: View, indexes: Array, names: Names = None) -> "dict[str, pa.Array]":
    """A row that a step made has its parent's too. It reads layers alone, and never the shard."""
    from tokenkiln.records.columns import read_column, values_at

    found: dict[str, pa.Array] = {}
    shard = view.shard
    for overlays in (view.measures, *view.earlier_measures):
        for name, file in {overlay.column: overlay.file for overlay in overlays}.items():
            if name not in found and _is_among(name, names):
                found[name] = values_at(*read_column(file.path), indexes)
        if shard.origin:
            indexes, shard = shard.parents_of(indexes), shard.origin
    return {name: values for name, values in found.items() if not values.type.num_fields}


def values_of(view: View, column: str, indexes: Array) -> "pa.Array | None":
    """Those of the last layer that has the column, if any does."""
    from tokenkiln.records.columns import read_column, values_at

    files = [overlay.file for overlay in view.overlays if overlay.column == column]
    return values_at(*read_column(files[-1].path), indexes) if files else None


def rows_at(view: View, indexes: Sequence[int]) -> dict[int, Row | str]:
    from tokenkiln.records.rows_in_memory import FewRows, parsed

    readable = np.fromfile(view.readable.path, np.int64) if view.readable else None
    good = np.intersect1d(indexes, list(parsed(view.shard)[0]) if readable is None else readable)
    good = good.astype(np.int64)
    rows: dict[int, Row | str] = {
        index: {name: value for name, value in row.items() if name[:1] != "\0"}
        for index, row in zip(good.tolist(), FewRows(view, good).dicts(), strict=True)
    }
    if view.shard.container == "jsonl" and (bad := set(indexes) - rows.keys()):
        lines = view.shard.read().split(b"\n")
        rows |= {at: lines[at].rstrip(b"\r").decode(errors="backslashreplace") for at in bad}
    return rows


def _is_among(name: str, names: Names) -> bool:
    return names is None or name in names


def _token_counts(encoded: Table | None, indexes: Array, names: Names) -> "dict[str, pa.Array]":
    from tokenkiln.records.columns import of_numpy, values_at

    if encoded is None or not _is_among(TOKENS, names):
        return {}
    return {TOKENS: values_at(encoded.keys()["row"], of_numpy(encoded.token_counts()), indexes)}
