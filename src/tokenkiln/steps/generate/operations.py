"""The operations of `generate`: each shard's requests, then its answers as a layer."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import REASONINGS
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.models.answering import read_answers
from tokenkiln.models.endpoint import REQUESTS, Request, Server
from tokenkiln.models.next_turn import next_turn_request, turns_column, with_turn
from tokenkiln.models.replies import (
    CUT_OFF,
    EMPTY,
    INVALID,
    LOOPED,
    REFUSED,
    TOO_LONG,
    fault_in,
    text_and_reasoning,
)
from tokenkiln.models.schemas import parse_answer, validator_for
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.paths import placed, value_at
from tokenkiln.records.rows import BadRow, Dropped, Row, without_nulls
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import RowReader
from tokenkiln.steps.row_templates import columns_in, render, require_columns
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import CorpusOperation, Operation, Run
from tokenkiln.store.answers import Stored
from tokenkiln.store.files import FileRef
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_SAMPLE, _RESPONSE, _ASKED = "sample", "response", "asked.rows"
_RULES = (
    Rule(CUT_OFF, "The answer reached `max_tokens`, or the end of the model's context."),
    Rule(REFUSED, "The model or its server's filter refused."),
    Rule(EMPTY, "The answer has no text."),
    Rule(LOOPED, "The server stopped an answer that went round in a loop."),
    Rule(TOO_LONG, "The prompt is longer than the server's context."),
    Rule(INVALID, "The answer is not JSON that fits the schema."),
)


@dataclass(frozen=True)
class Samples(Operation):
    """Made before any is asked for, so that one that fails is a counted drop of its own."""

    name = "samples"
    cost = "small"
    reads_text = False
    makes_rows = True
    count: int

    def reads(self, view: View) -> None:
        return None

    def apply(self, batch: "Batch") -> None:
        numbers, rows = range(self.count), batch.dicts()
        if any(not isinstance(row.get(_SAMPLE), int | None) for row in rows):
            raise RecipeError(
                f"generate: the rows have a column '{_SAMPLE}' of their own, which the samples' "
                "numbers would replace. Rename it, or set `samples_as: columns`."
            )
        batch.expand(([row | {_SAMPLE: n} for n in numbers] for row in rows), _SAMPLE)


class _OnConversations(Operation):
    cost = "small"

    def reader(self, view: View, chat: ChatReader) -> ChatReader:
        """Any row is a question to answer, whatever the flow takes it for."""
        return chat


@dataclass(frozen=True)
class Requests(_OnConversations):
    """Writes `each` lines for every row that it doesn't reject."""

    name = "requests"
    version = 3
    libraries = ("jinja2",)
    body: dict[str, Any]
    prompt: str | None
    system: str | None
    each: int
    is_numbered: bool
    column: str | None

    @property
    def reads_text(self) -> bool:  # type: ignore[override]
        return not self.prompt

    def reads(self, view: View) -> Collection[str] | None:
        columns = columns_in(self.prompt, self.system) if self.prompt else None
        return None if columns is None else [*columns, _SAMPLE]

    def apply(self, batch: "Batch") -> None:
        rows, asked = batch.dicts(), []
        require_columns(batch, self.prompt, self.system)
        with (batch.folder / REQUESTS).open("wb") as file:
            for index, row in zip(batch.indexes.tolist(), rows, strict=True):
                try:
                    body = self.body | self._about(row, batch)
                except BadRow as bad:
                    batch.layer.reject(index, bad)
                    continue
                except Dropped as dropped:
                    batch.layer.drop(index, str(dropped))
                    continue
                asked.append(index)
                for sample in [row[_SAMPLE]] if self.is_numbered else range(self.each):
                    seed = {"seed": body["seed"] + sample} if "seed" in body else {}
                    file.write(Request.of(body | seed, sample).line)
        np.array(asked, np.int64).tofile(batch.folder / _ASKED)

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        had_rows = any(layer.before.count for layer in layers)
        if not self.prompt and had_rows and not any(layer.after.count for layer in layers):
            raise RecipeError(
                f"{layers[0].step}: no row is a conversation or a question that `generate` can "
                'answer. Give it a `prompt`, such as "Summarise: {{ text }}".'
            )

    def _about(self, row: Row, batch: "Batch") -> dict[str, Any]:
        system = render(self.system, row) if self.system else None
        if not self.prompt:
            return next_turn_request(*_reading(row, batch.reader, self.column), system)
        if not (prompt := render(self.prompt, row)).strip():
            raise BadRow("its prompt is empty")
        messages = [{"role": "system", "content": system}] if system else []
        return {"messages": [*messages, {"role": "user", "content": prompt}]}


