"""Randomness as a pure function of a record, over arrays."""

import numpy as np

from tokenkiln.records.ragged import Array

_SPLIT_SALT = 0x686F6C646F7574  # never the seed: a record stays on its side when that changes
_MIX_SALT = 0x6D6978
TEST_SIDE = 2**63


def mix(values: Array, salt: Array | int) -> Array:
    """Scramble 64-bit values with SplitMix64's finaliser, a bijection for each salt."""
    mixed = (values ^ np.asarray(salt, np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def is_held_out(keys: Array, test_fraction: float) -> Array:
    return mix(keys["group"], _SPLIT_SALT) < np.uint64(int(test_fraction * 2**64))


def priorities(keys: Array, occurrence: Array) -> Array:
    """The order in which records are taken for part of an epoch: below 2**63, and of no seed."""
    return np.asarray(mix(mix(keys["high"], _MIX_SALT), occurrence) >> np.uint64(1))


def positions(keys: Array, occurrence: Array, copy: Array, held_out: Array, seed: int) -> Array:
    """Where each record sorts: its split in the top bit, then a hash that keeps copies apart."""
    hashed = mix(mix(keys["high"], seed), keys["low"])
    hashed = mix(mix(hashed, occurrence), copy)
    return np.asarray((hashed >> np.uint64(1)) | (held_out.astype(np.uint64) << np.uint64(63)))
