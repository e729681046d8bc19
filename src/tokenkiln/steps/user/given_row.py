"""The row that a user's function is given: `text` and `messages` are there in any layout."""

import copy
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tokenkiln.chat.read.conversation import Message
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.record_text import own_text
from tokenkiln.records.paths import outer
from tokenkiln.records.rows import BadRow, Dropped, Row, without_nulls
from tokenkiln.sources.row_reader import DocumentReader, RowReader
from tokenkiln.steps.user.messages import columns_holding, is_plain, messages_of

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


class GivenRow(dict[str, Any]):
    """A copy. What the function makes of `text` or `messages` goes back where the row has it."""

    def __init__(self, row: Row, reader: RowReader | None, text: str | None = None) -> None:
        super().__init__(copied(row))
        self._row, self.reader, self.text = row, reader, text
        self.was_asked = False
        """Whether the function read another column as `text`."""
        self._chat = reader.beside if isinstance(reader, DocumentReader) else reader
        self._turns: list[Message] | None = None
        """What it was given as `messages`."""
        if "messages" in row and self._chat and not is_plain(self._chat, row):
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

    @property
    def as_given(self) -> Row:
        return self._row if self._turns is None else self._row | {"messages": self._turns}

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
        reader = self._chat
        if self._turns is None or reader is None or new.get("messages") is None:
            return new
        others = {name: value for name, value in new.items() if name != "messages"}
        columns = reader.text_columns(self._row)
        if is_whole and any(outer(name) not in new for name in columns):
            if not (reader.fields or reader.field or reader.layout):
                return new
            others = {name: self._row.get(name) for name in map(outer, columns)} | others
        if is_whole and "messages" in self._row:
            others["messages"] = self._row["messages"]
        if new["messages"] == self._turns:
            return others
        row = others if is_whole else self._row | others
        try:
            if (changes := columns_holding(reader, row, new["messages"])) is not None:
                return others | changes
        except (BadRow, Dropped) as error:
            raise WrongResult(f"returned `messages` that can't be read: {error}.") from None
        raise WrongResult(
            f"returned `messages` that the columns {', '.join(columns)} can't hold. Change only "
            "their texts, or return those columns."
        )

    def _give_messages(self) -> bool:
        if self._chat:
            with suppress(BadRow, Dropped):
                self._turns = messages_of(self._chat, self._row)
                self["messages"] = copy.deepcopy(self._turns)
        return self._turns is not None


class WrongResult(Exception):
    """What follows "the function" in the message."""


def copied(row: Row) -> Row:
    return {k: copy.deepcopy(v) if isinstance(v, dict | list) else v for k, v in row.items()}
