"""The stages that turn a view of documents into pretraining records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tokenkiln.records.each_row import carried, each_row
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, as_json, dump_json
from tokenkiln.records.tables import TableWriter, record_keys, write_lines
from tokenkiln.records.views import View
from tokenkiln.sources.fields import text_of
from tokenkiln.store.stages import Facts, stage
from tokenkiln.tokenizers.encoder import Encoder

_BATCH_CHARACTERS = 2**20
_ROW_COST = 64  # in characters, so that a batch of short rows is no larger in memory


@dataclass(frozen=True)
class Documents:
    """A view's rows as texts."""

    view: View
    field: str
    split_by: str | None

    def batches(self, ledger: Ledger) -> Iterator["Texts"]:
        """The ledger gets the rows that have no text."""
        batch, size = Texts(), 0
        for index, row, group in each_row(self.view, ledger, self.split_by):
            try:
                text = text_of(row, self.field)
            except BadRow as bad:
                ledger.reject(index, bad)
                continue
            if not text or text.isspace():
                ledger.drop(index, "blank")
                continue
            batch.indexes.append(index)
            batch.texts.append(text)
            batch.groups.append(group)
            size += len(text) + _ROW_COST
            if size >= _BATCH_CHARACTERS:
                yield batch
                batch, size = Texts(), 0
        if batch.texts:
            yield batch


@dataclass
class Texts:
    indexes: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    groups: list[int | None] = field(default_factory=list)

    def keys(self) -> Array:
        return record_keys(self.indexes, list(map(str.encode, self.texts)), self.groups)


@dataclass(frozen=True)
class Framing:
    """The ids put around each document."""

    start_id: int | None
    end_id: int | None


@stage("tokenize", version=2)
def tokenize(out: Path, documents: Documents, encoder: Encoder, framing: Framing) -> Facts:
    ledger, writer = Ledger(out), TableWriter(out, {"tokens": encoder.dtype})
    engines: Counter[str] = Counter()
    for batch in documents.batches(ledger):
        (tokens, engine), keys = encoder.encode(batch.texts), batch.keys()
        if len(kept := np.flatnonzero(tokens.lengths)) < len(tokens):
            ledger.drop_all(keys["row"][tokens.lengths == 0], "no_tokens")
            tokens, keys = tokens.take(kept), keys[kept]
        writer.append({"tokens": tokens.framed(framing.start_id, framing.end_id)}, keys)
        engines[engine] += len(batch.texts)
    return ledger.close() | writer.close() | {"details": {"engines": engines}}


@stage("extract", version=2, cost="small")
def extract(out: Path, view: View, field: str, columns: tuple[str, ...] | None) -> Facts:
    """Each document as a line of JSON. Apart from `tokenize`, so a new format tokenises nothing."""
    lines = {}
    for index, row, _ in each_row(view, Ledger(), exact=columns != ()):
        try:
            record = carried(row, columns, field) | {"text": text_of(row, field)}
        except BadRow:
            continue
        lines[index] = dump_json(record, as_json) + b"\n"
    return write_lines(out, lines)
