"""Orders that are pure functions of a key, and so the same on every rank and numpy version."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.hashing import mix
from tokenkiln.records.ragged import Array

_ROUNDS = 6
_LEAST_HALF_BITS = 3  # narrower halves give visibly uneven orders


def key_of(*parts: int | str) -> int:
    return xxh3_64_intdigest(" ".join(map(str, parts)).encode())


def order_of(count: int, key: int | None) -> Array:
    """A whole permutation, for what fits in memory. Without a key, the identity."""
    if key is None:
        return np.arange(count)
    return ascending(mix(np.arange(count, dtype=np.uint64), key))


def ascending(values: Array) -> Array:
    """`argsort` of distinct uint64s, by a plain sort with each one's place in its low bits."""
    low_bits = np.uint64(2 ** len(values).bit_length() - 1)
    marked = values & ~low_bits | np.arange(len(values), dtype=np.uint64)
    marked.sort()
    if ((marked[1:] ^ marked[:-1]) <= low_bits).any():  # two differ only in their low bits
        return np.argsort(values)
    return np.asarray(marked & low_bits).view(np.int64)


def permuted(places: Array, count: int, key: int | None, *, inverse: bool = False) -> Array:
    """What stands at these places in a permutation of range(count), which is never built.

    A Feistel network permutes the next power of four. A value that lands beyond `count` goes
    through it again, which keeps the bijection. The `inverse` says where these values stand.
    """
    if key is None:
        return places
    half = max(_LEAST_HALF_BITS, ((count - 1).bit_length() + 1) // 2)
    low_bits = np.uint64(2**half - 1)
    salts = [key_of(key, number) for number in range(_ROUNDS)]
    rounds: list[Callable[[Array], Array]] = [partial(_scrambled, salt, low_bits) for salt in salts]
    if 2**half <= len(places):  # fewer halves than places, so look them up
        rounds = [scramble(np.arange(2**half)).take for scramble in rounds]
    values, pending = places.astype(np.int64), np.arange(len(places))
    while len(pending):
        moved = values[pending]
        left, right = moved >> half, moved & int(low_bits)
        if inverse:
            for scramble in reversed(rounds):
                left, right = right ^ scramble(left), left
        else:
            for scramble in rounds:
                left, right = right, left ^ scramble(right)
        values[pending] = moved = (left << half) | right
        pending = pending.compress(moved >= count)
    return values


def _scrambled(salt: int, low_bits: np.uint64, halves: Array) -> Array:
    return (mix(halves.view(np.uint64), salt) & low_bits).view(np.int64)
