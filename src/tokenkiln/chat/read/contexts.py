"""What a question is about, as text: a passage, or the documents that a search found."""

from typing import Any

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.parse_cell import as_text, parsed
from tokenkiln.chat.read.tool_use import result_text
from tokenkiln.records.rows import is_message

_TEXTS = (
    *("text", "content", "contents", "page_content", "body", "snippet", "sentences"),
    *("passage", "passage_text", "paragraph_text", "context", "contexts"),
)
_NO_INPUT = ("<noinput>", "<no input>")  # as Alpaca's generator wrote an empty one


def context_text(cells: Cells, name: str) -> str:
    """A line for each passage and title.

    Numbers, and a structure with no usual key for its text, count only in `input` or in the column
    that `fields.context` names. Elsewhere they may be ids or settings.
    """
    value = cells.get(name)
    if value is None:
        return ""
    if isinstance(value, str):
        if name == "input":
            return "" if value.strip().lower() in _NO_INPUT else value
        if value.startswith(("[", "{")) and isinstance(spelled := parsed(value), list | dict):
            value = spelled
    is_meant = name == "input" or (name == "context" and name in cells.named)
    text = _lines(value, is_meant)
    return text if is_meant or any(map(str.isalpha, text)) else ""


def _lines(value: Any, is_meant: bool) -> str:
    if isinstance(value, list):
        return "\n".join(filter(None, (_lines(item, is_meant) for item in value)))
    if not isinstance(value, dict):
        return as_text(value, "a context") if type(value) in (str, int, float) else ""
    if is_message(value) or not value:
        return ""
    if (key := next((key for key in _TEXTS if key in value), None)) is None:
        return result_text(value) if is_meant else ""
    title, text = value.get("title"), value[key]
    if isinstance(title, list) and isinstance(text, list) and len(title) == len(text):
        return _lines(
            list(map(list, zip(title, text, strict=True))), is_meant
        )  # as `datasets` stores it
    return _lines([title, text], is_meant)
