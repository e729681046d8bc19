"""A DatasetDict that TRL's SFTTrainer, DPOTrainer, KTOTrainer or GRPOTrainer takes as it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from os.path import commonprefix
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np

from tokenkiln.chat.encode.examples import Examples, rendered_prompt
from tokenkiln.chat.encode.packing import PACK_STARTS, training_rows
from tokenkiln.chat.encode.trainer_drops import Refusal
from tokenkiln.chat.read.column_names import VARIABLES
from tokenkiln.chat.read.conversation import ASSISTANT, Conversation, Json
from tokenkiln.chat.templates.export import ROW_VALUES
from tokenkiln.chat.templates.rendering import Renderer
from tokenkiln.chat.templates.sandbox import to_json
from tokenkiln.chat.templates.template import ChatTemplate
from tokenkiln.formats.chat_export import ChatExport
from tokenkiln.formats.dataset_dict import arrow_name, index_of
from tokenkiln.formats.export import BuildAll, Export, Format, new_file
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import dump_json, parse_row
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import DATA
from tokenkiln.store.files import write_json
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

SETTINGS = "trl/trainer_config.json"
_IGNORED = -100
_TURNS = {
    "preference": ("prompt", "chosen", "rejected"),
    "unpaired": ("prompt", "completion"),
    "prompts": ("prompt",),
}
_PLAIN_TYPES: dict[type, str] = {str: "string", bool: "bool", int: "int64", float: "float64"}
_RESERVED = (
    *("messages", "chosen", "rejected", "completion", "prompts", "completions", "completion_ids"),
    *("image", "images", "trainer_state"),
)
"""GRPOTrainer would take these for its own, and never give them to a reward function."""


@dataclass(frozen=True)
class Retokenised(Refusal):
    """TRL's trainers, but for SFT's, render and tokenise anew."""

    def bears_on(self, examples: Examples) -> bool:
        return examples.reader.kind != "sft"

    def reason(self, data: Json, examples: Examples, renderer: Renderer) -> str | None:
        if renderer.controls.occur_in(to_json(data | {"answer": None})):
            return "spells_control_token"  # it would become a real one
        sides = ("chosen", "rejected", "completion")
        turns = [message for side in sides for message in data.get(side, ())]
        if any(message["role"] != ASSISTANT or "weight" in message for message in turns):
            return "untrained_turn_after_prompt"
        if turns and _prompt_parts_early(data, examples, renderer):
            return "prompt_rendered_otherwise"
        return None


def _prompt_parts_early(data: Json, examples: Examples, renderer: Renderer) -> bool:
    """TRL trains on all that follows the text which the prompt, rendered alone, has in common."""
    alone, last = rendered_prompt(data, renderer).text, data["prompt"][-1]["content"].strip()
    for text, spans in examples.render(data, renderer):
        if spans and not text.startswith(alone):
            shared = commonprefix([alone, text])  # noqa: RUF071 (not paths)
            if text.rfind(last, 0, spans[0][0]) + len(last) > len(shared):
                return True
    return False


class Trl(Format):
    name = "trl"
    takes = ("chat",)
    needs_data = True
    refusal = Retokenised()

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        """SFT rows are ids and labels. The other trainers always tokenise, so they get messages."""
        assert isinstance(export, ChatExport)
        jobs = []
        for split, records in export.splits.items():
            name = arrow_name(split, 0, 1, "trl")
            if export.kind == "sft":
                jobs.append(to_labels(records, name).about(split))
            else:
                job = to_messages(records, name, export.kind, export.template, export.variables)
                jobs.append(job.about(split))
        streams = build_all(jobs)
        return streams + build_all(
            [index_of(streams), to_settings(_settings(export)).about("settings")]
        )


@stage("to_trl", version=1, libraries=("pyarrow",))
def to_labels(out: Path, records: Span, name: str) -> Facts:
    import pyarrow as pa

    def as_lists(values: Array, offsets: Array) -> pa.Array:
        return pa.ListArray.from_arrays(offsets.astype(np.int32), values.astype(np.int32))

    def batches() -> Iterator[list[Any]]:
        for columns, rows in training_rows(records, "tokens", "mask"):
            ids, bounds = columns["tokens"].values.astype(np.int32), columns["tokens"].offsets[rows]
            labels = np.where(columns["mask"].values, ids, _IGNORED)
            lengths = as_lists(columns["tokens"].lengths, rows)
            yield [as_lists(ids, bounds), as_lists(labels, bounds), lengths][: len(names)]

    names = ["input_ids", "labels", *(["seq_lengths"] if PACK_STARTS in records.dtypes else [])]
    _write_stream(new_file(out, name), dict.fromkeys(names, pa.list_(pa.int32())), batches())
    return {}


@stage("to_trl", version=2, libraries=("pyarrow",))
def to_messages(
    out: Path, records: Span, name: str, kind: str, template: ChatTemplate, variables: Json
) -> Facts:
    """What fits no one Arrow type, such as a message with calls, is of datasets' type Json."""
    import pyarrow as pa

    def rows() -> Iterator[list[Json]]:
        for columns, _ in training_rows(records, DATA):
            lines = (parse_row(line.tobytes(), exact=True) for line in columns[DATA])
            yield [_trainers_row(data, kind, template, variables) for data in lines]

    found: dict[str, set[type]] = {"tools": {str}}
    if kind == "unpaired":
        found["label"] = {bool}
    if "answer-tokens" in records.dtypes:
        found["answer"] = set()
    for row in chain.from_iterable(rows()):
        for column, value in row.items():
            is_long = type(value) is int and abs(value) >= 2**63
            found.setdefault(column, set()).add(object if is_long else type(value))
    types = dict.fromkeys(_TURNS[kind], pa.list_(pa.json_()))
    for column in [name for name in found if name not in types]:
        kinds = found[column] - {NoneType} or {str}
        plain = _PLAIN_TYPES.get(kinds.pop()) if len(kinds) == 1 else None
        types[column] = pa.type_for_alias(plain) if plain else pa.json_()

    def array(column: str, batch: list[Json]) -> pa.Array:
        values: list[Any] = [row.get(column, {} if column == VARIABLES else None) for row in batch]
        if column in _TURNS[kind]:
            return pa.array([list(map(_spelled, value)) for value in values]).cast(types[column])
        if types[column] == pa.json_():
            return pa.array(list(map(_spelled, values)), pa.string()).cast(types[column])
        return pa.array(values, types[column])

    batches = ([array(column, batch) for column in types] for batch in rows())
    _write_stream(new_file(out, name), types, batches)
    return {}


