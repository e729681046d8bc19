"""Rows of raw text to records, framed as the tokenizer itself would frame them."""

import os
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info

from tokenkiln.base.errors import DataError
from tokenkiln.records.ragged import Ragged, offsets_from
from tokenkiln.tokenizers.encoder import Encoder

_BATCH_ROWS = 1000
_LONG_TEXT_BYTES = 2**15  # half of what fastokens hands to a thread pool; normalising can add
_pool_owners: set[int] = set()
"""The process that may have started that pool. A fork inherits this, but not the threads."""


def special_frame(folder: Path) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that transformers puts before and after a text."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    encoded = tokenizer("A", return_special_tokens_mask=True)
    ids, added = encoded["input_ids"], encoded["special_tokens_mask"]
    places = [place for place, is_added in enumerate(added) if not is_added] or [0]
    return tuple(ids[: places[0]]), tuple(ids[places[-1] + 1 :])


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
        ids = _encode_despite_forks(self.encoder, [self._text(value) for value in values])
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


def _encode_despite_forks(encoder: Encoder, texts: list[str]) -> Ragged:
    """A forked worker that gave work to its parent's thread pools would wait for ever."""
    if get_worker_info():  # tokenizers does this itself, unless the trainer has set the variable
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if not encoder.fast or not any(map(_is_long, texts)):
        return encoder.encode(texts)[0]
    if _pool_owners <= {os.getpid()}:
        _pool_owners.add(os.getpid())
        return encoder.encode(texts)[0]
    by_length = {False: encoder, True: replace(encoder, fast=None)}
    runs = groupby(texts, _is_long)
    return Ragged.join([by_length[is_long].encode(list(run))[0] for is_long, run in runs])


def _is_long(text: str) -> bool:
    return 4 * len(text) >= _LONG_TEXT_BYTES and len(text.encode()) >= _LONG_TEXT_BYTES
