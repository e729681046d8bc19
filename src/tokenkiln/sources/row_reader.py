"""What a view's rows are: documents with a text column, or conversations."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.column_names import is_conversation
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.record_text import OTHER, Record
from tokenkiln.chat.read.text_fields import Reach
from tokenkiln.records.paths import placed
from tokenkiln.records.rows import BadRow, Dropped, Row, dump_json, without_nulls
from tokenkiln.records.tables import record_keys
from tokenkiln.records.views import Holds, View
from tokenkiln.sources.fields import (
    TEXT_FIELDS,
    holds_conversation,
    is_chat,
    text_field,
    text_of,
    widest,
)

FORMAT_COLUMNS = ("path", "is_code")
"""Those that tell whether a row is a file of code."""


@dataclass(frozen=True)
class DocumentReader:
    """It has the methods by which steps use a ChatReader."""

    field: str
    beside: ChatReader | None = None
    """If other columns hold a conversation, as Alpaca's do beside its `text`."""

    is_either: bool = False
    """Whether a later flow may train on that conversation. Rows are then compared by both."""

    def record(self, row: Row) -> Record:
        record = {"text": text_of(row, self.field)}
        with suppress(BadRow, Dropped):
            if self.beside and self.is_either:
                return record | {OTHER: self.beside.record(without_nulls(row))}
        return record

    def reads(self, view: View) -> Collection[str]:
        return [self.field, *(view.content_columns if self.is_either else ())]

    def text_columns(self, row: Row, reach: Reach = Reach.CONTENT) -> list[str]:
        return [self.field]

    def holding(self, row: Row, text: str) -> Row:
        """The column that changes when this becomes the row's text."""
        return placed(row, self.field, text)

    def content(self, record: Record) -> bytes:
        return dump_json(record, str) if OTHER in record else str(record["text"]).encode()

    def group(self, record: Record) -> int:
        return int(record_keys([0], [record["text"].encode()])["group"][0])


RowReader = DocumentReader | ChatReader


def reader_of(view: View, chat: ChatReader) -> RowReader:
    """`chat` has what the source and the flow say. For plain columns, it raises RecipeError.

    It goes by the view, since a step may have added the text.
    """
    columns, field = columns_of(view), chat.field
    if chat.kind != "any":
        return chat_reader_of(view, chat)
    if chat.layout or chat.fields or (field and _holds_turns(field, columns.get(field))):
        return DocumentReader("text", chat) if _has_made_text(view) else chat
    if field is not None or view.count == 0:
        return chat if field is None and is_chat(columns) else DocumentReader(field or "text")
    if is_chat(columns):
        return chat
    # A column that a step added is a last resort, but for a usual name.
    given = {k: v for k, v in columns.items() if k in view.surveyed or k in TEXT_FIELDS}
    found = text_field(given if "text" in given.values() else columns, None, view.file)
    if not holds_conversation(columns):
        return DocumentReader(found)
    return DocumentReader(found, chat, chat.writes_rows and found in view.surveyed)


def chat_reader_of(view: View, chat: ChatReader) -> ChatReader:
    named = chat.fields.label if chat.fields else None
    is_labelled = named != "none" if named else "verdicts" in view.surveyed.values()
    return replace(chat, is_labelled=is_labelled)


def text_column(view: View, chat: ChatReader) -> str:
    """For the flows that take only documents."""
    if isinstance(reader := reader_of(view, chat), DocumentReader):
        if reader.field != "text" and _has_made_text(view):
            raise RecipeError(
                f"{view.file} has its text in '{reader.field}', and a step made another in `text`. "
                f"To use that, set the source's `field: text`, or have the step write "
                f"'{reader.field}'."
            )
        return reader.field
    if view.count == 0:
        return TEXT_FIELDS[0]
    raise RecipeError(
        f"{view.file} is chat data, with the columns {', '.join(list(columns_of(view))[:20])}. Use "
        "the flow `sft`, make a text column with the step `template`, or set the source's `field`."
    )


def columns_of(view: View) -> dict[str, Holds]:
    """The file's and the steps'. Measures are left out."""
    columns = dict(view.surveyed)
    for overlay in view.overlays:
        if overlay.is_text and not overlay.is_measure:
            columns[overlay.column] = widest(["text", columns.get(overlay.column, "text")])
        elif not overlay.is_measure:
            columns.setdefault(overlay.column, "other")
    return columns


def _has_made_text(view: View) -> bool:
    return "text" not in view.surveyed and columns_of(view).get("text") == "text"


def _holds_turns(field: str, holds: Holds | None) -> bool:
    return holds == "turns" or (holds not in (None, "text") and is_conversation([field]))
