"""What the report says of the tokens, measured on the first records: after a shuffle, a sample."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from tokenkiln.records.ragged import Array
from tokenkiln.records.spans import Span
from tokenkiln.store.stages import Facts, stage
from tokenkiln.tokenizers.encoder import Encoder

MEASURED_RECORDS = 100_000
LENGTH_EDGES = sorted({math.ceil(2 ** (step / 2)) for step in range(80)})
_COUNTED_TOKENS = 2**20
_DECODED_RECORDS, _DECODED_TOKENS = 100, 160
_SHOWN_RECORDS, _SHOWN_TOKENS, _LEAST_SHOWN_TOKENS = 5, 400, 40
_QUANTILES = (("least", 0), ("median", 0.5), ("95th percentile", 0.95), ("most", 1))


@stage("survey", version=4)
def survey(
    out: Path, records: Span, encoder: Encoder, unknown_id: int | None, special_ids: Sequence[int]
) -> Facts:
    main = records.token_columns[0]
    lengths = np.concatenate([np.diff(table.offsets(main, a, b)) for table, a, b in records.slices])
    counted = np.concatenate(list(records.values(main, 0, _COUNTED_TOKENS)))
    size = tokens = 0
    specials = set(special_ids)
    for batch in records.records(0, _DECODED_RECORDS).batches(main):
        for record in batch[main]:
            # From the middle, since starts are often titles or a template's preamble.
            middle = record[max(0, len(record) - _DECODED_TOKENS) // 2 :][:_DECODED_TOKENS]
            ids = [token for token in middle.tolist() if token not in specials]
            size, tokens = size + len(encoder.decode(ids).encode()), tokens + len(ids)
    lengths.sort()
    return {
        "records": len(records),
        "lengths": {name: int(lengths[round(at * (len(lengths) - 1))]) for name, at in _QUANTILES},
        "histogram": length_bins(lengths),
        "unknown_rate": None if unknown_id is None else float(np.mean(counted == unknown_id)),
        "bytes_per_token": size / tokens if tokens else None,
        "trained_share": _trained_share(records),
        "samples": [
            [_decoded(records, index, column, encoder) for column in records.token_columns]
            for index in range(min(len(records), _SHOWN_RECORDS))
        ],
    }


def length_bins(lengths: Array) -> list[tuple[int, int]]:
    """The least length and the count of each bin. Two bins span a doubling."""
    bins = np.searchsorted(LENGTH_EDGES, np.maximum(lengths, 1), "right") - 1
    counts = np.bincount(bins)
    return [(LENGTH_EDGES[n], int(counts[n])) for n in range(bins.min(), len(counts))]


def _values(records: Span, index: int, column: str, start: int, stop: int) -> Array:
    pieces = records.records(index, index + 1).values(column, start, stop)
    return np.concatenate([np.empty(0, records.dtypes[column]), *pieces])


def _trained_share(records: Span) -> float | None:
    masks = [name for name in records.dtypes if name.endswith("mask")]
    trained = sum(np.count_nonzero(part) for name in masks for part in records.values(name))
    return int(trained) / sum(map(records.total, masks)) if masks else None


def _decoded(records: Span, index: int, column: str, encoder: Encoder) -> Facts:
    """Runs of text, each with whether loss applies. Each is shown, a long one by its ends."""
    prefix, length = column.removesuffix("tokens"), records.records(index, index + 1).total(column)
    edges, mask = [0, length], None
    if f"{prefix}mask" in records.dtypes:
        mask = _values(records, index, f"{prefix}mask", 0, length)
        edges = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=-1, append=-1)).tolist()
    half = max(_SHOWN_TOKENS // len(edges), _LEAST_SHOWN_TOKENS)

    def text(start: int, stop: int) -> str:
        if stop - start > 2 * half:
            gap = f"\n⋯ {stop - start - 2 * half:,} more tokens ⋯\n"
            head, tail = text(start, start + half), text(stop - half, stop)
            return head.rstrip("\ufffd") + gap + tail.lstrip("\ufffd")  # a token may end mid-letter
        return encoder.decode(_values(records, index, column, start, stop).tolist())

    runs = [(text(a, b), mask is not None and bool(mask[a])) for a, b in pairwise(edges)]
    part = prefix.removesuffix("-")
    if "label" in records.dtypes:
        is_desirable = _values(records, index, "label", 0, 1)[0]
        part = "desirable answer" if is_desirable else "undesirable answer"
    return {"part": part, "tokens": length, "runs": runs}
