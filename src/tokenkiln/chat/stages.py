"""The stages that turn a shard of rows into chat records, for any of the chat flows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from tokenkiln.chat.cleaning import each_record
from tokenkiln.chat.conversation import SYSTEM
from tokenkiln.chat.encoding import encode
from tokenkiln.chat.examples import Example, Maker
from tokenkiln.chat.rendering import ChatFormat, Rendered, Renderer
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.records.tables import DATA, Columns, TableWriter, record_keys
from tokenkiln.sources.rows import BadRow, Row
from tokenkiln.sources.shards import Shard
from tokenkiln.store.stages import Facts, stage

_BATCH_BYTES = 2**20


@dataclass(frozen=True)
class Length:
    max_tokens: int
    truncate: bool = False


class _Ready(NamedTuple):
    line: bytes
    group: bytes
    texts: list[Rendered]
    notes: tuple[str, ...]


@stage("tokenize", version=1)
def tokenize(out: Path, shard: Shard, maker: Maker, chat: ChatFormat, length: Length) -> Facts:
    dtypes = {f"{prefix}tokens": chat.encoder.dtype for prefix, _ in maker.columns}
    dtypes |= {f"{prefix}mask": "uint8" for prefix, has_mask in maker.columns if has_mask}
    ledger, writer = Ledger(out), TableWriter(out, dtypes)
    engines, noted = Counter[str](), Counter[str]()
    for indexes, batch in _batches(shard, maker, chat, ledger):
        columns: Columns = {}
        for number, (prefix, has_mask) in enumerate(maker.columns):
            tokens, mask, engine = encode(chat, [ready.texts[number] for ready in batch])
            columns |= {f"{prefix}tokens": tokens} | ({f"{prefix}mask": mask} if has_mask else {})
        engines[engine] += len(batch)
        is_long = np.any([c.lengths > length.max_tokens for c in _bounded(columns)], axis=0)
        if length.truncate and is_long.any():
            columns = {name: _cut(column, length.max_tokens) for name, column in columns.items()}
        is_dropped = is_long & (not length.truncate)
        has_no_loss = _lack_loss(columns, len(batch)) & ~is_dropped
        ledger.dropped.update(too_long=int(is_dropped.sum()), no_loss=int(has_no_loss.sum()))
        kept = np.flatnonzero(~(is_dropped | has_no_loss))
        noted.update(note for at in kept.tolist() for note in batch[at].notes)
        noted["truncated"] += int(is_long[kept].sum())
        keys = record_keys(indexes, [ready.line for ready in batch], [r.group for r in batch])
        if len(kept) < len(batch):
            columns = {name: column.take(kept) for name, column in columns.items()}
        writer.append(columns, keys[kept])
    details = {"engines": engines, "chat": dict(sorted((+noted).items()))}
    return ledger.close() | writer.close() | {"details": details}


@stage("extract", version=1)
def extract(out: Path, shard: Shard, maker: Maker) -> Facts:
    """Each example as a line of JSON."""
    writer = TableWriter(out, {DATA: np.uint8})
    lines = dict(each_record(shard, Ledger(), lambda row: _line(maker.read(row, set()))))
    contents = list(lines.values())
    writer.append({DATA: Ragged.from_bytes(contents)}, record_keys(list(lines), contents))
    return writer.close()


def _batches(
    shard: Shard, maker: Maker, chat: ChatFormat, ledger: Ledger
) -> Iterator[tuple[list[int], list[_Ready]]]:
    notes: set[str] = set()
    renderer = Renderer(chat, notes)

    def prepare(row: Row) -> _Ready:
        notes.clear()
        example = maker.read(row, notes)
        line, texts = _line(example), maker.render(example.data, renderer)
        asked = "\0".join([m["content"] for m in example.prompt if m["role"] != SYSTEM])
        return _Ready(line, asked.encode() or line, texts, tuple(notes))

    indexes, batch, size = [], [], 0
    for index, ready in each_record(shard, ledger, prepare):
        indexes.append(index)
        batch.append(ready)
        size += len(ready.line)
        if size >= _BATCH_BYTES:
            yield indexes, batch
            indexes, batch, size = [], [], 0
    if batch:
        yield indexes, batch


def _line(example: Example) -> bytes:
    try:
        return orjson.dumps(example.data, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        raise BadRow(f"its tools or their calls can't be written as JSON: {error}") from None


def _bounded(columns: Columns) -> list[Ragged]:
    """`max_tokens` is about what a model is given, which a reference answer is not."""
    return [column for name, column in columns.items() if name != "answer-tokens"]


def _cut(column: Ragged, most: int) -> Ragged:
    places = np.arange(len(column.values)) - np.repeat(column.offsets[:-1], column.lengths)
    return Ragged(column.values[places < most], offsets_from(np.minimum(column.lengths, most)))


def _lack_loss(columns: Columns, rows: int) -> Array:
    lacking = np.zeros(rows, bool)
    for name, column in columns.items():
        if name.endswith("mask"):
            lacking |= (
                np.maximum.reduceat(np.append(column.values, np.uint8(0)), column.offsets[:-1]) == 0
            )
            lacking |= column.lengths == 0
    return lacking
