"""An epoch as one sequence of batches, which knows nothing of ranks and starts again anywhere."""

from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from tokenkiln.loaders.batch_packing import Packer
from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.options import Options
from tokenkiln.loaders.pieces import (
    AT,
    END,
    LENGTH,
    Pieces,
    Tape,
    from_lists,
    split,
    truncated,
    whole,
    without_lone_tokens,
)
from tokenkiln.loaders.shuffling import key_of, order_of
from tokenkiln.loaders.source import WHOLE, Cursor, Portion, Source, SourceChunk
from tokenkiln.records.ragged import Array, offsets_from

_NO_PIECES, _NO_IDS = from_lists([]), np.empty(0, np.uint32)


class EpochPosition(NamedTuple):
    """A place in an epoch. A window is a chunk, packed with what the window before left over."""

    cursor: Cursor = (0, 0)
    """Where the window's chunk starts."""
    carried: Pieces = _NO_PIECES
    carried_ids: Array = _NO_IDS
    """In a stream, the carried pieces' tokens: the chunk that they came from is gone."""
    taken: int = 0
    """How many of the window's pieces have been given out."""


@dataclass(frozen=True)
class Window:
    start: EpochPosition
    pieces: Pieces
    bounds: list[int]
    tape: Tape
    after: Cursor | None
    """None in the epoch's last window, which holds only what was left over."""


class Planned(NamedTuple):
    """A batch: a run of a window's pieces."""

    window: Window
    first: int
    stop: int

    @property
    def pieces(self) -> Pieces:
        return self.window.pieces[self.first : self.stop]

    @property
    def size(self) -> int:
        return self.stop - self.first

    @property
    def position_after(self) -> EpochPosition:
        return self.window.start._replace(taken=self.stop)


