"""The one reader of conversations. Steps, encoders and translation all ask it what a row means."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from xxhash import xxh3_64_intdigest

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.checks import TwoReadings, check_reading, check_turns
from tokenkiln.chat.read.column_names import VARIABLES, VERDICTS, WHOLE_RESPONSES, Meanings
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, USER, Conversation, Json, Message
from tokenkiln.chat.read.labels import label_of, reference_of
from tokenkiln.chat.read.layouts import read_conversation
from tokenkiln.chat.read.messages import new_message
from tokenkiln.chat.read.pairs import holds_pair, prompt_length, read_pair
from tokenkiln.chat.read.reasoning import ANY_TAG
from tokenkiln.chat.read.record_text import OTHER, UNUSABLE, Record, question_of
from tokenkiln.chat.read.responses import no_response
from tokenkiln.chat.read.system_and_tools import template_values
from tokenkiln.chat.read.text_fields import Reach, read_columns, usual_columns
from tokenkiln.records.rows import BadRow, Dropped, Row, dump_json
from tokenkiln.records.views import View
from tokenkiln.store.keys import Versioned

Kind = Literal["any", "sft", "preference", "unpaired", "prompts"]
"""What a flow makes of a row. Under `any`, it is not yet known which flow will train on it."""
SIDE = "tokenkiln_side"
"""The column that says which answer a copy of a pair stands for: 0, the chosen one, or 1."""
_PLACEHOLDER = re.compile(r"\{\{(name|author)\}\}", re.IGNORECASE | re.ASCII)


class Example(NamedTuple):
    data: Json
    """The record as cleaned: a line of the jsonl format."""
    prompt: list[Message]
    """Examples with equal prompts share a split."""


@dataclass(frozen=True)
class ChatReader(Versioned):
    kind: Kind = "any"
    layout: str | None = None
    field: str | None = None
    fields: Meanings | None = None
    strip: bool = False
    system: str | None = None
    identity: Mapping[str, str] | None = None
    better_column: str | None = None
    prompt_turns: Literal["first", "all"] = "all"
    answers: bool = True
    is_labelled: bool = False
    """Whether the file says of its answers if they are good. One that it doesn't may be bad."""
    writes_rows: bool = False
    """Whether the flow writes rows, so that a later one may train on any of their columns."""

    def cells(self, row: Row) -> Cells:
        return Cells.of(row, self.fields)

    def is_pair(self, cells: Cells) -> bool:
        if not holds_pair(cells):
            return False
        if self.kind == "preference" or self.better_column:
            return True
        if self.kind == "unpaired":
            return "response" not in cells.named
        # A row that has a response beside its pair is read as that, unless it is the worse one.
        name = cells.find(WHOLE_RESPONSES)
        is_third = (
            name and "rejected_response" not in cells and cells[name] != cells.get("rejected")
        )
        return not is_third or "chosen" in cells.named

    def example(self, row: Row, notes: set[str]) -> Example:
        """What is trained on. Or BadRow, Dropped or TwoReadings.

        `notes` gains the name of whatever looks wrong and is kept as it is.
        """
        read = {"preference": self._pair, "unpaired": self._labelled, "prompts": self._prompt}
        return read.get(self.kind, self._conversation)(self.cells(row), notes)

    def record(self, row: Row) -> Record:
        """What steps see: the example. A row that is none yet may become one by a later step."""
        if self.kind == "any":
            return self.everything(self.cells(row))
        with suppress(BadRow, Dropped, TwoReadings):
            return self.example(row, set()).data
        return self.everything(self.cells(row)) | {UNUSABLE: True}

    def reads(self, view: View) -> Collection[str]:
        return view.content_columns

    def text_columns(self, row: Row, reach: Reach = Reach.CONTENT) -> list[str]:
        """Where a step that changes text writes: the columns that are read, and their copies."""
        usual = usual_columns(row, self.field, self.fields, reach)
        if len(usual) < 2:
            return usual
        cells = self.cells(row)
        try:
            record = self.everything(cells)
        except (BadRow, Dropped, RecursionError):  # such as two answers that are yet to be judged
            return usual
        return read_columns(cells, usual, record)

    def content(self, record: Record) -> bytes:
        """Equal for exact duplicates."""
        return dump_json(record, str)

    def group(self, record: Record) -> int:
        """The hash that decides its split."""
        turns = record.get("prompt") or record.get("messages", [])[:-1]
        return xxh3_64_intdigest(question_of(turns) or self.content(record))

    def everything(self, cells: Cells) -> Record:
        """All that any flow may train on."""
        other = []
        if self.is_pair(cells):
            (chosen, tools), (rejected, _) = self._read_pair(cells)
            record: Record = {
                "messages": chosen,
                "rejected": [m for m in rejected if m not in chosen],
            }
        else:
            chosen, tools = read_conversation(cells, self.layout, self.field)
            record = {"messages": chosen}
            if len(cells) > 1 and holds_pair(cells):
                with suppress(BadRow, Dropped):
                    sides = self._read_pair(cells)
                    other = [m for side in sides for m in side.messages if m not in chosen]
        record |= {"tools": tools} if tools else {}
        if len(cells) > 1:
            with suppress(BadRow):  # the flow that needs it will say so
                if (answer := reference_of(cells)) and answer != chosen[-1]["content"]:
                    other.append(answer)
                record |= {VARIABLES: values} if (values := template_values(cells)) else {}
                record |= {} if (label := label_of(cells)) is None else {"label": label}
        return record | {OTHER: other} if other else record

    def _conversation(self, cells: Cells, notes: set[str]) -> Example:
        if self.is_pair(cells):
            conversation, rejected = self._sides(cells)
            context = prompt_length(conversation.messages, rejected.messages)
        else:
            conversation, context = self._answered(cells), cells.context_turns
            if (len(cells) > 1 or self.is_labelled) and self._label(cells) is False:
                raise Dropped("undesirable")
        for message in conversation.messages[:context]:
            if message["role"] == ASSISTANT:
                message["weight"] = 0
        messages, tools = check_turns(self._cleaned(conversation, notes))
        return Example(_record(cells, tools, messages=messages), messages[: _last_answer(messages)])

    def _pair(self, cells: Cells, notes: set[str]) -> Example:
        better, worse = self._cleaned_sides(cells, notes)
        shared = prompt_length(better.messages, worse.messages)
        chosen, tools = check_turns(better)
        rejected = check_turns(worse, is_example=False).messages
        turns = {
            "prompt": chosen[:shared],
            "chosen": chosen[shared:],
            "rejected": rejected[shared:],
        }
        return Example(_record(cells, tools, **turns), chosen[:shared])

    def _labelled(self, cells: Cells, notes: set[str]) -> Example:
        """KTO's: an answer, and whether it is desirable."""
        if self.is_pair(cells):
            if (side := cells.get(SIDE)) is None:  # steps that come before it is made two rows
                return self._pair(cells, notes)
            sides = self._cleaned_sides(cells, notes)
            start = prompt_length(sides[0].messages, sides[1].messages)
            conversation, label = sides[side], not side
        else:
            given = self._answered(cells)
            if (found := label_of(cells)) is None:
                raise BadRow(
                    f"no pair, and no label of true or false, in the columns {cells.listing()} "
                    "(the source's `fields.label` names its column)"
                )
            conversation, label = self._cleaned(given, notes), found
            start = cells.context_turns or _last_answer(given.messages)
            start += len(conversation.messages) - len(given.messages)
        messages, tools = check_turns(conversation, is_example=label)
        if all(message["role"] == SYSTEM for message in messages[:start]):
            raise BadRow("its answer follows no prompt")
        prompt, completion = messages[:start], messages[start : _last_answer(messages) + 1]
        data = _record(cells, tools, prompt=prompt, completion=completion)
        return Example(data | {"label": label}, prompt)

    def _prompt(self, cells: Cells, notes: set[str]) -> Example:
        messages, tools = self._cleaned(self._asked(cells), notes)
        roles = [message["role"] for message in messages]
        if USER not in roles:
            raise BadRow("the conversation has no user's turn")
        end = len(roles)
        while roles[end - 1] == ASSISTANT:
            end -= 1
        # A column's answer is to the last question, so an earlier one can't use it.
        answer = reference_of(cells)
        if self.prompt_turns == "first" and roles.index(USER) + 1 < end:
            end, answer = roles.index(USER) + 1, None
        if not any(m["content"].strip() for m in messages[:end] if m["role"] != SYSTEM):
            raise Dropped("blank")
        check_turns(Conversation(messages[:end]))
        data = _record(cells, tools, prompt=messages[:end])
        if isinstance(answer, str):
            answer = self._text(answer)
        elif answer is None:
            label = label_of(cells) if roles[end : end + 1] == [ASSISTANT] else False
            is_good = label or (label is None and not self.is_labelled)
            answer = messages[end]["content"] if is_good else ""
        if self.answers and (answer.strip() if isinstance(answer, str) else answer):
            data["answer"] = answer
        return Example(data, messages[:end])

    def _label(self, cells: Cells) -> bool | None:
        label = label_of(cells)
        if label is None and self.is_labelled and not cells.find(VERDICTS):
            raise Dropped("unlabelled")
        return label

    def _read_pair(self, cells: Cells) -> tuple[Conversation, Conversation]:
        return read_pair(cells, self.layout, self.field, self.better_column)

    def _sides(self, cells: Cells) -> tuple[Conversation, Conversation]:
        sides = self._read_pair(cells)
        check_reading(cells, sides[0], "prompt")
        return sides

    def _cleaned_sides(self, cells: Cells, notes: set[str]) -> list[Conversation]:
        sides = [self._cleaned(side, notes) for side in self._sides(cells)]
        if sides[0].messages == sides[1].messages:
            raise Dropped("identical")
        return sides

    def _asked(self, cells: Cells) -> Conversation:
        """A conversation that may have no answer."""
        if self.is_pair(cells):
            with suppress(BadRow, Dropped):  # its prompt may be sound without the pair
                return self._sides(cells)[0]
        conversation = read_conversation(cells, self.layout, self.field)
        check_reading(cells, conversation, "prompt")
        return conversation

    def _answered(self, cells: Cells) -> Conversation:
        conversation = read_conversation(cells, self.layout, self.field)
        if len(cells) > 1:
            check_reading(cells, conversation, "prompt", "response")
        for message in conversation.messages:
            if message["role"] == ASSISTANT:
                return conversation
        raise no_response(cells)

    def _cleaned(self, conversation: Conversation, notes: set[str]) -> Conversation:
        messages = []
        for given in conversation.messages:
            message = given.copy()
            content = message["content"] = self._text(message["content"])
            if message["role"] == ASSISTANT:
                if "reasoning_content" in message:
                    reasoning = self._text(message.pop("reasoning_content", ""))
                    message.update(new_message(ASSISTANT, content, reasoning))
                if "<" in content and ANY_TAG.search(message["content"]):
                    notes.add("malformed_tags")
                if "{" in content and _PLACEHOLDER.search(content):
                    notes.add("unfilled_placeholders")
            messages.append(message)
        if self.system is not None and messages[0]["role"] != SYSTEM:
            messages.insert(0, Message(role=SYSTEM, content=self.system))
        return Conversation(messages, conversation.tools)

    def _text(self, text: str) -> str:
        if identity := self.identity:
            text = _PLACEHOLDER.sub(lambda match: identity[match[1].lower()], text)
        return text.strip() if self.strip else text


def _record(cells: Cells, tools: list[Json] | None, **turns: list[Message]) -> Json:
    record: Json = {**turns, "tools": tools} if tools else turns
    return record | {VARIABLES: values} if (values := template_values(cells)) else record


def _last_answer(messages: list[Message]) -> int:
    return next(at for at in reversed(range(len(messages))) if messages[at]["role"] == ASSISTANT)
