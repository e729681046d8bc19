"""The stages that turn a shard of rows into chat records, for any of the chat flows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from tokenkiln.chat.encode.examples import Examples, each_record
from tokenkiln.chat.encode.fast_path import Ready, shortcut
from tokenkiln.chat.encode.ids_and_masks import Parted, encode
from tokenkiln.chat.encode.split_groups import write_earlier
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.checks import MEDIA
from tokenkiln.chat.read.column_names import REFERENCES
from tokenkiln.chat.read.column_usage import READING, ColumnTally
from tokenkiln.chat.read.reader import SIDE, ChatReader, Example
from tokenkiln.chat.read.record_text import earlier_questions, question_of
from tokenkiln.chat.templates.rendering import ChatFormat, Renderer
from tokenkiln.records.each_row import carried
from tokenkiln.records.evidence import write_evidence
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.paths import outer
from tokenkiln.records.quoting import quoted
from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.records.rows import BadRow, Dropped, Row, as_json, dump_json
from tokenkiln.records.tables import Columns, TableWriter, record_keys, write_lines
from tokenkiln.records.views import View
from tokenkiln.store.stages import Facts, stage

LABEL = "label"
_BATCH_BYTES = 2**20


@dataclass(frozen=True)
class Length:
    max_tokens: int
    truncate: bool = False


@stage("tokenize", version=5, libraries=("jinja2",))
def tokenize(
    out: Path,
    view: View,
    split_by: str | None,
    examples: Examples,
    chat: ChatFormat,
    length: Length,
) -> Facts:
    dtypes = {f"{prefix}tokens": chat.encoder.dtype for prefix, _ in examples.columns}
    dtypes |= {f"{prefix}mask": "uint8" for prefix, has_mask in examples.columns if has_mask}
    dtypes |= {LABEL: "uint8"} if examples.reader.kind == "unpaired" else {}
    ledger, writer, tally = Ledger(out), TableWriter(out, dtypes), ColumnTally()
    notes: set[str] = set()
    renderer = Renderer(chat, notes)
    quick = shortcut(examples, renderer, chat.controls)
    thorough = tally.watching(
        examples.reader, partial(_prepare, examples, chat, renderer, notes, length)
    )
    is_first = True

    def prepare(row: Row) -> Ready:
        nonlocal is_first
        if (ready := quick(row)) is None:
            return thorough(row)
        if is_first:  # for the tally, to which all such rows are alike
            is_first = False
            thorough(row)
        return ready

    engines, noted, too_long = Counter[str](), Counter[str](), dict[int, int]()
    for indexes, batch in _batches(each_record(view, ledger, prepare, split_by)):
        columns: Columns = {}
        for number, (prefix, has_mask) in enumerate(examples.columns):
            tokens, mask, engine = encode(
                chat, [ready.texts[number] for ready in batch], length.max_tokens
            )
            columns |= {f"{prefix}tokens": tokens} | ({f"{prefix}mask": mask} if has_mask else {})
        engines[engine] += len(batch)
        longest = np.max([column.lengths for column in _bounded(columns)], axis=0)
        is_long = longest > length.max_tokens
        if length.truncate and is_long.any():
            columns = {name: _cut(column, length.max_tokens) for name, column in columns.items()}
        is_dropped = is_long & (not length.truncate)
        has_no_loss = _lack_loss(columns, len(batch)) & ~is_dropped
        ledger.drop_all(np.compress(is_dropped, indexes), "too_long")
        too_long |= {indexes[at]: int(longest[at]) for at in np.flatnonzero(is_dropped)}
        ledger.drop_all(np.compress(has_no_loss, indexes), "no_loss")
        kept = np.flatnonzero(~(is_dropped | has_no_loss))
        noted.update(note for at in kept.tolist() for note in batch[at].notes)
        noted["truncated"] += int(is_long[kept].sum())
        keys = record_keys(indexes, [ready.line for ready in batch], [r.group for r in batch])
        write_earlier(out, indexes, [ready.earlier for ready in batch])
        if LABEL in dtypes:
            labels = np.array([ready.label for ready in batch], np.uint8)
            columns[LABEL] = Ragged(labels, np.arange(len(batch) + 1))
        if len(kept) < len(batch):
            columns = {name: column.take(kept) for name, column in columns.items()}
        writer.append(columns, keys[kept])
    write_evidence(out, "tokens", np.array(list(too_long)), list(too_long.values()))
    details = {"engines": engines, "chat": dict(sorted((+noted).items()))}
    facts = {"details": details, "needs": sorted(renderer.needs), READING: tally.facts()}
    return ledger.close() | writer.close() | facts


@stage("extract", version=4, cost="small")
def extract(out: Path, view: View, reader: ChatReader, columns: tuple[str, ...] | None) -> Facts:
    """Each example as a line of JSON."""

    def line(row: Row) -> bytes:
        cells = reader.cells(row)
        example = reader.example(cells, set())
        read = _in_the_record(cells, reader) if columns is None else ()
        if not (beside := carried(row, columns, *read)):
            return _line(example)
        return dump_json(beside | example.data, as_json) + b"\n"

    return write_lines(
        out, {index: written for index, written, _ in each_record(view, Ledger(), line)}
    )


def _in_the_record(cells: Cells, reader: ChatReader) -> list[str]:
    """The columns that the record stands for. A reward function may want any reference."""
    read = {column if column in cells.row else outer(column) for column in cells.used}
    if reader.kind == "prompts":
        references = {cells.column(name) for name in (*REFERENCES, "reward_model")}
        read = read - references if reader.answers else read | references
        read |= {cells.column(name) for name in ("answer", *filter(MEDIA.fullmatch, cells))}
    return [
        SIDE,
        *read,
        *(name for name in cells.row if cells.get(name.strip().lower(), 0) is None),
    ]


def _prepare(
    examples: Examples,
    chat: ChatFormat,
    renderer: Renderer,
    notes: set[str],
    length: Length,
    row: Row,
) -> Ready:
    notes.clear()
    data, prompt = example = examples.reader.example(row, notes)
    if len(prompt) > length.max_tokens and not length.truncate:  # each turn has a token
        raise Dropped("too_long")
    line = _line(example)
    texts = [Parted.of(rendered, chat) for rendered in examples.render(data, renderer)]
    group = xxh3_64_intdigest(question_of(prompt) or line)
    earlier = earlier_questions(prompt) if len(prompt) > 2 else []
    return Ready(line, group, earlier, data.get(LABEL, False), texts, tuple(notes))


def _batches(
    records: Iterator[tuple[int, Ready, int | None]],
) -> Iterator[tuple[list[int], list[Ready]]]:
    indexes, batch, size = [], [], 0
    for index, ready, group in records:
        indexes.append(index)
        is_own = group is None or group == ready.group
        batch.append(ready if is_own else ready._replace(group=group or 0, earlier=[]))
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
        raise BadRow(
            f"its tools or their calls can't be written as JSON: {quoted(error)}"
        ) from None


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
