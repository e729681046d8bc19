"""The texts of a batch from which `dedup: substrings` may cut, and writing them back."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.chat.read.record_text import Record
from tokenkiln.chat.read.text_fields import Reach, change_row, texts_of
from tokenkiln.records.columns import of_texts, to_numbers
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row
from tokenkiln.records.rows_in_memory import Rows
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.batch import Batch
from tokenkiln.steps.code import code_in
from tokenkiln.steps.dedup.windows import Windows

_NO_CUTS = (
    "`dedup: substrings` cuts only documents and the answers in conversations. Pairs, labelled "
    "answers and prompts stay whole, since a cut would change what was judged or asked."
)


class Prose(ABC):
    """Texts are numbered in the order of their rows."""

    def __init__(self, batch: Batch, texts: pa.Array, owners: Array) -> None:
        self._batch, self._texts, self._owners = batch, texts, owners
        self._offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :]

    def stretches(self) -> Array:
        """What is not code: its first byte and its end in its text, that text's number, and the
        same bounds in characters."""
        formats = self._batch.formats()
        code = code_in(self._texts, [formats[owner] for owner in self._owners.tolist()])
        numbers = np.arange(len(self._texts))
        size, length = (to_numbers(f(self._texts)) for f in (pc.binary_length, pc.utf8_length))
        whole = np.stack([0 * numbers, size, numbers, 0 * numbers, length], axis=1)
        found = [np.delete(whole, list(code), axis=0)]
        for number in code:
            text = self.text(number)
            cuts = [0, *(cut for span in code[number] for cut in span), len(text)]
            places = np.cumsum([0, *(len(text[a:b].encode()) for a, b in pairwise(cuts))])
            bounds = [places[::2], places[1::2], [number] * (len(cuts) // 2), cuts[::2], cuts[1::2]]
            found.append(np.array(bounds).T)
        joined = np.concatenate(found).astype(np.int64)
        return joined[np.argsort(joined[:, 2], kind="stable")]

    def windows(self, stretches: Array, words: int) -> Windows:
        data = np.frombuffer(self._texts.buffers()[2] or b"", np.uint8)
        data.flags.writeable = False  # or numba would compile the loop for both kinds
        return Windows(data, stretches[:, :2] + self._offsets[stretches[:, 2], None], words)

    def text(self, number: int) -> str:
        return str(self._texts[number].as_py())

    @abstractmethod
    def write(self, shortened: Mapping[int, str]) -> None:
        """By the texts' numbers, in order."""


def prose_of(batch: Batch, columns: tuple[str, ...] | None) -> Prose:
    if columns:
        return _Columns(batch, columns)
    return _Documents(batch) if isinstance(batch.reader, DocumentReader) else _Answers(batch)


class _Documents(Prose):
    def __init__(self, batch: Batch) -> None:
        texts = batch.text_array()
        super().__init__(batch, texts, np.arange(len(texts)))

    def write(self, shortened: Mapping[int, str]) -> None:
        batch, reader = self._batch, self._batch.reader
        assert isinstance(reader, DocumentReader)
        emptied = [number for number, text in shortened.items() if _is_empty(text)]
        batch.drop("duplicate", np.isin(self._owners, emptied))
        changed = {n: t for n, t in shortened.items() if t != self.text(n) and not _is_empty(t)}
        indexes = batch.indexes[list(changed)]
        if "." not in reader.field:
            return batch.layer.write(reader.field, indexes, list(changed.values()))
        rows = Rows(batch.view, indexes).dicts()
        batch.indexes = indexes
        return batch.update(list(map(reader.holding, rows, changed.values())))


class _InRows(Prose):
    """Any number of texts in a row. One that would lose all of its words stays whole."""

    def __init__(self, batch: Batch, rows: list[Row], texts: list[list[str]]) -> None:
        self._rows, self._of_rows = rows, [list(dict.fromkeys(of_row)) for of_row in texts]
        owners = np.repeat(np.arange(len(rows)), list(map(len, self._of_rows)))
        super().__init__(batch, of_texts([t for of_row in self._of_rows for t in of_row]), owners)

    def write(self, shortened: Mapping[int, str]) -> None:
        changes: dict[int, dict[str, str]] = defaultdict(dict)
        for number, text in shortened.items():
            changes[int(self._owners[number])][self.text(number)] = text
        updates: list[Row] = [{} for _ in self._rows]
        dropped = [at for at, new in changes.items() if self._is_dropped(at, new)]
        for at, new in changes.items():
            row = self._rows[at]
            after = self._changed(row, {k: v for k, v in new.items() if not _is_empty(v)})
            updates[at] = {name: value for name, value in after.items() if value != row[name]}
        self._batch.drop("duplicate", np.isin(np.arange(len(self._rows)), dropped))
        self._batch.update(updates)

    def _is_dropped(self, at: int, new: Mapping[str, str]) -> bool:
        return False

    @abstractmethod
    def _changed(self, row: Row, new: Mapping[str, str]) -> Row: ...


class _Columns(_InRows):
    def __init__(self, batch: Batch, columns: tuple[str, ...]) -> None:
        batch.require(columns)
        self._columns, rows = columns, batch.dicts()
        super().__init__(batch, rows, [texts_of(row, columns) for row in rows])

    def _is_dropped(self, at: int, new: Mapping[str, str]) -> bool:
        return all(_is_empty(new.get(text, text)) for text in self._of_rows[at])

    def _changed(self, row: Row, new: Mapping[str, str]) -> Row:
        return change_row(row, self._columns, lambda text: new.get(text, text))


class _Answers(_InRows):
    """Never a prompt, whose answer would then be about something that is gone."""

    def __init__(self, batch: Batch) -> None:
        records = batch.records
        if not all(map(_is_conversation, records)):
            batch.facts["warnings"] = [_NO_CUTS]
        super().__init__(batch, batch.dicts(), [list(_answers(record)) for record in records])

    def _changed(self, row: Row, new: Mapping[str, str]) -> Row:
        columns = self._batch.reader.text_columns(row, Reach.PROSE)
        return change_row(row, columns, partial(_with_answer, new))


def _is_conversation(record: Record) -> bool:
    return "messages" in record and not record.keys() & {"rejected", "label"}


def _answers(record: Record) -> Iterator[str]:
    """But for those that another turn quotes, which couldn't be told apart in the row."""
    turns = record["messages"] if _is_conversation(record) else []
    others = {turn["content"].rstrip() for turn in turns if turn["role"] != "assistant"}
    answers = (turn["content"].strip() for turn in turns if turn["role"] == "assistant")
    return (text for text in answers if text and not any(o.endswith(text) for o in others))


def _with_answer(new: Mapping[str, str], text: str) -> str:
    """The row's text may have reasoning before the answer, and white space after it."""
    bare = text.rstrip()
    old = max((old for old in new if bare.endswith(old)), key=len, default=None)
    return text if old is None else bare[: -len(old)] + new[old] + text[len(bare) :]


def _is_empty(text: str) -> bool:
    return not any(map(str.isalnum, text))
