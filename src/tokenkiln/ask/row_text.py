"""A row as text, to be read and searched."""

from contextlib import suppress

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.record_text import Record, strings_in
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import BadRow, Dropped, Row, as_json, dump_json
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.sources.row_reader import DocumentReader, RowReader

_TURNS = ("prompt", "messages", "chosen", "completion", "rejected")


def text_of(row: Row | str | None, reader: RowReader | None = None) -> str | None:
    """A document's text, a conversation's turns, or else a line for each column.

    Without a reader, the usual columns say which it is. A row that can't be read is its line.
    """
    if not isinstance(row, dict):
        return row
    names = [reader.field] if isinstance(reader, DocumentReader) else () if reader else TEXT_FIELDS
    for name in names:
        if isinstance(text := value_at(row, name), str):
            return text
    if not isinstance(reader, DocumentReader):
        with suppress(BadRow, Dropped, TokenkilnError, RecursionError):
            if turns := _turns((reader or ChatReader()).record(row)):
                return turns
    return columns_text(row)


def columns_text(row: Row) -> str:
    """A line for each column."""
    return "\n".join(f"{name}: {as_text(value)}" for name, value in row.items())


def as_text(value: object) -> str:
    return value if isinstance(value, str) else dump_json(value, as_json).decode()


def _turns(record: Record) -> str:
    lines = []
    for part in _TURNS:
        for turn in record.get(part) or ():
            label = f"{turn['role']} ({part})" if part == "rejected" else turn["role"]
            lines.append(f"{label}: " + "\n".join(filter(None, strings_in(turn))))
    if lines and record.get("answer"):
        lines.append(f"answer: {as_text(record['answer'])}")
    return "\n".join(lines)
