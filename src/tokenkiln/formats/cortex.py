"""The .npy files that Cortex's trainer, llm_trainer, reads. All but pretraining's are pickles."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from tokenkiln.chat.encode.examples import Examples
from tokenkiln.chat.encode.packing import PACK_STARTS, training_rows
from tokenkiln.chat.encode.trainer_drops import Refusal
from tokenkiln.chat.read.conversation import ASSISTANT, Json
from tokenkiln.chat.templates.rendering import Renderer
from tokenkiln.formats.export import BuildAll, Export, Format, new_file
from tokenkiln.formats.npy import stream_npy
from tokenkiln.records.ragged import Array
from tokenkiln.records.spans import Span
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_FILES = {"sft": "sft_data.npy", "preference": "dpo_data.npy", "prompts": "ppo_data.npy"}


@dataclass(frozen=True)
class TrainsEveryAnswer(Refusal):
    def bears_on(self, examples: Examples) -> bool:
        return examples.reader.kind == "sft" and examples.train_on != "all"

    def reason(self, data: Json, examples: Examples, renderer: Renderer) -> str | None:
        answers = [message for message in data["messages"] if message["role"] == ASSISTANT]
        is_partly = examples.train_on == "last" and answers[1:]
        return "untrained_answer" if is_partly or any("weight" in m for m in answers) else None


class Cortex(Format):
    name = "cortex"
    takes = ("text", "chat")
    refusal = TrainsEveryAnswer()

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        def name(split: str, file: str) -> str:
            return f"cortex/{file}" if split == "train" else f"cortex/{split}/{file}"

        dtype = "uint16" if export.tokenizer.facts["vocab_size"] < 65_535 else "uint32"
        if export.kind not in _FILES:
            return build_all(
                to_flat(records, name(split, f"pretrain_data_{number}.npy"), dtype).about(split)
                for split, number, records in export.files()
            )
        return build_all(
            to_objects(records, name(split, _FILES[export.kind]), dtype).about(split)
            for split, records in export.splits.items()
        )


@stage("to_cortex", version=1)
def to_flat(out: Path, records: Span, name: str, dtype: str) -> Facts:
    stream_npy(new_file(out, name), dtype, records.total("tokens"), records.values("tokens"))
    return {}


@stage("to_cortex", version=1)
def to_objects(out: Path, records: Span, name: str, dtype: str) -> Facts:
    """What `np.save` makes of a one-dimensional object array, without ever holding the array."""
    count = len(records)
    if PACK_STARTS in records.dtypes:
        count = sum(int(flags.sum()) for flags in records.values(PACK_STARTS))
    rows = _Pickled(list, (), None, _rows(records, dtype))
    array = _Pickled(np.ndarray, ((0,), "O"), (1, (count,), np.dtype(object), False, rows))
    with new_file(out, name).open("wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": (count,)}
        npy_format.write_array_header_1_0(file, header)
        pickler = pickle.Pickler(file, protocol=4)
        pickler.fast = True  # no memo, which would keep every row alive
        pickler.dump(array)
    return {}


class _Pickled:
    """Unpickles as whatever these parts describe: see `object.__reduce__`."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> tuple[Any, ...]:
        return self._parts


def _rows(records: Span, dtype: str) -> Iterator[Any]:
    def ids(values: Array) -> _Pickled:
        # By public names alone, so that NumPy 1 loads it too.
        return _Pickled(np.frombuffer, (bytearray(values.astype(dtype).data), dtype))

    for columns, rows in training_rows(records, *records.token_columns):
        for first, end in pairwise(rows.tolist()):
            row = {
                name.removesuffix("-tokens").replace("tokens", "prompt"): ids(values)
                for name, column in columns.items()
                if len(values := column.values[column.offsets[first] : column.offsets[end]])
            }
            yield row["prompt"] if "mask" in records.dtypes else row
