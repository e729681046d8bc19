"""The step `template`."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.record_text import messages_in
from tokenkiln.records.rows import BadRow
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.row_templates import RowTemplate, columns_in, render
from tokenkiln.steps.step import RowStep

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_TRANSCRIPT = (
    "{% for turn in messages %}{{ '\\n\\n' if not loop.first else '' }}"
    "{{ turn.role | capitalize }}: {{ turn.content }}"
    "{% for call in turn.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}{% endfor %}"
)


class Template(RowStep):
    """Make a column from others, or write a conversation as text."""

    name = "template"
    short = "template"
    version = 3
    libraries = ("jinja2",)
    reads_text = False
    is_quick = True
    cost = "small"
    template: RowTemplate = Field(
        _TRANSCRIPT,
        description="Jinja over the row's columns. A conversation in any layout is `messages`, "
        "each with a `role` and a `content`. By default, a paragraph for each: `User: ...`.",
    )
    column: str = Field("text", min_length=1, description="The column to add or replace.")

    @property
    def may_read_text(self) -> bool:  # type: ignore[override]
        return "messages" in self.template

    def reads(self, view: View) -> Collection[str] | None:
        return columns_in(self.template)

    def apply(self, batch: "Batch") -> None:
        is_chat = batch.has_reader and not isinstance(batch.reader, DocumentReader)
        is_transcript = self.template == _TRANSCRIPT
        if is_transcript and not is_chat and len(batch):
            raise RecipeError(
                f"{batch.view.file} holds no conversations, so `template` needs a template, such "
                "as `template: '{{ title }} {{ body }}'`."
            )
        is_read = is_chat and (is_transcript or "messages" not in batch.names())
        turns = batch.records if is_read else [{}] * len(batch)
        batch.require([name for name in columns_in(self.template) or () if name != "messages"])
        texts = batch.until_full(self._rendered(batch, turns))
        batch.indexes = batch.indexes[np.array([text is not None for text in texts], bool)]
        batch.write(self.column, [text for text in texts if text is not None])

    def _rendered(self, batch: "Batch", turns: Sequence[dict[str, Any]]) -> Iterator[str | None]:
        for index, row, turn in zip(batch.indexes.tolist(), batch.dicts(), turns, strict=True):
            try:
                yield render(self.template, turn | row | _messages(turn))
            except BadRow as bad:
                batch.layer.reject(index, bad)
                yield None


def _messages(record: dict[str, Any]) -> dict[str, Any]:
    return {"messages": messages_in(record)} if record else {}
