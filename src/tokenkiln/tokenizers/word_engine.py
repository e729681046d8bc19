"""A fast engine for any tokenizer with seams: each distinct word is encoded once."""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import not_

import numpy as np

from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.tokenizers.engines import Engine
from tokenkiln.tokenizers.guard import same_ids
from tokenkiln.tokenizers.lexicons import Lexicon
from tokenkiln.tokenizers.split_points import BEYOND_ASCII, Seams

_START = b"\xff"
"""Begins each text, and so its first word. UTF-8 has no such byte."""
_WINDOW_BYTES = 2**20
_MOST_WORDS, _MOST_IDS = 2**20, 2**23
_FEWEST_FOR_KERNELS = 500  # a small job then never waits for numba
_SPACE = ord(" ")


class WordEngine:
    _numbers: dict[bytes, int]
    _values: Array
    _offsets: Array

    def __init__(self, reference: Engine, seams: Seams, lexicon: Lexicon | None) -> None:
        self._lexicon = lexicon
        self._reference, self._is_solid = reference, seams.is_solid
        between = seams.between.copy()
        if lexicon and not between[ord("e"), _SPACE]:
            # Where pieces span words, what lies between seams seldom repeats. Lines cost less.
            is_cut = ~lexicon.arrays["is_plain"][:256] & (np.arange(256) < BEYOND_ASCII)
            is_cut[ord("\n")] = True
            between &= is_cut | is_cut[:, None]
        between[_START[0]] = False
        between[:, _START[0]] = True
        self._between = between.T.ravel()  # by two bytes, read as one little-endian number
        self._anchor = seams.anchor
        self._anchor_ids = len(reference.encode([seams.anchor]).values)
        starts = map(chr, np.flatnonzero(seams.between.any(axis=0)))
        probes = [b + rest for b in starts for rest in ("", "a", b + "a", " a", "\n", "\0")]
        if same_ids(self._after_anchor(probes), reference.encode(probes)):
            self._anchor, self._anchor_ids = "", 0
        words = ["a", "The b", "1\n"]
        spaced = self._after_anchor([" " + word for word in words])
        self._start_is_space = not seams.has_added_tokens and same_ids(
            spaced, reference.encode(words)
        )
        self._forget()

    def encode(self, texts: list[str]) -> Ragged:
        if not texts:
            return Ragged(np.empty(0, np.uint32), np.zeros(1, np.int64))
        encoded = list(map(str.encode, texts))
        starts = offsets_from([len(text) + 1 for text in encoded])
        data = np.frombuffer(_START.join([b"", *encoded, b"\0"]), np.uint8)
        del encoded
        windows = range(0, len(data) - 2, _WINDOW_BYTES)
        edges = np.concatenate([[0], *(self._seams_in(data, start) for start in windows)])
        step = _WINDOW_BYTES // 2
        parts = [
            self._ids(data, edges[at : at + step + 1]) for at in range(0, len(edges) - 1, step)
        ]
        words = parts[0] if len(parts) == 1 else Ragged.join(parts)
        return Ragged(words.values, words.offsets[np.searchsorted(edges, starts)])

    def decode(self, ids: Sequence[int]) -> str:
        return self._reference.decode(ids)

    def _seams_in(self, data: Array, start: int) -> Array:
        count = min(_WINDOW_BYTES, len(data) - 2 - start)
        pairs: Array = np.ndarray((count,), "<u2", data, start, (1,))
        places = np.flatnonzero(self._between.take(pairs)) + start + 1
        # A mark after an ASCII character may turn it into another, but for a space.
        at_place, after, before = data[places], data[places + 1], data[places - 1]
        is_seam = (after < BEYOND_ASCII) | (after == _START[0]) | (at_place == _SPACE)
        wide = np.flatnonzero(before >= BEYOND_ASCII)
        last = _code_before(data, places[wide])
        is_seam[wide] &= self._is_solid[last]
        # A precompiled normaliser drops a mark along with the wide character that bears it.
        starts = places[wide] - np.where(last < 0x800, 2, 3)
        is_borne = (data[starts - 1] >= BEYOND_ASCII) & (data[starts - 1] != _START[0])
        is_seam[wide[is_borne]] &= self._is_solid[_code_before(data, starts[is_borne])]
        return np.asarray(places[is_seam | (at_place == _START[0])])

    def _ids(self, data: Array, edges: Array) -> Ragged:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
        coded = pa.Array.from_buffers(
            pa.large_binary(), len(edges) - 1, buffers
        ).dictionary_encode()
        distinct = coded.dictionary.to_pylist()
        if len(self._numbers) > _MOST_WORDS or self._offsets[len(self._numbers)] > _MOST_IDS:
            self._forget()
        numbers = np.fromiter(map(self._numbers.get, distinct, repeat(-1)), np.int64, len(distinct))
        if len(new := np.flatnonzero(numbers < 0)):
            words = [distinct[at] for at in new.tolist()]
            self._learn(words)
            numbers[new] = list(map(self._numbers.__getitem__, words))
        which = np.frombuffer(coded.indices.buffers()[1], np.int32, len(coded))
        firsts = self._offsets[numbers]
        lengths = (self._offsets[numbers + 1] - firsts).take(which)
        offsets = offsets_from(lengths)
        places = np.repeat(firsts.take(which) - offsets[:-1], lengths)
        places += np.arange(len(places))
        return Ragged(self._values.take(places), offsets)

    def _learn(self, words: list[bytes]) -> None:
        is_first = [
            word[0] == _START[0] and not (self._start_is_space and word[1:2].isalnum())
            for word in words
        ]
        firsts = list(compress(words, is_first))
        others = list(compress(words, map(not_, is_first)))
        parts, taken = [self._reference.encode([word[1:].decode() for word in firsts])], []
        if self._lexicon and len(others) >= _FEWEST_FOR_KERNELS:
            is_taken, ids = self._lexicon.encode(_inside(others))
            parts.append(ids)
            taken, others = (
                list(compress(others, mask.tolist())) for mask in (is_taken, ~is_taken)
            )
        ids = Ragged.join([*parts, self._after_anchor(_inside(others))])
        count = len(self._numbers)
        total = self._offsets[count]
        self._values = _with_room(self._values, total + len(ids.values))
        self._offsets = _with_room(self._offsets, count + len(words) + 1)
        self._values[total : total + len(ids.values)] = ids.values
        self._offsets[count : count + len(words) + 1] = ids.offsets + total
        self._numbers.update(
            zip(firsts + taken + others, range(count, count + len(words)), strict=True)
        )

    def _after_anchor(self, words: list[str]) -> Ragged:
        if not self._anchor:
            return self._reference.encode(words)
        ids = self._reference.encode([self._anchor + word for word in words])
        anchors = ids.offsets[:-1, None] + np.arange(self._anchor_ids)
        offsets = ids.offsets - self._anchor_ids * np.arange(len(words) + 1)
        return Ragged(np.delete(ids.values, anchors.ravel()), offsets)

    def _forget(self) -> None:
        self._numbers = {}
        self._values = np.empty(0, np.uint32)
        self._offsets = np.zeros(1, np.int64)


def _inside(words: list[bytes]) -> list[str]:
    return [word.replace(_START, b" ").decode() for word in words]


def _with_room(array: Array, size: int) -> Array:
    return (
        array if size <= len(array) else np.pad(array, (0, max(size, 2 * len(array)) - len(array)))
    )


def _code_before(data: Array, places: Array) -> Array:
    """Of the wide character that ends at each place; a surrogate if past the first plane."""
    third, second, last = (data[places - back].astype(np.int64) for back in (3, 2, 1))
    low = (second & 0x3F) << 6 | last & 0x3F
    return np.where(
        second >= 0xC0, low & 0x7FF, np.where(third >= 0xE0, (third & 0xF) << 12 | low, 0xD800)
    )
