"""The row that a user's function is given: `text` and `messages` are there in any layout."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tokenkiln.chat.read.conversation import Message
from tokenkiln.chat.read.layouts import is_turns
from tokenkiln.chat.read.messages import read_messages
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.record_text import own_text, strings_in
from tokenkiln.chat.read.text_fields import Reach, change_row
from tokenkiln.records.paths import outer, placed
from tokenkiln.records.rows import BadRow, Dropped, Row, without_nulls
from tokenkiln.sources.row_reader import DocumentReader, RowReader

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


_ROLES = ("system", "developer", "user", "assistant", "tool")


class GivenRow(dict[str, Any]):
    """A copy. What the function makes of `text` or `messages` goes back where the row has it."""

    def __init__(self, row: Row, reader: RowReader | None, text: str | None = None) -> None:
        super().__init__(copied(row))
        self._row, self.reader, self.text = row, reader, text
        self.was_asked = False
        """Whether the function read another column as `text`."""
        self._turns: list[Message] | None = None
        """What it was given as `messages`, if that is not the column as it lies."""
        if "messages" in row and not _is_openai(row["messages"]):
            self._give_messages()

    @classmethod
    def of(cls, batch: "Batch", row: Row) -> "GivenRow":
        return cls(row, batch.reader if batch.has_reader else None)

    def __missing__(self, name: str) -> Any:
        if name == "text" and self.reader and name not in self._row:
            with suppress(BadRow, Dropped):
                if self.text is None:
                    self.text = own_text(self.reader.record(without_nulls(self._row)))
                self.was_asked = True
                return self.text
        if name == "messages" and name not in self._row and self._give_messages():
            return self[name]
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        with suppress(KeyError):
            return self[name]
        return default

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def placed(self, new: Row, *, is_whole: bool = False) -> Row:
        """`new` has the columns that change, or with `is_whole` it is a row of its own."""
        reader = self.reader
        if self.was_asked and isinstance(reader, ChatReader) and not is_whole:
            return new  # each message was changed where it lies
        if (
            self.was_asked
            and isinstance(reader, DocumentReader)
            and isinstance(new.get("text"), str)
        ):
            others = {name: value for name, value in new.items() if name != "text"}
            return others | reader.holding(self | others, new["text"])
        return self.with_messages_placed(new, is_whole=is_whole)

    def with_messages_placed(self, new: Row, *, is_whole: bool = False) -> Row:
        reader = self.reader
        if self._turns is None or not isinstance(reader, ChatReader) or "messages" not in new:
            return new
        others = {name: value for name, value in new.items() if name != "messages"}
        columns = reader.text_columns(self._row)
        if is_whole and any(outer(name) not in new for name in columns):
            return new
        if is_whole and "messages" in self._row:
            others["messages"] = self._row["messages"]
        if new["messages"] == self._turns:
            return others
        row = others if is_whole else self._row | others
        try:
            wanted = read_messages(new["messages"], "messages")
        except (BadRow, Dropped) as error:
            raise WrongResult(f"returned `messages` that can't be read: {error}.") from None
        for changes in self._ways_to_hold(reader, row, columns, new["messages"]):
            with suppress(BadRow, Dropped):
                if _sides(reader, row | changes) == (wanted, _sides(reader, row)[1]):
                    return others | changes
        raise WrongResult(
            f"returned `messages` that the columns {', '.join(columns)} can't hold. Change only "
            "their texts, or return those columns."
        )

    def _ways_to_hold(
        self, reader: ChatReader, row: Row, columns: list[str], turns: Any
    ) -> Iterator[Row]:
        """In the cells that the texts came from, in the row's list of turns, or in a new list."""
        texts = dict(zip(strings_in(self._turns), strings_in(turns), strict=False))
        changed = change_row(row, columns, lambda text: texts.get(text, text), Reach.EVERYTHING)
        yield {name: value for name, value in changed.items() if value != row[name]}
        emptied = dict.fromkeys(name for name in columns if name in row)
        for name in (*columns, "messages"):
            if name == "messages" or is_turns(row.get(name)):
                yield emptied | placed(row, name, turns)

    def _give_messages(self) -> bool:
        if isinstance(self.reader, ChatReader):
            with suppress(BadRow, Dropped):
                self._turns = self.reader.messages(without_nulls(self._row))
                self["messages"] = copy.deepcopy(self._turns)
        return self._turns is not None


def _sides(reader: ChatReader, row: Row) -> tuple[list[Message], bool]:
    return reader.messages(row), reader.is_pair(reader.cells(row))


def _is_openai(turns: Any) -> bool:
    return isinstance(turns, list) and all(
        isinstance(turn, dict) and turn.get("role") in _ROLES and "parts" not in turn
        for turn in turns
    )


class WrongResult(Exception):
    """What follows "the function" in the message."""


def copied(row: Row) -> Row:
    return {k: copy.deepcopy(v) if isinstance(v, dict | list) else v for k, v in row.items()}
