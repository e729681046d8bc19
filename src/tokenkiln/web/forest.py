"""Boosted trees, evaluated in numpy alone: importing their trainer would cost a second a worker."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tokenkiln.records.ragged import Array

LEVELS = 32
MOST_LEAVES = 16
SCALE = 1000
"""Leaves hold thousandths, as integers, so that their sum is the same on every machine."""
Tree = Any
"""A leaf's value, or [feature, the highest level that goes left, left tree, right tree]."""
_MOST_BLOCKS = 2048
_BLOCKS_AT_ONCE = 32  # so that their masks stay in the processor's cache


class Forest:
    """Each feature's level rules out some leaves of each tree. The leftmost survivor is the exit.

    That is the idea of QuickScorer (Lucchese and others, 2015).
    """

    def __init__(self, trees: Sequence[Tree], features: int) -> None:
        self._masks = np.full((features, LEVELS, len(trees)), 2**MOST_LEAVES - 1, np.uint16)
        self._leaves = np.zeros((len(trees), MOST_LEAVES), np.int32)
        for number, tree in enumerate(trees):
            self._add(number, tree, 0)

    def _add(self, number: int, tree: Tree, first_leaf: int) -> int:
        if isinstance(tree, int):
            self._leaves[number, first_leaf] = tree
            return first_leaf + 1
        feature, level, left, right = tree
        middle = self._add(number, left, first_leaf)
        self._masks[feature, level + 1 :, number] &= ~np.uint16(2**middle - 2**first_leaf)
        return self._add(number, right, middle)

    def odds(self, levels: Array) -> Array:
        """The log-odds of each column of `levels`."""
        starts = range(0, levels.shape[1], _MOST_BLOCKS)
        sums = (self._sums(levels[:, at : at + _MOST_BLOCKS]) for at in starts)
        return np.asarray(np.concatenate([np.empty(0), *sums]) / SCALE)

    def _sums(self, levels: Array) -> Array:
        trees = len(self._leaves)
        rows, is_set = levels + np.arange(len(levels))[:, None] * LEVELS, levels > 0
        masks, left = self._masks.reshape(-1, trees), np.empty((rows.shape[1], trees), np.uint16)
        for at in range(0, len(left), _BLOCKS_AT_ONCE):
            batch = slice(at, at + _BLOCKS_AT_ONCE)
            telling = rows[is_set[:, batch].any(axis=1), batch]  # level 0 rules out no leaf
            taken = masks.take(telling, axis=0, mode="clip")  # which is quicker than a check
            np.bitwise_and.reduce(taken, axis=0, out=left[batch])
        exits = np.bitwise_count(~left & (left - np.uint16(1)))
        places = exits + np.arange(trees) * MOST_LEAVES
        return np.asarray(self._leaves.take(places, mode="clip").sum(axis=1, dtype=np.int32))
