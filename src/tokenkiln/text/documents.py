"""The stages that turn a shard of documents into pretraining records."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import orjson

from tokenkiln.records.ledger import Ledger
from tokenkiln.records.ragged import Ragged
from tokenkiln.records.tables import DATA, TableWriter, record_keys
from tokenkiln.sources.fields import text_of
from tokenkiln.sources.rows import BadRow, Row
from tokenkiln.sources.shards import Shard
from tokenkiln.store.stages import Facts, stage
from tokenkiln.text.replacing import replacer
from tokenkiln.tokenizers.encoder import Encoder

_BATCH_CHARACTERS = 2**20
_ROW_COST = 64  # in characters, so that a batch of short rows is no larger in memory


@dataclass(frozen=True)
class Cleaning:
    """How a row becomes a document's text."""

    field: str
    strip: bool
    replace: Mapping[str, str]
    group_field: str | None = None


@dataclass(frozen=True)
class Framing:
    """The ids put around each document."""

    start_id: int | None
    end_id: int | None


@dataclass
class _Batch:
    indexes: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


@stage("tokenize", version=1)
def tokenize(
    out: Path, shard: Shard, cleaning: Cleaning, encoder: Encoder, framing: Framing
) -> Facts:
    ledger, writer = Ledger(out), TableWriter(out, {"tokens": encoder.dtype})
    engines: Counter[str] = Counter()
    for batch in _batches(shard, cleaning, ledger):
        tokens, engine = encoder.encode(batch.texts)
        groups = None
        if cleaning.group_field is not None:
            groups = [str(row[cleaning.group_field]).encode() for row in batch.rows]
        keys = record_keys(batch.indexes, list(map(str.encode, batch.texts)), groups)
        if len(kept := np.flatnonzero(tokens.lengths)) < len(tokens):
            ledger.dropped["no_tokens"] += len(tokens) - len(kept)
            tokens, keys = tokens.take(kept), keys[kept]
        writer.append({"tokens": tokens.framed(framing.start_id, framing.end_id)}, keys)
        engines[engine] += len(batch.texts)
    return ledger.close() | writer.close() | {"details": {"engines": engines}}


@stage("extract", version=1)
def extract(out: Path, shard: Shard, cleaning: Cleaning, kept_fields: tuple[str, ...]) -> Facts:
    """Each document as a line of JSON. Apart from `tokenize`, so a new format tokenises nothing."""
    writer = TableWriter(out, {DATA: np.uint8})
    for batch in _batches(shard, cleaning, Ledger()):
        lines = [
            orjson.dumps({name: row.get(name) for name in kept_fields} | {"text": text}) + b"\n"
            for text, row in zip(batch.texts, batch.rows, strict=True)
        ]
        writer.append({DATA: Ragged.from_bytes(lines)}, record_keys(batch.indexes, lines))
    return writer.close()


def _batches(shard: Shard, cleaning: Cleaning, ledger: Ledger) -> Iterator[_Batch]:
    replace, batch, size = replacer(cleaning.replace), _Batch(), 0
    for index, row in shard.rows(ledger):
        try:
            text = replace(text_of(row, cleaning.field))
        except BadRow as bad:
            ledger.reject(index, bad)
            continue
        if not text or text.isspace():
            ledger.drop("blank")
            continue
        batch.indexes.append(index)
        batch.texts.append(text.strip() if cleaning.strip else text)
        batch.rows.append(row)
        size += len(text) + _ROW_COST
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = _Batch(), 0
    if batch.texts:
        yield batch