@dataclass(frozen=True)
class EpochPlan:
    source: Source
    options: Options
    max_seq_length: int
    packer: Packer
    drops_short_batch: bool
    """Leave out the epoch's last batch unless it is full."""
    epoch: int = 0
    share: Portion = WHOLE
    reads_ahead: bool = False
    packs_by_length: bool = False
    is_compiled: bool = False

    def batches(self, position: EpochPosition, counts: Counts) -> Iterator[Planned]:
        """The batches from a position on. What it leaves out goes into `counts`."""
        taken = position.taken
        for window in self._windows(position, counts):
            bounds = window.bounds if window.after is None else window.bounds[:-1]
            for first, stop in pairwise(bounds):
                if stop <= taken:
                    continue
                batch = Planned(window, max(first, taken), stop)
                is_dropped = self.drops_short_batch and stop == len(window.pieces)
                if is_dropped and not self.packer.is_full(batch.pieces):
                    leave_out([batch], counts)
                else:
                    yield batch
            taken = 0

    def batch_bounds(self, position: EpochPosition) -> Iterator[tuple[Window, list[int]]]:
        """Each window from a position on, and where its remaining batches end."""
        taken = position.taken
        for window in self._windows(position, Counts()):
            ends = window.bounds if window.after is None else window.bounds[:-1]
            yield window, ends[bisect_right(ends, taken) :]
            taken = 0

    def repacked(self, position: EpochPosition, former: Packer) -> EpochPosition:
        """A position that was reached with another packer, as one for this plan's."""
        window = next(replace(self, packer=former)._windows(position, Counts()))
        return EpochPosition(window.after or position.cursor, window.pieces[position.taken :])

    @property
    def order_key(self) -> int | None:
        return self._key("order")

    def chunks(self, cursor: Cursor) -> Iterator[SourceChunk]:
        return self.source.chunks(cursor, self.order_key, self.share)

    def _windows(self, start: EpochPosition, counts: Counts) -> Iterator[Window]:
        chunks = self.chunks(start.cursor)
        for chunk in chain(_read_ahead(chunks) if self.reads_ahead else chunks, [None]):
            if self.source.tape is None:
                pieces, tape = self._streamed(start, chunk, counts)
            else:
                pieces, tape = self._mapped(start, chunk, counts), self.source.tape
            key = key_of(self.options.seed, self.epoch, "packing", *start.cursor, *self.share)
            pieces, bounds = self.packer.pack(
                pieces, key, by_length=self.packs_by_length, compiled=self.is_compiled
            )
            yield Window(start, pieces, bounds, tape, chunk.after if chunk else None)
            if chunk:
                # A copy, or a position that is kept would keep its whole window.
                left_over = pieces[bounds[-2] :].copy() if len(pieces) else pieces
                start = self._carrying(chunk.after, left_over, tape)

    def _mapped(self, start: EpochPosition, chunk: SourceChunk | None, counts: Counts) -> Pieces:
        if chunk:
            return np.concatenate([start.carried, self.fitted(chunk, counts)])
        if self.options.blocks and self.source.tape:
            counts.remainder_tokens += self.source.tape.starts[-1] % self.max_seq_length
        return start.carried

    def _streamed(
        self, start: EpochPosition, chunk: SourceChunk | None, counts: Counts
    ) -> tuple[Pieces, Tape]:
        pieces, tape = start.carried, Tape([start.carried_ids], None, 0)
        if chunk:
            tape = Tape([start.carried_ids, *chunk.tape.ids], None, chunk.tape.end_tokens)
            fresh = self.fitted(chunk, counts)
            fresh[:, AT] += len(start.carried_ids)
            fresh[fresh[:, END] > 0, END] += len(start.carried_ids)
            pieces = np.concatenate([pieces, fresh])
        if not self.options.blocks:
            return pieces, tape
        size = self.max_seq_length
        count, rest = divmod(tape.starts[-1], size)
        order = order_of(count, self._key("blocks", *start.cursor, *self.share))
        pieces = whole(order, order * size, size)
        if rest and chunk:  # last, so that it is carried and the next chunk completes it
            return np.concatenate([pieces, from_lists([[0, 0, count * size, rest, 0]])]), tape
        counts.remainder_tokens += rest
        return pieces, tape

    def fitted(self, chunk: SourceChunk, counts: Counts) -> Pieces:
        """Its records as pieces of max_seq_length or less, in the order that they are packed."""
        records = chunk.records.compress(chunk.records[:, LENGTH] > 0, axis=0)
        counts.blank += len(chunk.records) - len(records)
        if self.options.overlong == "truncate":
            return truncated(records, self.max_seq_length)
        if self.options.overlong is None and not (records[:, LENGTH] > self.max_seq_length).any():
            return records
        pieces = split(records, self.max_seq_length)
        if self.options.overlong is None:
            pieces = without_lone_tokens(pieces)
        order = order_of(len(pieces), self._key("pieces", *chunk.after, *self.share))
        return pieces.take(order, axis=0)

    def _carrying(self, cursor: Cursor, pieces: Pieces, tape: Tape) -> EpochPosition:
        if self.source.tape is not None or not len(pieces):
            return EpochPosition(cursor, pieces)
        ids = tape.read(pieces)[0].astype(np.uint32)
        moved, offsets = pieces.copy(), offsets_from(pieces[:, LENGTH])
        moved[:, AT], moved[:, END] = offsets[:-1], np.where(pieces[:, END], offsets[1:], 0)
        return EpochPosition(cursor, moved, ids)

    def _key(self, *purpose: int | str) -> int | None:
        return key_of(self.options.seed, self.epoch, *purpose) if self.options.shuffle else None


def leave_out(batches: list[Planned], counts: Counts) -> None:
    for batch in batches:
        counts.remainder += batch.size
        counts.remainder_tokens += int(batch.pieces[:, LENGTH].sum())


def _read_ahead(chunks: Iterator[SourceChunk]) -> Iterator[SourceChunk]:
    """Tokenise the next chunk while this one is in use, so that batches don't come in bursts."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk
