"""Taking each row's texts out for a translator, and putting the translations where they were."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import orjson

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.scripts import UNSPACED
from tokenkiln.chat.read.column_names import is_conversation
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.text_fields import Reach, change_row, texts_of
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.paths import outer
from tokenkiln.records.rows import TOO_DEEP, Row
from tokenkiln.records.views import View
from tokenkiln.sources.fields import has_text
from tokenkiln.sources.row_reader import DocumentReader, RowReader, columns_of, reader_of
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Operation
from tokenkiln.store.files import FileRef
from tokenkiln.translation.chunks import TEXTS

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

FLAGS = "flags.jsonl"
"""For each flagged row: its index, and its flags."""
SAMPLES, _SAMPLE_CHARACTERS = 5, 2000
_SURVEYED_FIRST, _SURVEYED_EVERY = 200, 16
_PROSE = re.compile(rf"\b[^\W\d_]{{2,}}[,.]? [^\W\d_]{{2,}}\b|{UNSPACED.pattern}{{4}}")


@dataclass(frozen=True)
class _OnTexts(Operation):
    columns: tuple[str, ...] | None
    among: tuple[str, ...] | None
    """The only columns that anything will read. None is all."""

    prefers_prompts: bool
    """The flow takes a `text` beside a conversation for the same in a template."""

    def reader(self, view: View, chat: ChatReader) -> RowReader:
        present = columns_of(view)
        if self.columns and not chat.field:
            return ChatReader()
        has_prompts = is_conversation(present) or "prompt" in map(str.lower, present)
        if has_prompts and not chat.field and (self.prefers_prompts or not has_text(present)):
            return chat
        try:
            return reader_of(view, chat)
        except RecipeError:
            raise RecipeError(
                f"{view.file}: can't tell which columns to translate; it has "
                f"{', '.join(list(present)[:40])}. List them in `columns`."
            ) from None

    def reads(self, view: View) -> Collection[str]:
        return view.content_columns

    def columns_in(self, row: Row, reader: RowReader) -> list[str]:
        is_named = isinstance(reader, DocumentReader) or reader.field
        found = (
            reader.text_columns(row, Reach.PROSE) if is_named or not self.columns else self.columns
        )
        return [name for name in found if self.among is None or outer(name) in self.among]


@dataclass(frozen=True)
class Extract(_OnTexts):
    """A line for each row, with its texts."""

    name = "extract"
    cost = "small"

    written: tuple[str, ...] | None

    def apply(self, batch: "Batch") -> None:
        if self.columns and batch.reader == ChatReader():
            batch.require(
                [outer(name) if outer(name) in batch.names() else name for name in self.columns]
            )
        translated, others, without_text = dict[str, None](), dict[str, None](), 0
        with (batch.folder / TEXTS).open("wb") as file:
            for at, row in enumerate(batch.dicts()):
                try:
                    found = texts_of(row, columns := self.columns_in(row, batch.reader))
                    if at % _SURVEYED_EVERY == 0 or at < _SURVEYED_FIRST:
                        others |= dict.fromkeys(_other_prose(row, columns))
                except RecursionError:
                    batch.layer.reject(int(batch.indexes[at]), TOO_DEEP)
                    continue
                file.write(orjson.dumps(found) + b"\n")
                translated |= dict.fromkeys(columns)
                without_text += not found
        batch.facts |= {
            "columns": list(translated),
            "others": list(others),
            "textless": without_text,
        }

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        def listed(key: str) -> list[str]:
            return list(dict.fromkeys(name for layer in layers for name in layer.entry.facts[key]))

        details = account.details.setdefault("translation", {})
        details["columns"] = listed("columns")
        if textless := sum(layer.entry.facts["textless"] for layer in layers):
            problem = f"no text to translate in {', '.join(listed('columns')) or 'a usual column'}"
            if textless == sum(layer.after.count or 0 for layer in layers):
                raise RecipeError(f"There is {problem}. Set `columns`.")
            account.warnings.append(f"{textless:,} row(s) have {problem}, and stay as they are.")
        written = self.written and list(map(outer, self.written))
        if names := [name for name in listed("others") if written is None or name in written]:
            details["untranslated_columns"] = names
            account.warnings.append(
                f"Text in {', '.join(names)} was not translated. "
                "To translate it, add it to `columns`."
            )


def _other_prose(row: Row, columns: Sequence[str]) -> Iterator[str]:
    rest = change_row(row, columns, lambda _: "")
    return (name for name in rest if any(map(_PROSE.search, texts_of(rest, [name]))))


@dataclass(frozen=True)
class Restore(_OnTexts):
    """The chunks hold a line for each row, after `skipped` lines that belong to earlier views."""

    name = "restore"
    version = 2

    chunks: Sequence[FileRef]
    skipped: int
    drop_flagged: bool

    def apply(self, batch: "Batch") -> None:
        lines = (line for chunk in self.chunks for line in chunk.path.read_bytes().splitlines())
        results = map(orjson.loads, islice(lines, self.skipped, self.skipped + len(batch)))
        changes, flagged = [], []
        samples: list[dict[str, str]] = []
        for index, row, (texts, flags) in zip(
            batch.indexes.tolist(), batch.dicts(), results, strict=True
        ):
            columns = self.columns_in(row, batch.reader)
            changes.append(_changes(row, columns, iter(texts)))
            if flags:
                flagged.append((index, flags))
            elif len(samples) < SAMPLES:
                samples += [
                    {"source": source, "translation": text}
                    for source, text in zip(texts_of(row, columns), texts, strict=True)
                    if source != text and len(source) <= _SAMPLE_CHARACTERS
                ]
        batch.update(changes)
        batch.facts["samples"] = samples[:SAMPLES]
        (batch.folder / FLAGS).write_bytes(b"".join(orjson.dumps(each) + b"\n" for each in flagged))
        if self.drop_flagged:
            explain(batch, Rule("flagged", "The model failed to translate one of its sentences."))
            for index, _ in flagged:
                batch.layer.drop(index, "flagged")


def _changes(row: Row, columns: Sequence[str], texts: Iterator[str]) -> Row:
    changed = change_row(row, columns, lambda _: next(texts))
    return {name: value for name, value in changed.items() if value is not row[name]}