@dataclass(frozen=True)
class Reply(_OnConversations):
    name = "reply"
    version = 3
    libraries = ("jsonschema",)
    column: str | None
    each: int
    schema: dict[str, Any] | None
    continues: bool
    """Whether an answer may become a turn in the row's own list of them."""
    answers: Entry | None = None
    asked: FileRef | None = None
    """The indexes of the rows that the answers are for."""

    @property
    def reads_text(self) -> bool:  # type: ignore[override]
        return self.continues

    def reads(self, view: View) -> Collection[str] | None:
        return None if self.continues else [*REASONINGS, *map(_reasoning_of, self._columns())]

    def apply(self, batch: "Batch") -> None:
        explain(batch, *_RULES)
        changes = batch.until_full(self._changes(batch))
        batch.indexes = batch.indexes[np.array([change is not None for change in changes], bool)]
        batch.update([change for change in changes if change is not None])

    def _changes(self, batch: "Batch") -> Iterator[Row | None]:
        assert self.answers and self.asked
        first = np.searchsorted(np.fromfile(self.asked.path, np.int64), batch.view.window[0])
        answers = read_answers(self.answers, int(first) * self.each)
        validator = None if self.schema is None else validator_for(self.schema)
        reader = batch.reader if self.continues else None
        for index, row in zip(batch.indexes.tolist(), batch.dicts(), strict=True):
            given, change = [next(answers) for _ in range(self.each)], Row()
            try:
                for column, answer in zip(self._columns(), given, strict=True):
                    change |= self._change(row, reader, column, answer, validator)
            except BadRow as bad:
                batch.layer.reject(index, bad)
                yield None
            except Dropped as dropped:
                batch.layer.drop(index, str(dropped))
                yield None
            else:
                yield change

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        remedies = {
            CUT_OFF: "were cut off. Raise `max_tokens`",
            TOO_LONG: "are past the server's context. If you lengthen it, set `retry_rejected`",
        }
        for reason, remedy in remedies.items():
            if count := sum(layer.dropped.get(reason, 0) for layer in layers):
                account.warnings.append(f"{layers[0].step}: {count:,} dropped row(s) {remedy}.")

    def _columns(self) -> list[str]:
        column = self.column or _RESPONSE
        return [column] if self.each == 1 else [f"{column}_{n}" for n in range(self.each)]

    def _change(
        self, row: Row, reader: RowReader | None, column: str, answer: Stored, validator: Any
    ) -> Row:
        if "message" not in answer:
            raise Dropped(answer["reason"]) if answer["reason"] else BadRow(answer["problem"])
        if fault := fault_in(answer):
            raise Dropped(fault)
        text, reasoning = text_and_reasoning(answer)
        turns = turns_column(*_reading(row, reader, self.column)) if reader else None
        calls = answer["message"].get("tool_calls")
        if turns and self.column in (None, turns) and (text or calls):
            return placed(row, turns, with_turn(value_at(row, turns), text, reasoning, calls))
        if not text:
            raise Dropped(EMPTY)
        try:
            value = parse_answer(text, validator) if validator else text
        except ValueError:
            raise Dropped(INVALID) from None
        if column not in (_RESPONSE, (named := _named(reader)).get(_RESPONSE)):
            change, apart = {column: value}, [_reasoning_of(column)]
        else:
            change = placed(row, self.column or named.get(_RESPONSE, column), value)
            apart = [named.get("reasoning", _reasoning_of(_RESPONSE)), *REASONINGS]
        # The reasoning of an answer that this replaces must not stay beside it.
        stale = dict.fromkeys(name for name in apart if row.get(name))
        return change | stale | ({apart[0]: reasoning} if reasoning else {})


def _reading(
    row: Row, reader: RowReader, answer: str | None
) -> tuple[Cells, str | None, str | None]:
    """As the source says to read it. Its `field` may name the answer that is yet to come."""
    assert isinstance(reader, ChatReader)
    is_to_come = reader.field == (answer or _RESPONSE) and not row.get(reader.field)
    return (
        Cells(without_nulls(row), reader.fields),
        reader.layout,
        None if is_to_come else reader.field,
    )


def _named(reader: RowReader | None) -> dict[str, str]:
    return reader.fields.named() if isinstance(reader, ChatReader) and reader.fields else {}


def _reasoning_of(column: str) -> str:
    """Beside `response`, the name that the chat flows read."""
    return "reasoning" if column == _RESPONSE else f"{column}_reasoning"


@dataclass(frozen=True)
class Generation(CorpusOperation):
    requests: Requests
    reply: Reply
    server: Server

    @property
    def survey(self) -> Operation:
        return self.requests

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        if not surveyed:
            return []
        step, files = surveyed[0].step, [layer.entry.file(REQUESTS) for layer in surveyed]
        entries = run.lanes.answer(files, self.server, step)
        note_usage(run.account, entries, "generate", self.requests.body["model"])
        return [
            replace(self.reply, answers=entry, asked=layer.entry.file(_ASKED))
            for entry, layer in zip(entries, surveyed, strict=True)
        ]


def note_usage(account: Account, entries: Sequence[Entry], topic: str, model: str) -> None:
    """Of every answer behind the output, whichever run paid for it."""
    totals = account.details.setdefault(topic, {})
    for name in ("answers", "prompt_tokens", "completion_tokens"):
        totals[name] = totals.get(name, 0) + sum(e.facts["usage"].get(name, 0) for e in entries)
    asked = _bare(model.rpartition("/")[2])
    for served in sorted({name for entry in entries for name in entry.facts["models"]}):
        if asked not in _bare(served) and _bare(served) not in asked:  # llama.cpp takes any name
            account.warnings.append(f"The server answered as '{served}', not as '{model}'.")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower().removesuffix(".gguf"))
