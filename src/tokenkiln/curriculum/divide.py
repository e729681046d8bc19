"""The step that divides the rows among a curriculum's parts.

To a part, the others' rows are dropped. Such verdicts are in no tokenising key, so a new share or
length tokenises nothing.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.chat.encode.examples import each_record
from tokenkiln.chat.read.column_usage import READING, ColumnTally
from tokenkiln.chat.read.conversation import Message
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.reasoning import ANY_TAG
from tokenkiln.chat.templates.sandbox import to_json
from tokenkiln.curriculum.sft_shares import CENSUS, ENTRY, Fate
from tokenkiln.records.layers import Layer, LayerWriter
from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader, text_column
from tokenkiln.steps.step import Operation
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

PRETRAIN, MIDTRAIN, SFT, PROMPTS = "pretrain", "midtrain", "sft", "prompts"
_FLATTENED, _UNTRAINED = "\0flattened", "untrained.rows"


def flatten(messages: list[Message]) -> str:
    """A conversation as a document: its turns and reasoning, with blank lines between."""
    texts = []
    for message in (message for message in messages if "weight" not in message):
        texts += ANY_TAG.split(message.get("reasoning_content", ""))
        texts += ANY_TAG.split(message["content"])
        texts += [to_json(call["function"]) for call in message.get("tool_calls", ())]
    return "\n\n".join(filter(None, map(str.strip, texts)))


@stage("census", version=4, cost="small", libraries=("pyarrow",))
def census(out: Path, view: View, reader: ChatReader, with_text: bool) -> Facts:
    """A hash of each conversation's text, and that text if it may go to pretraining."""
    layer, tally = LayerWriter(out), ColumnTally()
    read = tally.watching(reader, lambda row: reader.example(row, set()).data["messages"])
    texts, untrained = {}, []
    for index, messages, _ in each_record(view, layer, read):
        texts[index] = flatten(messages)
        untrained += [index for message in messages if "weight" in message]
    entries = [(xxh3_64_intdigest(text.encode()), index) for index, text in texts.items()]
    np.array(entries, ENTRY).tofile(out / CENSUS)
    np.array(untrained, np.int64).tofile(out / _UNTRAINED)
    if with_text:
        layer.write(_FLATTENED, np.array(list(texts)), list(texts.values()), is_measure=True)
    return layer.close() | {READING: tally.facts()}


@dataclass(frozen=True)
class Divide(Operation):
    """For each part, it lists the rows that go elsewhere."""

    name = "divide"
    cost = "small"

    most_short: int
    fates: FileRef | None = None
    """Of conversations."""
    untrained: FileRef | None = None

    @classmethod
    def after(cls, counted: Layer, fates: FileRef, most_short: int) -> "Divide":
        return cls(most_short, fates, counted.entry.file(_UNTRAINED))

    def reader(self, view: View, chat: ChatReader) -> DocumentReader:
        return DocumentReader(_FLATTENED if self.fates else text_column(view, chat))

    def reads(self, view: View) -> Collection[str]:
        return ()

    def apply(self, batch: "Batch") -> None:
        if self.fates:
            fates = np.fromfile(self.fates.path, np.uint8)[batch.indexes]
            texts = batch.values(_FLATTENED) if batch.is_layered(_FLATTENED) else [""] * len(batch)
        else:
            texts = batch.texts()
            fates = np.full(len(batch), Fate.PRETRAINING)
        is_blank = np.array([not text.strip() for text in texts], bool) & (
            fates == Fate.PRETRAINING
        )
        batch.drop("also_in_sft", fates == Fate.ALSO_IN_SFT)
        batch.drop("blank", is_blank)
        is_text = (fates == Fate.PRETRAINING) & ~is_blank
        is_short = np.array([len(text) <= self.most_short for text in texts], bool)
        parts = {
            PRETRAIN: is_text & is_short,
            MIDTRAIN: is_text & ~is_short,
            SFT: fates == Fate.SFT,
        }
        batch.facts["rows"] = {part: int(is_in.sum()) for part, is_in in parts.items()}
        for part, is_in in parts.items():
            batch.indexes[~is_in].tofile(batch.folder / f"not-{part}.rows")
        if left_out := self._untrained_among(batch.indexes[is_text]):
            batch.facts["details"] = {"untrained_turns_left_out": left_out}

    def _untrained_among(self, indexes: Array) -> int:
        listed = np.fromfile(self.untrained.path, np.int64) if self.untrained else indexes[:0]
        return int(np.isin(listed, indexes).sum())


def share_of(divided: Layer, part: str) -> View | None:
    if not (rows := divided.entry.facts["rows"][part]):
        return None
    view = divided.after
    overlays = [overlay for overlay in view.overlays if overlay.column != _FLATTENED]
    if part != SFT:
        flattened = (overlay for overlay in view.overlays if overlay.column == _FLATTENED)
        earlier = max((o.verdicts_before for o in overlays if not o.is_measure), default=0)
        overlays += [
            replace(overlay, column="text", is_measure=False, verdicts_before=earlier)
            for overlay in flattened
        ]
    verdicts = (*view.verdicts, divided.entry.file(f"not-{part}.rows"))
    return replace(view, overlays=tuple(overlays), verdicts=verdicts, count=rows)
