"""Counting a row's tokens: as the flow will write them, or else by a tokenizer alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.chat.read.record_text import OTHER, Record, messages_in, strings_in
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import BAD_ROW, rejections, verdicts_of
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.records.tables import Table, batch_bounds
from tokenkiln.steps.step import CorpusOperation, Operation, Run
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch
    from tokenkiln.tokenizers.encoder import Encoder

TOKEN_MEASURES = ("tokens", "answer_tokens")
_BATCH_CHARACTERS = 2**20


@dataclass(frozen=True)
class AsEncoded(CorpusOperation):
    """Reads the tables of the flow's encoder. With no `columns`, it only drops what that would."""

    columns: tuple[str, ...]

    @property
    def survey(self) -> None:
        return None

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        shards = run.encode(to_measure=bool(self.columns))
        # A later step may yet mend a row that can't be encoded now.
        return [
            ReadEncoded(self.columns, shard.tables, shard.ledgers if run.is_final else ())
            for shard in shards
        ]


@dataclass(frozen=True)
class ReadEncoded(Operation):
    """A row that has a count stays, even if it is too long, for `keep` to judge."""

    name = "read_tokens"
    reads_text = False
    cost = "small"
    columns: tuple[str, ...]
    tables: Sequence[Entry]
    ledgers: Sequence[Entry]

    def apply(self, batch: "Batch") -> None:
        tables = list(map(Table, self.tables if self.columns else ()))
        rows = [row for table in tables for row in table.keys()["row"].tolist()]
        left = set(batch.indexes.tolist()).difference(rows)
        for ledger in self.ledgers:
            problems = dict(rejections(ledger))
            for reason, indexes in verdicts_of(ledger).items():
                for index in (index for index in indexes.tolist() if index in left):
                    left.remove(index)
                    if reason == BAD_ROW:
                        batch.layer.reject(index, problems[index])
                    else:
                        batch.layer.drop(index, reason)
        for column in self.columns:
            count = Table.token_counts if column == "tokens" else _answer_counts
            counts = dict(zip(rows, np.concatenate(list(map(count, tables))).tolist(), strict=True))
            batch.measure(column, list(map(counts.get, batch.indexes.tolist())))


def _answer_counts(table: Table) -> Array:
    """The tokens that the loss applies to, or those of a prompt's reference answer."""
    counts = np.zeros(len(table), np.int64)
    for name in table.dtypes:
        if name == "answer-tokens":
            counts += np.diff(table.offsets(name))
        elif name.endswith("mask"):
            mask = table.column(name)
            counts += np.diff(offsets_from(mask.values)[mask.offsets])
    return counts


@dataclass(frozen=True)
class CountTokens(Operation):
    """Of the texts alone: with no end token, and no chat template."""

    name = "count_tokens"
    is_quick = True
    columns: tuple[str, ...]
    encoder: "Encoder"

    def apply(self, batch: "Batch") -> None:
        records = batch.records
        for column in self.columns:
            of_rows = [list(filter(None, _texts(record, column))) for record in records]
            texts = [text for of_row in of_rows for text in of_row]
            lengths = [np.empty(0, np.int64)] + [
                self.encoder.encode(texts[start:stop])[0].lengths
                for start, stop in batch_bounds(np.array(list(map(len, texts))), _BATCH_CHARACTERS)
            ]
            totals = offsets_from(np.concatenate(lengths))
            batch.measure(column, np.diff(totals[offsets_from(list(map(len, of_rows)))]))


def _texts(record: Record, column: str) -> Iterator[str]:
    if column == "tokens":
        return strings_in({name: value for name, value in record.items() if name != OTHER})
    turns = [*messages_in(record), *record.get("rejected", ())]
    return strings_in([turn for turn in turns if turn["role"] == "assistant"])
