"""Cutting rows into shards by their content, so that an edit moves few boundaries."""

import io
import sys
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128

from tokenkiln.base.streams import MOST_SKIPPED_BYTES, endless_line
from tokenkiln.base.zstd import zstd
from tokenkiln.records.shards import Shard
from tokenkiln.store.files import BLOCK_BYTES
from tokenkiln.store.stages import Facts
from tokenkiln.store.workspace import Entry

Item = TypeVar("Item")
SHARDS_IN_A_SECTION = 64
"""A plain JSONL file is cut by one job for each section, all at once."""
_ZSTD_LEVEL, _COMPRESSORS = 1, 2
_ROWS = "rows.zst"


@dataclass(frozen=True)
class Cut:
    offset: int
    first_row: int
    count: int
    data: bytes | memoryview | None
    """None for a line too long to hold, which belongs to no shard."""
    compressed_size: int = 0


def size_bounds(shard_bytes: int) -> tuple[int, int]:
    return shard_bytes // 2, shard_bytes * 3 // 2


def best_end(candidates: Sequence[bytes]) -> int:
    """Of the rows that may end a shard, the one with the least hash.

    Inserting a row shifts the window of candidates by that row's size, which changes the choice
    with a probability of about 2 * row size / shard size. No cut is ever forced by size alone.
    """
    hashes = list(map(xxh3_64_intdigest, candidates))
    return hashes.index(min(hashes))


def cut_items(
    items: Iterable[Item], measure: Callable[[Item], tuple[int, bytes]], usual_size: int
) -> Iterator[list[Item]]:
    """Runs of items, given each one's size and its content."""
    least, most = size_bounds(usual_size)
    held: list[tuple[Item, int, bytes]] = []
    total = 0
    for item in items:
        held.append((item, *measure(item)))
        total += held[-1][1]
        while total > most:
            ends = list(accumulate(size for _, size, _ in held))
            first, last = bisect_left(ends, least), bisect_right(ends, most)
            candidates = [content for _, _, content in held[first:last]]
            count = first + best_end(candidates) + 1 if candidates else max(first, 1)
            yield [each for each, _, _ in held[:count]]
            held, total = held[count:], total - ends[count - 1]
    if held:
        yield [each for each, _, _ in held]


def cut_lines(
    file: BinaryIO,
    shard_bytes: int,
    max_line_bytes: int,
    offset: int = 0,
    stop: int = sys.maxsize,
    row: int = 0,
) -> Iterator[Cut]:
    """Runs of whole lines that tile a range. Each is within bounds unless one line is larger."""
    least, most = size_bounds(shard_bytes)
    while True:
        file.seek(offset)
        data = file.read(max(0, min(most + 1, stop - offset)))
        if not data:
            return
        end = len(data) if len(data) <= most else _end_within(data, least, most)
        if not end:
            end = _line_length(file, offset)
            file.seek(offset)
            data = file.read(end) if end <= max_line_bytes + 2 else b""
        yield (cut := _cut(data, end, offset, row))
        offset, row = offset + end, row + cut.count


def cut_stream(source: BinaryIO, shard_bytes: int, max_line_bytes: int) -> Iterator[Cut]:
    """The same runs, of a file that can be read only once. They have no offsets."""
    least, most = size_bounds(shard_bytes)
    data, row = b"", 0
    while data := data + source.read(most + 1 - len(data)):
        end = len(data) if len(data) <= most else _end_within(data, least, most)
        if not end:
            end = len(data := _whole_line(data, source, max_line_bytes, row + 1))
        yield (cut := _cut(data, end, 0, row))
        data, row = data[end:], row + cut.count


def write_compressed(cuts: Iterable[Cut], target: BinaryIO) -> Iterator[Cut]:
    """Each as a zstd frame. Threads compress, since one large file leaves other workers idle."""
    pending: deque[tuple[Cut, Future[bytes]]] = deque()

    def write_next() -> Cut:
        cut, frame = pending.popleft()
        offset, size = target.tell(), target.write(frame.result())
        target.flush()
        return replace(cut, offset=offset, compressed_size=size)

    with ThreadPoolExecutor(_COMPRESSORS) as threads:
        for cut in cuts:
            pending.append((cut, threads.submit(zstd.compress, cut.data or b"", _ZSTD_LEVEL)))
            if len(pending) > _COMPRESSORS:
                yield write_next()
        while pending:
            yield write_next()


def write_shard(out: Path, lines: Iterable[bytes]) -> Facts:
    """All of a job's JSON lines as one compressed shard, for `written_shard`."""
    hasher, size = xxh3_128(), 0
    with zstd.open(out / _ROWS, "wb", level=_ZSTD_LEVEL) as file:
        for line in lines:
            hasher.update(line)
            size += file.write(line)
    return {"shard": [hasher.hexdigest(), size]}


def written_shard(entry: Entry) -> Shard:
    (digest, size), file = entry.facts["shard"], entry.file(_ROWS)
    return Shard(digest, file.path, 0, size, compressed_size=file.size)


def section_count(file_bytes: int, shard_bytes: int) -> int:
    return max(1, file_bytes // (SHARDS_IN_A_SECTION * shard_bytes))


def section_span(
    file: BinaryIO, section: int, file_bytes: int, shard_bytes: int
) -> tuple[int, int]:
    """Neighbours agree on their boundary, which lies after a line that is chosen by its content."""

    def start_of(number: int) -> int:
        if number in (0, section_count(file_bytes, shard_bytes)):
            return number and file_bytes
        nominal = number * SHARDS_IN_A_SECTION * shard_bytes
        file.seek(start := nominal + _line_length(file, nominal))
        window = file.read(shard_bytes)
        return start + _end_within(window, 0, len(window))

    return start_of(section), start_of(section + 1)


def _cut(data: bytes, end: int, offset: int, row: int) -> Cut:
    ends = np.count_nonzero(
        np.frombuffer(data, np.uint8)[:end] == ord("\n")
    )  # thrice `count`'s speed
    count = int(ends) + (data[end - 1 : end] != b"\n")
    return Cut(offset, row, count, memoryview(data)[:end] if data else None)


def _whole_line(start: bytes, source: BinaryIO, max_line_bytes: int, number: int) -> bytes:
    """Empty if it is too long to hold."""
    most, pieces, length = max_line_bytes + 2, [start], len(start)
    while not pieces[-1].endswith(b"\n") and (piece := source.readline(BLOCK_BYTES)):
        if (length := length + len(piece)) > most + MOST_SKIPPED_BYTES:
            raise endless_line(number, max_line_bytes)
        pieces = [*pieces, piece] if length <= most else [piece]
    return b"".join(pieces) if length <= most else b""


def _end_within(data: bytes, least: int, most: int) -> int:
    start, stop = data.rfind(b"\n", 0, least) + 1, data.rfind(b"\n", 0, most) + 1
    if start == stop:
        return start
    lines = io.BytesIO(data)
    lines.seek(start)
    candidates = lines.readlines(stop - start)
    return start + sum(map(len, islice(candidates, best_end(candidates) + 1)))


def _line_length(file: BinaryIO, offset: int) -> int:
    file.seek(offset)
    while (piece := file.readline(BLOCK_BYTES)) and not piece.endswith(b"\n"):
        pass
    return file.tell() - offset
