"""What the steps that run a model share: each shard's texts, cut into chunks for the lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import orjson

from tokenkiln.base.errors import RecipeError, require_extra
from tokenkiln.chat.read.conversation import ASSISTANT
from tokenkiln.chat.read.record_text import Record, messages_in, own_text
from tokenkiln.models.devices import Placement
from tokenkiln.models.heads import Head
from tokenkiln.models.inference import (
    VALUES,
    Inference,
    InferenceSettings,
    Text,
    find_inference,
    infer,
)
from tokenkiln.records.cutting import cut_lines
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.records.shards import Shard
from tokenkiln.steps.step import CorpusOperation, OfColumns, Operation, Run
from tokenkiln.store.files import FileRef, digest_bytes
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_TEXTS, ROWS = "texts.jsonl", "rows.bin"
_CHUNK_BYTES = {"cpu": 2**18, "cuda": 2**22}


@dataclass(frozen=True)
class ModelInputs(OfColumns):
    """A line for each text, and its row's index. A row with nothing in `columns` has none."""

    name = "texts"
    cost = "small"
    chunk_bytes: int
    prefix: str = ""
    by_side: bool = False
    """Two columns are a pair of texts, and a preference pair has a line for each side."""
    as_messages: bool = False

    def apply(self, batch: "Batch") -> None:
        found = self._of_columns(batch) if self.columns else list(map(self._of, batch.records))
        np.repeat(batch.indexes, list(map(len, found))).tofile(batch.folder / ROWS)
        with (batch.folder / _TEXTS).open("w+b") as file:
            file.writelines(
                orjson.dumps(text, default=str) + b"\n" for of_row in found for text in of_row
            )
            cuts = cut_lines(file, self.chunk_bytes, max_line_bytes=2**62)
            chunks = [[digest_bytes(c.data), c.offset, len(c.data)] for c in cuts if c.data]
        batch.facts["chunks"] = chunks

    def _of_columns(self, batch: "Batch") -> list[list[Text]]:
        columns = self.columns or ()
        batch.require(columns)
        found: list[list[Text]] = []
        for cells in zip(*map(batch.values, columns), strict=True):
            if any(isinstance(c, list) and c and isinstance(c[0], float) for c in cells):
                raise RecipeError(
                    f"The column {' or '.join(columns)} holds vectors, where a model needs text. "
                    "For `dedup` to compare them, name it in `embeddings`."
                )
            texts = [own_text({"cell": c}) or str(c) for c in cells if c not in (None, "")]
            text: Text = texts if self.by_side and texts[1:] else self.prefix + "\n".join(texts)
            is_lacking = not texts or (self.by_side and len(texts) < len(cells))
            found.append([] if is_lacking else [text])
        return found

    def _of(self, record: Record) -> list[Text]:
        if not self.by_side or "text" in record:
            return [self.prefix + own_text(record, with_rejected=True)]
        sides = _sides(record)
        return [{"messages": s} if self.as_messages else own_text({"turns": s}) for s in sides]


def _sides(record: Record) -> list[list[Any]]:
    """Each whole, with the prompt."""
    prompt, chosen = record.get("prompt", []), messages_in(record)
    if "rejected" not in record:
        return [chosen]
    if not prompt:
        last = max((at for at, m in enumerate(chosen) if m["role"] != ASSISTANT), default=-1)
        prompt = chosen[: last + 1]
    return [chosen, [*prompt, *record["rejected"]] if record["rejected"] else chosen]


@dataclass(frozen=True)
class Results:
    """A model's numbers for one shard."""

    rows: FileRef
    chunks: Sequence[FileRef]

    def read(self) -> tuple[Array, Array]:
        """The index of each text's row, and its numbers."""
        parts = [np.load(chunk.path) for chunk in self.chunks]
        width = max((part.shape[1] for part in parts), default=0)
        whole = [p if p.shape[1] else np.full((len(p), width), np.nan, np.float32) for p in parts]
        values = np.concatenate([np.empty((0, width), np.float32), *whole])
        return np.fromfile(self.rows.path, np.int64), values

    @staticmethod
    def are_numbers(values: Array) -> Array:
        return np.asarray(np.isfinite(values).all(axis=1) & (values.shape[1] > 0))


@dataclass(frozen=True)
class PlacedModel:
    inference: Inference
    place: Placement

    @classmethod
    def find(
        cls, run: Run, name: str, settings: InferenceSettings, head_of: Callable[[Path, str], Head]
    ) -> Self:
        require_extra("models", "torch")
        place = run.lanes.place(settings.devices)
        options = InferenceSettings(
            **{k: getattr(settings, k) for k in InferenceSettings.model_fields}
        )
        arguments = (name, options, head_of, place.kind, run.lanes.workspace)
        return cls(run.call("find model", Path(name).name, find_inference, *arguments), place)

    @property
    def chunk_bytes(self) -> int:
        return _CHUNK_BYTES[self.place.kind]

    def read(self, run: Run, layers: Sequence[Layer], verb: str, topic: str) -> list[Results]:
        """The results for each layer of `Texts`. `verb` names the stage, `topic` the figures."""
        texts, step = [layer.entry for layer in layers], layers[-1].step if layers else ""
        chunks = [
            Shard(digest, entry.file(_TEXTS).path, offset, size)
            for entry in texts
            for digest, offset, size in entry.facts["chunks"]
        ]
        jobs = [
            infer(chunk, self.inference).of_step(verb, step).about(f"chunk {number}", chunk.size)
            for number, chunk in enumerate(chunks)
        ]
        if entries := run.lanes.build_all(jobs, self.place):
            figures = self._figures(run, entries, step)
            run.account.details.setdefault(verb, {}).setdefault(topic, {}).update(figures)
        files = (entry.file(VALUES) for entry in entries)
        return [Results(e.file(ROWS), [next(files) for _ in e.facts["chunks"]]) for e in texts]

    def _figures(self, run: Run, entries: Sequence[Entry], step: str) -> dict[str, int | str]:
        total, long = (sum(e.facts[name] for e in entries) for name in ("texts", "long_texts"))
        most, is_whole = entries[0].facts["max_tokens"], self.inference.reads_whole
        if long and not is_whole:
            run.account.warnings.append(
                f"{step}: the model read only the first {most:,} tokens of {long:,} of {total:,} "
                "text(s). `long_texts: whole` reads all of each."
            )
        how = "whole" if is_whole else "start"
        return {"texts": total, "max_tokens": most, "long_texts": long, "long_texts_read": how}


@dataclass(frozen=True)
class Measuring(CorpusOperation):
    """A model reads every shard's texts, and `write` makes a layer of its numbers."""

    model: PlacedModel
    texts: ModelInputs
    verb: str
    column: str
    write: Callable[[Results], Operation]

    @property
    def survey(self) -> Operation:
        return self.texts

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        return list(map(self.write, self.model.read(run, surveyed, self.verb, self.column)))
