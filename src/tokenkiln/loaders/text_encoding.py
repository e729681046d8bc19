"""Rows of raw text to records, framed as the tokenizer itself would frame them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tokenkiln.errors import DataError
from tokenkiln.records.ragged import Ragged, offsets_from
from tokenkiln.tokenizers.encoder import Encoder

_BATCH_ROWS = 1000


def special_frame(folder: Path) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that transformers puts before and after a text."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    encoded = tokenizer("A", return_special_tokens_mask=True)
    ids, added = encoded["input_ids"], encoded["special_tokens_mask"]
    own = [place for place, is_added in enumerate(added) if not is_added] or [0]
    return tuple(ids[: own[0]]), tuple(ids[own[-1] + 1 :])


@dataclass(frozen=True)
class TextEncoder:
    encoder: Encoder
    column: str
    before: tuple[int, ...]
    after: tuple[int, ...]

    def encode(self, values: list[Any]) -> Ragged:
        """A record for each value. One that is null, blank or without tokens is empty."""
        starts = range(0, len(values), _BATCH_ROWS)
        return Ragged.join([self._encode(values[at : at + _BATCH_ROWS]) for at in starts])

    def _encode(self, values: list[Any]) -> Ragged:
        ids, _ = self.encoder.encode([self._text(value) for value in values])
        kept = np.flatnonzero(ids.lengths)
        framed = Ragged(ids.values, offsets_from(ids.lengths[kept]))
        for number in reversed(self.before):
            framed = framed.framed(number, None)
        for number in self.after:
            framed = framed.framed(None, number)
        lengths = np.zeros(len(values), np.int64)
        lengths[kept] = framed.lengths
        return Ragged(framed.values, offsets_from(lengths))

    def _text(self, value: Any) -> str:
        if value is not None and not isinstance(value, str):
            raise DataError(
                f"The column '{self.column}' holds {value!r:.60}, which is not text. "
                "Set RawText's `column` to a column of strings."
            )
        return value if value and not value.isspace() else ""
