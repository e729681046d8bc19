"""The text of a record, be it a document, a conversation or a preference pair."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from tokenkiln.records.tables import DATA, Table, batch_bounds

Record = dict[str, Any]
_BATCH_BYTES = 2**17  # so that a batch's arrays stay in the processor's cache
_ROW_BYTES = 32
LABELS = frozenset({"role", "from", "type", "id", "tool_call_id"})


def record_batches(data: Table) -> Iterator[list[Record]]:
    for start, stop in batch_bounds(np.diff(data.offsets(DATA)) + _ROW_BYTES, _BATCH_BYTES):
        yield [orjson.loads(line.data) for line in data.column(DATA, start, stop)]


def record_of_row(data: Table, row: int) -> Record:
    """The record made of this row of the shard."""
    index = int(np.searchsorted(data.keys()["row"], row))
    record: Record = orjson.loads(data.column(DATA, index, index + 1).values.data)
    return record


def _strings(value: Any, key: str = "") -> Iterator[str]:
    """Every string at any depth. Roles and ids are left out."""
    if isinstance(value, str):
        if key not in LABELS:
            yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _strings(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, key)


def whole_text(record: Any) -> str:
    """All that the model will see."""
    if isinstance(record, dict) and isinstance(text := record.get("text"), str):
        return text
    return "\n".join(_strings(record))


def own_text(record: Record, *, with_rejected: bool = False) -> str:
    """The text without system prompts and tool lists, which many records share."""
    if isinstance(text := record.get("text"), str):
        return text
    left_out = {"tools", "system"} if with_rejected else {"tools", "system", "rejected"}
    parts = [
        part
        for name, value in record.items()
        if name not in left_out
        for part in (value if isinstance(value, list) else [value])
        if not (isinstance(part, dict) and part.get("role") in ("system", "developer"))
    ]
    return whole_text(parts)
