"""The object that a trainer iterates: it runs the lanes, and keeps the place and the counts."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from operator import index
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from tokenkiln.base.errors import RecipeError
from tokenkiln.loaders import state
from tokenkiln.loaders.batch_shapes import Batch
from tokenkiln.loaders.collectives import evened_out, from_leader
from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.epochs import EpochPosition
from tokenkiln.loaders.lane import Handout, Lane, in_workers
from tokenkiln.loaders.mapped import MappedBlocks, MappedRecords
from tokenkiln.loaders.milestones import Milestones
from tokenkiln.loaders.options import Objective
from tokenkiln.loaders.rank_sharding import deal
from tokenkiln.loaders.ranks import Ranks
from tokenkiln.loaders.sizes import Shape, Shaping
from tokenkiln.loaders.skipping import compiled_if_far
from tokenkiln.loaders.source import WHOLE, Portion
from tokenkiln.loaders.state import Bookmark
from tokenkiln.loaders.zigzag import shard


class Loader(IterableDataset[Batch]):
    """One iteration is one epoch, with the same number of steps on every rank.

    It is also an IterableDataset of whole batches, for a DataLoader with `batch_size=None`.
    """

    def __init__(self, shaping: Shaping, ranks: Ranks) -> None:
        self._shaping, self._shape, self._ranks = shaping, shaping.shape(), ranks
        self._options, self._is_stream = shaping.options, shaping.source.tape is None
        # Shared, so that set_epoch reaches the persistent workers of a DataLoader around this one.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self._progress = Bookmark(0)
        self._milestones: tuple[object, Milestones] | None = None
        self._is_resuming = self._is_epoch_new = self._has_warned = False
        self.counts = Counts()
        """Of the latest iteration, on this rank."""

    @property
    def epoch(self) -> int:
        return int(self._epoch)

    @property
    def objective(self) -> Objective:
        return "mlm" if self._shaping.masker else "causal"

    @property
    def max_seq_length(self) -> int:
        """The longest that a sequence of this epoch can be."""
        return self._shape_of(self._current()).plan.max_seq_length

    def set_epoch(self, epoch: int) -> None:
        """Choose the order and the masks. A loaded state of the same epoch keeps its place."""
        if not (self._is_resuming and epoch == self._progress.epoch):
            self._epoch.fill_(index(epoch))
            self._progress = Bookmark(self.epoch)
            self._is_resuming, self._is_epoch_new = False, True

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out, as plain values."""
        progress = self._current()
        return state.save(progress, self._shape_of(progress).plan, self._ranks.data.of)

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Make the next iteration the rest of the saved epoch."""
        progress = state.load(saved, self._shaping, self._ranks.data.of)
        progress.check_layout(self._layout())
        # StatefulDataLoader loads only when it is iterated, so after the trainer has moved on
        # with set_epoch. Its workers' states don't show that they had finished.
        may_be_over = progress.is_finished or get_worker_info()
        if not (may_be_over and self._is_epoch_new and progress.epoch < self.epoch):
            self._epoch.fill_(progress.epoch)
            self._progress, self._is_resuming = progress, True
            self._milestones = None

    def count_steps(self) -> int:
        """The steps in the whole of this epoch. It plans the epoch, but reads no tokens."""
        if self._is_stream:
            raise RecipeError("A stream's steps are unknown until it ends. Train by a step count.")
        plan = replace(self._shape_of(self._current()).plan, epoch=self.epoch)
        batches = compiled_if_far(plan).batches(EpochPosition(), Counts())
        steps = deal(batches, self._ranks.data.of, bool(self._options.drop_last), Counts())
        return sum(1 for _ in steps)

    def records_at(self, step: int) -> list[int]:
        """The records in this rank's batch at a step of this epoch, counted from 0.

        Each is listed once, in the batch's order. It reads no tokens, and moves nothing.
        """
        progress, rank = self._current(), self._ranks.data
        plan = replace(self._shape_of(progress).plan, epoch=self.epoch)
        if not isinstance(source := plan.source, MappedRecords | MappedBlocks):
            raise RecipeError(
                "A stream's batches are known only by reading it. Prepare the data with "
                "`tokenkiln run`."
            )
        if 0 <= (step := index(step)) < (first := progress.dealt_from[0]):
            raise RecipeError(
                f"This epoch was resumed at step {first:,} with another batch size or number of "
                f"ranks. For step {step:,}, ask a loader that has the earlier ones."
            )
        if step < 0 or not (batches := self._passed(progress).batches_at(step, plan, rank.of)):
            raise IndexError(f"Epoch {self.epoch} has no step {step:,}. They count from 0.")
        return source.records_in(batches[rank.number].pieces)

    def __iter__(self) -> Iterator[Batch]:
        is_resuming = self._is_resuming and self._progress.epoch == self.epoch
        start = self._progress if is_resuming else Bookmark(self.epoch)
        start.check_layout(self._layout())
        self._is_resuming = self._is_epoch_new = False
        self._progress, lanes = self._lanes(start)
        self.counts = Counts()
        return self._batches(lanes, self._progress, self.counts, is_resuming)

    def _current(self) -> Bookmark:
        return self._progress if self._progress.epoch == self.epoch else Bookmark(self.epoch)

    def _passed(self, progress: Bookmark) -> Milestones:
        """Those of its epoch, with its own place among them."""
        step, start = progress.dealt_from
        course = progress.epoch, progress.truncates, progress.packs_by_length, step, start.cursor
        if not self._milestones or self._milestones[0] != course:
            self._milestones = course, Milestones(step, start)
        # With a layout it is a stream's, or one worker's share of the steps.
        if progress.steps and not progress.layout and (position := progress.positions[0]):
            self._milestones[1].note(progress.steps, position)
        return self._milestones[1]

    def _shape_of(self, progress: Bookmark) -> Shape:
        shape = self._shaping.truncating().shape() if progress.truncates else self._shape
        return shape._replace(plan=replace(shape.plan, packs_by_length=progress.packs_by_length))

    def _batches(
        self, lanes: list[Lane], start: Bookmark, counts: Counts, is_resumed: bool
    ) -> Iterator[Batch]:
        steps = self._steps(lanes, start)
        if self._is_collective() and self._ranks.context_group:
            steps = from_leader(steps, self._ranks.context_group)
        pins = self._options.pin_memory and not get_worker_info() and torch.cuda.is_available()
        is_causal, first_position = self.objective == "causal", self._shaping.first_position
        for step, progress in steps:
            if counts is self.counts and not self._is_resuming:  # else a later call has taken over
                self._progress = progress
                self._passed(progress)
            counts.add(step.counts)
            if step.counts.truncated:
                self._warn_of_truncation()
            if batch := step.batch:
                if self._ranks.context:
                    batch = shard(batch, self._ranks.context, is_causal, first_position)
                yield {name: _to_torch(value, pins) for name, value in batch.items()}
        if not (counts.steps or is_resumed or get_worker_info()):
            warnings.warn(
                f"The epoch has no steps: its {counts.remainder} sequences and "
                f"{counts.remainder_tokens} tokens don't make a full batch for each of "
                f"{self._ranks.data.of} ranks. `drop_last=False` keeps batches that aren't full.",
                stacklevel=2,
            )

    def _steps(self, lanes: list[Lane], progress: Bookmark) -> Iterator[tuple[Handout, Bookmark]]:
        def followed(steps: Iterator[Handout]) -> Iterator[Handout]:
            nonlocal progress
            for step in steps:
                progress = self._advanced(progress, step)
                yield step

        has_workers = self._options.num_workers and not get_worker_info()
        steps = followed(in_workers(lanes) if has_workers else lanes[0].steps())
        if self._is_collective() and self._ranks.data_group:
            steps = evened_out(steps, self._ranks.data_group)
        for step in steps:
            yield step, progress

    def _lanes(self, start: Bookmark) -> tuple[Bookmark, list[Lane]]:
        """This process's lanes in the order of their turns, and the progress that they begin at."""
        worker, rank = get_worker_info(), self._ranks.data
        count = worker.num_workers if worker else max(self._options.num_workers, 1)
        numbers = [worker.id] if worker else [(start.turn + n) % count for n in range(count)]
        plans = len(numbers) if self._is_stream else 1
        positions = (None,) * plans if start.is_finished else start.positions
        positions = positions or (EpochPosition(),) * plans
        plan, collator = self._shape_of(start)
        plan, lanes = replace(plan, epoch=start.epoch), []
        for number in numbers:
            lane = Lane(number, plan, collator, positions[number % plans], rank)
            if not self._is_stream:  # all lanes of all ranks follow one plan
                lane = replace(lane, skip=start.turn if start.layout else number, stride=count)
            elif self._is_collective():
                share = Portion(number * rank.of + rank.number, count * rank.of)
                lane = replace(lane, plan=replace(plan, share=share), rank=WHOLE)
            else:  # ranks that can't talk stay in step by each reading what all of them read
                lane = replace(lane, plan=replace(plan, share=Portion(number, count)))
            lanes.append(lane)
        turn = lanes[0].skip if worker else numbers[0]
        return replace(start, positions=positions, turn=turn, layout=self._layout()), lanes

    def _advanced(self, progress: Bookmark, step: Handout) -> Bookmark:
        positions = list(progress.positions)
        positions[step.lane % len(positions)] = step.position
        worker = get_worker_info()
        turn = worker.num_workers - 1 if worker else (step.lane + 1) % len(positions)
        steps = None if progress.steps is None else progress.steps + (step.batch is not None)
        return replace(progress, positions=tuple(positions), turn=turn, steps=steps)

    def _is_collective(self) -> bool:
        ranks = self._ranks
        can_talk = ranks.data_group is not None or ranks.data.of == 1
        return self._is_stream and can_talk and not get_worker_info()

    def _layout(self) -> dict[str, Any]:
        worker, rank = get_worker_info(), self._ranks.data
        layout: dict[str, Any] = {}
        if self._is_stream:
            layout = {
                "rank": rank.number,
                "world_size": rank.of,
                "num_workers": max(self._options.num_workers, 1),
                "process_group": rank.of > 1 and self._is_collective(),
            }
        if worker:
            layout |= {"world_size": rank.of, "num_workers": worker.num_workers}
            layout["worker"] = worker.id
        return layout

    def _warn_of_truncation(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            remedy = "To keep every token, leave `overlong` out."
            if not self._options.overlong:
                remedy = "The loaded state began this epoch so. The next one keeps every token."
            warnings.warn(
                f"Records over max_seq_length={self.max_seq_length} tokens are truncated; "
                f"`loader.counts.truncated` counts them. {remedy}",
                stacklevel=3,
            )


def _to_torch(value: Any, pins: bool) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    tensor = torch.from_numpy(value)
    return tensor.pin_memory() if pins else tensor
