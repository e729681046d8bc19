"""Laying sequences out as a batch: padded rows (BSHD), or one packed row (THD)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenkiln.loaders.objectives import IGNORED
from tokenkiln.loaders.pieces import places_within
from tokenkiln.records.ragged import Array, offsets_from

Batch = dict[str, Any]
_LEAST_POSITIONS = 16  # no model's table of positions is shorter


@dataclass(frozen=True)
class Padded:
    width: int

    def lay_out(
        self, ids: Array, labels: Array, lengths: Array, pad_id: int, is_causal: bool
    ) -> Batch:
        shape = (len(lengths), self.width)
        if len(ids) == shape[0] * shape[1]:
            rows, label_rows = ids.reshape(shape), labels.reshape(shape)
            attention = np.ones(shape, np.int64)
        else:
            is_real = np.arange(self.width) < lengths[:, None]
            rows, label_rows = _spaced(ids, is_real, pad_id), _spaced(labels, is_real, IGNORED)
            attention = is_real.astype(np.int64)
        return {"input_ids": rows, "attention_mask": attention, "labels": label_rows}


@dataclass(frozen=True)
class Packed:
    total: int | None
    """Pad the row to this many tokens, with one dummy sequence."""
    divisor: int | None
    """Or pad each sequence to a multiple of this."""
    max_seq_length: int

    def lay_out(
        self, ids: Array, labels: Array, lengths: Array, pad_id: int, is_causal: bool
    ) -> Batch:
        if is_causal:  # or a sequence's first token would be predicted from the one before it
            labels[offsets_from(lengths)[:-1]] = IGNORED
        if self.total and (padding := self.total - len(ids)):
            ids = np.concatenate([ids, np.full(padding, pad_id)])
            labels = np.concatenate([labels, np.full(padding, IGNORED)])
            lengths = np.append(lengths, padding)
        batch = for_q_and_k("cu_seq_lens_{}", _cumulative(lengths))
        batch |= for_q_and_k("max_length_{}", int(lengths.max()))
        if self.divisor:
            padded = -(-lengths // self.divisor) * self.divisor
            positions = places_within(padded)
            is_real = positions < np.repeat(lengths, padded)
            ids, labels = _spaced(ids, is_real, pad_id), _spaced(labels, is_real, IGNORED)
            batch |= for_q_and_k("cu_seq_lens_{}_padded", _cumulative(padded))
            batch["pad_between_seqs"] = True
        else:
            positions = places_within(lengths)
            # The dummy can be longer than any sequence, and so than a model's table of positions.
            positions[len(ids) - lengths[-1] :] %= max(self.max_seq_length, _LEAST_POSITIONS)
        rows = {"input_ids": ids[None], "labels": labels[None], "position_ids": positions[None]}
        return rows | batch


def for_q_and_k(name: str, value: Any) -> Batch:
    return {name.format(side): value for side in "qk"}


def _cumulative(lengths: Array) -> Array:
    return offsets_from(lengths).astype(np.int32)


def _spaced(values: Array, is_real: Array, filler: int) -> Array:
    spaced = np.full(is_real.shape, filler)
    spaced[is_real] = values
    return spaced
