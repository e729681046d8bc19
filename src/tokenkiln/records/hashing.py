"""Randomness as a pure function of a record, over arrays."""

from dataclasses import dataclass

import numpy as np

from tokenkiln.records.ragged import Array

_SPLIT_SALT = 0x686F6C646F7574  # never the seed: a record stays on its side when that changes
_MIX_SALT = 0x6D6978
UPPER_HALF = 2**63
SPLITS = TRAIN, VALIDATION, TEST = "train", "validation", "test"
ROW_GROUPS = np.dtype([("row", "<i8"), ("group", "<u8")])
"""A row's index, and the hash that decides its split."""


def mix(values: Array, salt: Array | int) -> Array:
    """Scramble 64-bit values with SplitMix64's finaliser, a bijection for each salt."""
    mixed = (values ^ np.asarray(salt, np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


@dataclass(frozen=True)
class Fractions:
    """The shares of a source's groups that are held out.

    They lie at opposite ends of the hash's range, so a change of one moves no record of the other.
    """

    validation: float = 0.0
    test: float = 0.0

    def of(self, split: str) -> float:
        return {VALIDATION: self.validation, TEST: self.test}.get(split, 1.0 - self.held_out)

    @property
    def held_out(self) -> float:
        return self.validation + self.test

    def is_in(self, split: str, groups: Array) -> Array:
        hashed = mix(groups, _SPLIT_SALT)
        is_test = hashed < np.uint64(int(self.test * 2**64))
        is_validation = ~is_test & (~hashed < np.uint64(int(self.validation * 2**64)))
        return {TRAIN: ~(is_test | is_validation), VALIDATION: is_validation, TEST: is_test}[split]


def is_held_out(keys: Array, test_fraction: float) -> Array:
    return Fractions(test=test_fraction).is_in(TEST, keys["group"])


def priorities(keys: Array, occurrence: Array) -> Array:
    """The order in which records are taken for part of an epoch: below 2**63, and of no seed."""
    return np.asarray(mix(mix(keys["high"], _MIX_SALT), occurrence) >> np.uint64(1))


def positions(keys: Array, occurrence: Array, copy: Array, half: int, seed: int) -> Array:
    """Where each record sorts: its split in the top bit, then a hash that keeps copies apart."""
    hashed = mix(mix(keys["high"], seed), keys["low"])
    hashed = mix(mix(hashed, occurrence), copy)
    return np.asarray((hashed >> np.uint64(1)) | np.uint64(half * UPPER_HALF))
