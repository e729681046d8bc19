"""A run's trail: its layers and drops, from which every row's fate follows.

It only points at entries and at the sources, so it is small, and holds no copy of a row.
"""

import dataclasses
import io
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from pydantic import BaseModel

from tokenkiln.ask.drops import ByLayer, ByMixture, ByReader, Compared, DroppedRows
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.version import VERSION
from tokenkiln.output.paths import PublicPaths
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import Table
from tokenkiln.records.views import View
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.origins import LoadedFiles
from tokenkiln.sources.row_reader import RowReader, reader_of
from tokenkiln.steps.dedup.pairs import TWINS_FILE
from tokenkiln.steps.rules import Rule, rules_of
from tokenkiln.store.files import digest_json
from tokenkiln.store.keys import identity

_HEADER = f"tokenkiln trail 2, {VERSION}\n".encode()
_OTHERS = {"PosixPath", "_received", "mirror_of"}


@dataclass(frozen=True)
class StepLayer:
    """A layer that one of the recipe's steps wrote."""

    layer: Layer
    reader: RowReader | None
    files: LoadedFiles
    operation: int
    """Its number among the step's."""

    @cached_property
    def rules(self) -> list[Rule]:
        return rules_of(self.layer.entry)

    @property
    def indexes(self) -> Array:
        """Of the rows that it was given."""
        return self.layer.before.indexes()


@dataclass(frozen=True)
class Trail:
    layers: Sequence[StepLayer]
    drops: Sequence[DroppedRows]
    """In the order of the work: the readers', each piece's layers', then the mixture's."""
    left: Sequence[Compared]
    """The rows that no layer dropped."""
    titles: dict[str, str]
    """Of the steps, by their keys in the recipe."""
    paths: PublicPaths

    @classmethod
    def of(cls, corpus: Corpus, account: Account, paths: PublicPaths) -> "Trail":
        loaded = {(p.source_index, p.view.shard.loaded.files): p.files for p in corpus.pieces}

        def published(source: int | None, names: tuple[str, ...]) -> LoadedFiles:
            if source is not None and (source, names) in loaded:
                return loaded[source, names]
            name = "" if source is None else paths.of_file(account.sources[source].name)
            return LoadedFiles(name, tuple(map(paths.of_file, names)), (None,) * len(names))

        drops: list[DroppedRows] = [
            ByReader(files=published(unread.source, unread.files), drops=unread)
            for unread in account.unread
        ]
        encoded = {
            layer.before.shard: Table(layer.entry)
            for piece in corpus.pieces
            for layer in piece.layers
            if any(name.endswith("tokens") for name in layer.entry.facts.get("dtypes", ()))
        }
        layers, compared = [], defaultdict[tuple[str, int], list[Compared]](list)
        for piece, layer, operation in _layers(corpus):
            step, reader = layer.step, _reader(layer.before, piece)
            if TWINS_FILE in layer.entry.checksums:
                compared[step, operation].append(Compared(layer.before, piece.files, reader))
            if step:
                layers.append(StepLayer(layer, reader, piece.files, operation))
            if layer.dropped:
                by_layer = ByLayer(
                    files=piece.files,
                    step=step,
                    reader=reader,
                    layer=layer,
                    encoded=encoded.get(layer.before.shard),
                    compared=compared[step, operation],
                )
                drops.append(by_layer)
        for (step, _), views in compared.items():
            references = account.references.get(step, ())
            views += [Compared(View(shard), published(None, shard.files)) for shard in references]
        left = {id(p.view): Compared(p.view, p.files, _reader(p.view, p)) for p in corpus.pieces}
        for rows in account.unsampled:
            of_piece, table = left[id(rows.view)], encoded.get(rows.view.shard)
            drops.append(
                ByMixture(
                    files=of_piece.files, reader=of_piece.reader, unsampled=rows, encoded=table
                )
            )
        titles = {step.key: step.name for step in account.steps}
        return cls(layers, drops, list(left.values()), titles, paths)

    def cache_identity(self) -> object:
        """All that is in it follows from these, but for files and lines."""
        layers = [applied.layer for applied in self.layers]
        layers += [drops.layer for drops in self.drops if isinstance(drops, ByLayer)]
        parts = chain(
            ((each.step, each.entry, each.before.shard, each.before.window) for each in layers),
            (applied.reader for applied in self.layers),
            (drops for drops in self.drops if not isinstance(drops, ByLayer)),
            ((rows.view, rows.reader) for rows in self.left),
        )
        # One at a time, since a large run has many.
        return [[digest_json(identity(part)) for part in parts], self.titles]

    def followed_by(self, parts: Sequence["Trail"]) -> "Trail":
        """A curriculum's parts go on from the rows that it divided."""
        layers = [layer for trail in (self, *parts) for layer in trail.layers]
        drops = [drops for trail in (self, *parts) for drops in trail.drops]
        return replace(self, layers=layers, drops=drops)

    def to_bytes(self) -> bytes:
        """Without what its parts have cached."""
        bare = replace(self, layers=list(map(replace, self.layers)), paths=replace(self.paths))
        return _HEADER + pickle.dumps(bare, 5)

    @staticmethod
    def from_bytes(content: bytes) -> "Trail | None":
        """None if it is damaged, or another release wrote it."""
        if content.startswith(_HEADER):
            with suppress(pickle.UnpicklingError, EOFError, ImportError, AttributeError):
                trail: Trail = _DataOnly(io.BytesIO(content[len(_HEADER) :])).load()
                return trail
        return None


class _DataOnly(pickle.Unpickler):
    """A workspace may be shared, so a trail can name our data classes, and nothing that runs."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] in ("tokenkiln", "pathlib") and "." not in name:
            found = super().find_class(module, name)
            is_model = isinstance(found, type) and issubclass(found, BaseModel)
            if name in _OTHERS or dataclasses.is_dataclass(found) or is_model:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a trail")


def _layers(corpus: Corpus) -> Iterator[tuple[Piece, Layer, int]]:
    """Each with its number among its step's."""
    last: Counter[str] = Counter()
    for piece in corpus.pieces:
        counts = Counter(layer.step for layer in piece.layers)
        # A later part of a divided view has only the layers since it was divided.
        is_later_part = bool(piece.layers and piece.layers[0].before.window[0])
        first = piece.layers[0].step if is_later_part else ""
        seen = Counter({first: max(last[first] - counts[first], 0)} if first else {})
        for layer in piece.layers:
            yield piece, layer, seen[layer.step]
            seen[layer.step] += 1
        last = Counter(dict(last) | seen)


def _reader(view: View, piece: Piece) -> RowReader | None:
    with suppress(RecipeError):
        return reader_of(view, piece.chat)
    return None
