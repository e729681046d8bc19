"""An output's records, read so that another's can be compared with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from xxhash import xxh3_128

from tokenkiln.ask.row_text import as_text
from tokenkiln.ask.tokens import Decoder, sequences_of, without_ids
from tokenkiln.output.dataset import Dataset
from tokenkiln.output.stored_rows import row_files, stored_rows
from tokenkiln.records.paths import value_at
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row, as_json, dump_json, without_nulls

_NAMES = ("id", "url")
Tokens = dict[str, tuple[Array, Array | None]]
"""The ids and the mask of each of a record's sequences."""


@dataclass(frozen=True)
class StoredRecord:
    split: str
    index: int
    row: Row
    tokens: Tokens

    def name(self, by: str | None) -> str | None:
        values = (value_at(self.row, column) for column in ([by] if by else _NAMES))
        return next((as_text(value) for value in values if value is not None), None)

    def digest(self) -> bytes:
        try:
            hasher = xxh3_128(orjson.dumps(self.row, as_json, orjson.OPT_SORT_KEYS))
        except orjson.JSONEncodeError:  # an integer past 64 bits
            hasher = xxh3_128(dump_json(dict(sorted(self.row.items())), as_json))
        for name, (ids, mask) in self.tokens.items():
            hasher.update(f"{name}{len(ids)}".encode() + ids.astype(np.uint32).tobytes())
            hasher.update(b"" if mask is None else mask.tobytes())
        return hasher.digest()


@dataclass
class Compared:
    dataset: Dataset
    scratch: Path
    with_rows: bool = True
    with_tokens: bool = True
    with_ids: bool = False
    """Those in its rows, as Parquet has them."""

    @property
    def has_rows(self) -> bool:
        """Blocks of tokens, as in a pretraining set's hf format, are not records."""
        are_blocks = "tokenizer" in self.dataset.manifest and ".arrow" in self.suffixes
        return bool(self.suffixes) and not are_blocks

    @property
    def suffixes(self) -> set[str]:
        manifest = self.dataset.manifest
        return {Path(name).suffix for split in self.dataset for name in row_files(manifest, split)}

    @property
    def has_tokens(self) -> bool:
        return any(name.endswith("tokens-00000.npy") for name in self.dataset.manifest["files"])

    def records(self) -> Iterator[StoredRecord]:
        manifest = self.dataset.manifest
        for split, counts in manifest["splits"].items():
            rows = stored_rows(self.dataset.path, manifest, split) if self.with_rows else repeat({})
            sides = sequences_of(self.dataset, split) if self.with_tokens else {}
            for index, row in zip(range(counts["records"]), rows, strict=False):
                tokens = {name: (split[index], split.mask(index)) for name, split in sides.items()}
                yield StoredRecord(split, index, self._plain(row), tokens)

    def columns(self, record: StoredRecord) -> Row:
        """The row; and the tokens decoded, with the trained ones in brackets."""
        shown = dict(record.row)
        for name, (ids, mask) in record.tokens.items():
            if mask is not None or not record.row:
                shown[name or "tokens"] = self._decoded(ids, mask)
        return shown

    def _plain(self, row: Row) -> Row:
        """Alike in every format: a table has nulls for what a line lacks, and a chat as JSON."""
        if "tokenizer" in self.dataset.manifest:
            row = row if self.with_ids else without_ids(row)
            if isinstance(record := row.get("record"), str):
                row = orjson.loads(record) | {k: v for k, v in row.items() if k != "record"}
        return dict(_with_integers(without_nulls(row)))

    def _decoded(self, ids: Array, mask: Array | None) -> str:
        runs = self._decoder.runs(ids, mask)
        return "".join(f"⟦{text}⟧" if is_trained else text for text, is_trained in runs)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.dataset, self.scratch)


def _with_integers(value: Any) -> Any:
    """A table holds 1 as 1.0 if the column has a fraction, and a long integer as a decimal."""
    if isinstance(value, dict):
        return {key: _with_integers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
