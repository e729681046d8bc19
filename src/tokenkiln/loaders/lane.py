"""A lane makes one worker's batches: it plans, takes its turns, reads and lays out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.loaders.batch_shapes import Batch, Packed, Padded
from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.epochs import EpochPlan, EpochPosition, Planned
from tokenkiln.loaders.objectives import Masker, causal_labels
from tokenkiln.loaders.pieces import END, LENGTH
from tokenkiln.loaders.rank_sharding import deal
from tokenkiln.loaders.source import Portion


@dataclass(frozen=True)
class Collator:
    layout: Padded | Packed
    pad_id: int
    masker: Masker | None
    """None for the causal objective."""

    def collate(self, planned: Planned, epoch: int) -> tuple[Batch, Counts]:
        pieces = planned.pieces
        ids, loss_mask = planned.window.tape.read(pieces)
        if self.masker:
            labels = self.masker.mask(ids, pieces, epoch)
        else:
            labels = causal_labels(ids, loss_mask)
        batch = self.layout.lay_out(ids, labels, pieces[:, LENGTH], self.pad_id, not self.masker)
        return batch, Counts(1, len(pieces), len(ids), int(np.count_nonzero(pieces[:, END])))


class Handout(NamedTuple):
    """A batch travels with the position after it, so prefetching never advances a saved state."""

    batch: Batch | None
    """None in a lane's last step, which only brings counts."""
    counts: Counts
    lane: int = 0
    position: EpochPosition | None = None


@dataclass(frozen=True)
class Lane:
    number: int
    plan: EpochPlan
    collator: Collator
    position: EpochPosition | None
    """None once it has finished."""
    rank: Portion
    skip: int = 0
    stride: int = 1
    """Lanes that follow the same plan take every `stride`th step, after `skip` steps."""

    def steps(self) -> Iterator[Handout]:
        if self.position is None:
            return
        plan, passed = self.plan, Counts()
        if get_worker_info() and plan.source.tape is None:
            plan = replace(plan, reads_ahead=True)
        reports = self.stride == 1 or self.number == 0  # the others pass the same things
        batches = plan.batches(self.position, passed)
        dealt = deal(batches, self.rank.of, bool(plan.options.drop_last), passed)
        for step in islice(dealt, self.skip, None, self.stride):
            batch, counts = self.collator.collate(step[self.rank.number], plan.epoch)
            if reports and passed.blank:
                counts.blank, passed.blank = passed.blank, 0
            yield Handout(batch, counts, self.number, step[-1].position_after)
        yield Handout(None, passed if reports else Counts(), self.number)


def in_workers(lanes: list[Lane]) -> Iterator[Handout]:
    """The lanes' steps in turn, each lane in a process of its own."""
    workers: DataLoader[Handout | TokenkilnError] = DataLoader(
        _Lanes(lanes),
        batch_size=None,
        num_workers=len(lanes),
        collate_fn=_as_it_is,  # small arrays cross a pipe faster than tensors cross shared memory
        generator=torch.Generator(),  # or starting an epoch would draw from the trainer's
    )
    for step in workers:
        if isinstance(step, TokenkilnError):
            raise step
        yield step


class _Lanes(IterableDataset[Handout | TokenkilnError]):
    def __init__(self, lanes: list[Lane]) -> None:
        self.lanes = lanes

    def __iter__(self) -> Iterator[Handout | TokenkilnError]:
        worker = get_worker_info()
        try:
            yield from self.lanes[worker.id if worker else 0].steps()
        except TokenkilnError as error:  # torch would bury its message in a traceback
            yield error


def _as_it_is(step: object) -> object:
    return step
