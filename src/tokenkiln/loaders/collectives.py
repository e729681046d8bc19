"""Keeping ranks in step on a stream, whose end and whose errors only its reader can see."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch.distributed as dist

from tokenkiln.base.errors import DataError
from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.lane import Handout

_Item = TypeVar("_Item")


def evened_out(steps: Iterator[Handout], group: dist.ProcessGroup) -> Iterator[Handout]:
    """The same number of batches on every rank: one that has run dry is fed by the others.

    No batch is held between steps, so the readers' positions are the whole state. Fewer batches
    than there are ranks can be left at the end.
    """
    me, passed = dist.get_rank(group), Counts()
    handout: Handout | None = None

    def draw() -> Handout | None:
        for step in steps:
            if step.batch is not None:
                passed.blank, step.counts.blank = passed.blank + step.counts.blank, 0
                return step
            passed.add(step.counts)
        return None

    def draw_own() -> bool:
        nonlocal handout
        return (handout := draw()) is not None

    while True:
        has_own = _from_every_rank(draw_own, group)
        dry = [rank for rank, has in enumerate(has_own) if not has]
        reading = [rank for rank, has in enumerate(has_own) if has]
        spare: list[Handout] = []
        while reading and len(spare) < len(dry):
            asked = reading[: len(dry) - len(spare)]
            drawn = _from_every_rank(draw if me in asked else lambda: None, group)
            spare += [step for step in drawn if step]
            reading = [rank for rank in reading if rank not in asked] + [
                rank for rank in asked if drawn[rank]
            ]
        if len(spare) < len(dry):
            break
        yield handout or spare[dry.index(me)]

    for step in filter(None, [handout, *(spare if me == 0 else [])]):
        passed.add(Counts(remainder=step.counts.sequences, remainder_tokens=step.counts.tokens))
    left = _from_every_rank(lambda: passed, group)
    remainder = sum(counts.remainder for counts in left)
    tokens = sum(counts.remainder_tokens for counts in left)
    yield Handout(None, Counts(blank=passed.blank, remainder=remainder, remainder_tokens=tokens))


def from_leader(items: Iterator[_Item], group: dist.ProcessGroup) -> Iterator[_Item]:
    """The items of the group's first rank, on all its ranks, and likewise their end or error."""
    is_leader = dist.get_rank(group) == 0
    while True:
        message: list[Any] = [None, None]
        failure = None
        if is_leader:
            try:
                message[0] = next(items, None)
            except Exception as error:
                failure, message[1] = error, _describe(error)
        dist.broadcast_object_list(message, group=group, group_src=0)
        if message[1]:
            raise failure or DataError(message[1])
        if message[0] is None:
            return
        yield message[0]


def _from_every_rank(produce: Callable[[], _Item], group: dist.ProcessGroup) -> list[_Item]:
    """What each rank produced. If one failed, they all do."""
    value = failure = None
    try:
        value = produce()
    except Exception as error:
        failure = error
    outcomes: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(outcomes, (value, _describe(failure) if failure else None), group)
    for _, problem in outcomes:
        if problem:
            raise failure or DataError(problem)
    return [value for value, _ in outcomes]


def _describe(error: Exception) -> str:
    """As text, because not every exception survives pickling."""
    return f"The loader of rank {dist.get_rank()} failed with {type(error).__name__}: {error}"
