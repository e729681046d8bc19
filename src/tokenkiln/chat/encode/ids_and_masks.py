"""Rendered conversations to ids and masks, a batch at a time."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from tokenkiln.chat.templates.control_tokens import unescape
from tokenkiln.chat.templates.rendering import ChatFormat, Rendered
from tokenkiln.chat.templates.turns import Span
from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.tokenizers.encoder import Encoder

_MOST_HEADS = 8


class Parted(NamedTuple):
    """A rendering as text, control, text, ..., text."""

    parts: list[str]
    spans: list[Span]

    @classmethod
    def of(cls, rendered: Rendered, chat: ChatFormat) -> "Parted":
        return cls(chat.controls.pattern.split(rendered.text), rendered.spans)


class Encoded(NamedTuple):
    tokens: Ragged
    mask: Ragged
    engine: str


def encode(chat: ChatFormat, batch: Sequence[Parted], most_tokens: int) -> Encoded:
    """A token is trained if it overlaps a span, as in transformers.

    The text between two control tokens is encoded whole, as the reference does. Where a span's edge
    lies inside such a text, the part before the edge is encoded too, to count its tokens. Masks
    hold for a record's first `most_tokens`.
    """
    rows = [rendered.parts for rendered in batch]
    parts = list(chain.from_iterable(rows))
    row_parts = offsets_from(list(map(len, rows)))
    part_starts = offsets_from(list(map(len, parts)))
    edges = np.array(
        [
            start + edge
            for start, rendered in zip(part_starts[row_parts].tolist(), batch, strict=False)
            for span in rendered.spans
            for edge in span
        ],
        np.int64,
    )
    holders = np.searchsorted(part_starts, edges, "right") - 1
    depths = edges - part_starts[holders]
    is_crowded = np.bincount(holders, depths > 0)[holders] > _MOST_HEADS
    inside = np.flatnonzero((depths > 0) & ~is_crowded)
    cuts = zip(holders[inside].tolist(), depths[inside].tolist(), strict=True)
    heads = [parts[at][:depth] for at, depth in cuts]
    controls = set(chain.from_iterable(row[1::2] for row in rows))
    if chat.first_prefix:
        for at in row_parts[:-1].tolist():
            length, parts[at] = len(parts[at]), _with_prefix(parts[at], chat.first_prefix)
            if is_crowded.any():
                depths[(holders == at) & (depths > 0)] += len(parts[at]) - length
        for at in np.flatnonzero(np.isin(holders[inside], row_parts)).tolist():
            heads[at] = _with_prefix(heads[at], chat.first_prefix)

    pool, numbers, engine = _encode_once(chat, controls, parts + heads)
    ids = _gather(pool, numbers[: len(parts)])
    places = ids.offsets[holders]
    head_ids = pool.take(numbers[len(parts) :])
    places[inside] += _counts(chat.encoder, head_ids, ids, holders[inside], inside % 2 == 1)
    crowded = np.flatnonzero(is_crowded)
    for sharing in np.split(crowded, np.flatnonzero(np.diff(holders[crowded])) + 1):
        if len(sharing):
            text, whole = parts[holders[sharing[0]]], ids[holders[sharing[0]]]
            ends = zip(depths[sharing].tolist(), (sharing % 2 == 1).tolist(), strict=True)
            places[sharing] += _counts_in_turn(chat.encoder, text, whole, list(ends), most_tokens)
    mask = np.zeros(len(ids.values), np.uint8)
    for start, end in places.reshape(-1, 2).tolist():
        mask[start:end] = 1
    offsets = ids.offsets[row_parts]
    return Encoded(Ragged(ids.values, offsets), Ragged(mask, offsets), engine)


def _gather(pool: Ragged, rows: Array) -> Ragged:
    """`pool.take`, by value and not by row: most parts are a token or two, whatever their mean."""
    lengths = pool.lengths[rows]
    offsets = offsets_from(lengths)
    places = np.repeat(pool.offsets[rows] - offsets[:-1], lengths)
    places += np.arange(len(places))
    return Ragged(pool.values.take(places), offsets)


def _with_prefix(text: str, prefix: str) -> str:
    return text if not text or text.startswith((prefix, "▁")) else prefix + text


def _encode_once(
    chat: ChatFormat, controls: set[str], parts: list[str]
) -> tuple[Ragged, Array, str]:
    """The ids of each distinct part, which of them each part is, and the engine."""
    unused = iter(range(len(controls) + len(parts)))
    number_of = defaultdict(unused.__next__, zip(controls, unused, strict=False))
    numbers = np.fromiter(map(number_of.__getitem__, parts), np.int64, len(parts))
    distinct = list(number_of)
    texts, engine = chat.encoder.encode(list(map(unescape, distinct[len(controls) :])))
    control_ids = [[chat.controls.id_of(token)] for token in distinct[: len(controls)]]
    pool = Ragged.join([Ragged.from_rows(control_ids, texts.values.dtype), texts])
    return pool, numbers, engine


def _counts(encoder: Encoder, heads: Ragged, ids: Ragged, holders: Array, are_ends: Array) -> Array:
    """How many tokens of each holder come before an edge, given the ids of the text before it."""
    counts, starts = heads.lengths, ids.offsets[holders]
    places = np.repeat(starts - heads.offsets[:-1], counts) + np.arange(len(heads.values))
    differs = ids.values.take(places, mode="clip") != heads.values if len(places) else places
    unsure = counts > ids.lengths[holders]
    unsure[np.searchsorted(heads.offsets, np.flatnonzero(differs), "right") - 1] = True
    for at in np.flatnonzero(unsure).tolist():
        counts[at] = _count_merged(encoder, heads[at], ids[holders[at]], bool(are_ends[at]))
    return counts


def _counts_in_turn(
    encoder: Encoder, text: str, ids: Array, edges: list[tuple[int, bool]], most_tokens: int
) -> list[int]:
    """`_counts` for a text with many edges, whose heads together would be of quadratic length.

    Each stretch between two edges is encoded alone. Where that gives other ids than the whole has,
    the head starts at the last stretch that gave the same.
    """
    bounds = list(pairwise([0, *(depth for depth, _ in edges)]))
    stretches, _ = encoder.encode([unescape(text[start:end]) for start, end in bounds])
    counts, count, sure_at, sure_count = [], 0, 0, 0
    for (start, end), stretch, (_, is_end) in zip(bounds, stretches, edges, strict=True):
        if count > most_tokens:
            count = len(ids)
        elif len(stretch) and np.array_equal(stretch, ids[count : count + len(stretch)]):
            sure_at, sure_count, count = start, count, count + len(stretch)
        elif end:
            head = encoder.encode([unescape(text[sure_at:end])])[0][0]
            is_whole = np.array_equal(head, ids[sure_count : sure_count + len(head)])
            merged = (
                len(head) if is_whole else _count_merged(encoder, head, ids[sure_count:], is_end)
            )
            count = sure_count + merged
        counts.append(count)
    return counts


def _count_merged(encoder: Encoder, head: Array, whole: Array, is_end: bool) -> int:
    """Where tokens merge across the edge, measure them by their decoded lengths."""
    shared = min(len(head), len(whole))
    differing = np.flatnonzero(head[:shared] != whole[:shared])
    count = int(differing[0]) if len(differing) else shared
    base = max(count - 4, 0)  # a little context, for decoders that drop a leading space
    edge = len(encoder.decode(head[base:].tolist()))
    while count < len(whole):
        reach = len(encoder.decode(whole[base : count + 1].tolist()))
        if reach >= edge:
            return count + (reach == edge or is_end)
        count += 1
    return count