@stage("to_trl", version=1)
def to_settings(out: Path, settings: Json) -> Facts:
    write_json(new_file(out, SETTINGS), settings)
    return {}


def _settings(export: ChatExport) -> Json:
    """Keyword arguments for the trainer's config, where a default would misread the rows."""
    if export.kind == "prompts":
        return {"remove_unused_columns": False}
    uncut: Json = {"max_length": None}
    return uncut | {"packing": False} if export.kind == "sft" else uncut


def _trainers_row(data: Json, kind: str, template: ChatTemplate, variables: Json) -> Json:
    """The trainer applies the template itself, so it gets what the template can express."""
    prompt, tools = template.fit(Conversation(data["prompt"], data.get("tools")))[0]
    row: Json = {"prompt": prompt, "tools": _spelled(tools)}
    for side in _TURNS[kind][1:]:
        whole, _ = template.fit(Conversation(data["prompt"] + data[side], data.get("tools")))
        row[side] = whole.messages[len(prompt) :]
    given = data.get(VARIABLES, {})
    if variables or given:
        row[VARIABLES] = variables | given
    if kind != "prompts":
        return row | ({"label": data["label"]} if kind == "unpaired" else {})
    if values := given | ({"tools": tools} if tools else {}):
        row["prompt"] = [{**prompt[0], ROW_VALUES: values}, *prompt[1:]]
    return row | {name: value for name, value in data.items() if name not in (*row, *_RESERVED)}


def _spelled(value: Any) -> str | None:
    return None if value is None else dump_json(value).decode()


def _write_stream(path: Path, types: dict[str, Any], batches: Iterator[list[Any]]) -> None:
    import pyarrow as pa

    schema = pa.schema(types)
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        # datasets can't open a stream that has no batch, so the first is there even if empty.
        first = next(batches, None) or [pa.nulls(0, kind) for kind in types.values()]
        writer.write_batch(pa.RecordBatch.from_arrays(first, schema=schema))
        for arrays in batches:
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))
