"""Orders that are pure functions of a key, and so the same on every rank and numpy version."""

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
    return np.argsort(mix(np.arange(count, dtype=np.uint64), key))


def permuted(places: Array, count: int, key: int | None) -> Array:
    """What stands at these places in a permutation of range(count), which is never built.

    A Feistel network permutes the next power of four. A value that lands beyond `count` goes
    through it again, which keeps the bijection.
    """
    if key is None:
        return places
    half = max(_LEAST_HALF_BITS, ((count - 1).bit_length() + 1) // 2)
    shift, low_bits = np.uint64(half), np.uint64(2**half - 1)
    salts = [key_of(key, number) for number in range(_ROUNDS)]
    values, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        left, right = values[pending] >> shift, values[pending] & low_bits
        for salt in salts:
            left, right = right, left ^ (mix(right, salt) & low_bits)
        values[pending] = (left << shift) | right
        pending = pending[values[pending] >= count]
    return values.astype(np.int64)
