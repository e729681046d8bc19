"""Dealing one sequence of batches to the ranks, so that they all run out at the same step."""

from collections.abc import Iterator
from itertools import islice

from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.epochs import Planned, leave_out


def deal(
    batches: Iterator[Planned], ranks: int, drop_last: bool, counts: Counts
) -> Iterator[list[Planned]]:
    """A batch for each rank, step by step.

    The last two steps' batches are cut smaller if they don't go round. A step depends only on
    the batches that remain, so dealing that starts again at any step goes on as it would have.
    """
    waiting: list[Planned] = []
    while True:
        waiting += islice(batches, 2 * ranks - len(waiting))
        step, waiting = waiting[:ranks], waiting[ranks:]
        if len(waiting) < ranks and not drop_last:
            lacking = ranks - _sequences(waiting)
            if waiting and 0 < lacking <= _sequences(step) - ranks:
                step, lent = _cut_off(step, lacking)
                waiting = lent + waiting
            step = _spread(step, ranks)
        if len(step) < ranks:
            leave_out(step, counts)
            return
        yield step


def _sequences(batches: list[Planned]) -> int:
    return sum(batch.size for batch in batches)


def _cut_off(batches: list[Planned], count: int) -> tuple[list[Planned], list[Planned]]:
    """The batches without their last `count` sequences, and those."""
    kept = batches.copy()
    cut: list[Planned] = []
    while count:
        last = kept.pop()
        if last.size > count:
            kept.append(last._replace(stop=last.stop - count))
            last = last._replace(first=last.stop - count)
        cut.insert(0, last)
        count -= last.size
    return kept, cut


def _spread(batches: list[Planned], ranks: int) -> list[Planned]:
    """Halve the largest batch until there is one for each rank, if there are sequences enough."""
    batches = batches.copy()
    if _sequences(batches) >= ranks:
        while len(batches) < ranks:
            place = max(range(len(batches)), key=lambda number: batches[number].size)
            largest = batches[place]
            middle = largest.stop - largest.size // 2
            halves = [largest._replace(stop=middle), largest._replace(first=middle)]
            batches[place : place + 1] = halves
    return batches
