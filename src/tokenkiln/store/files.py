"""Digests of files, and writing a file so that it appears whole."""

import os
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import xxhash

BLOCK_BYTES = 2**20
PART_BYTES, _PARTS_AT_ONCE = 2**24, 4
_HASHED_BYTES = 2**16  # which stay in the processor's cache, and cost a small file little
UNKEYED = {"keyed": False}
"""Metadata for a dataclass field that says where a thing is, not what it is."""


@dataclass(frozen=True, slots=True)
class FileRef:
    """A file and its content's digest. Only the digest reaches a cache key."""

    path: Path
    size: int
    digest: str

    def cache_identity(self) -> str:
        return self.digest

    def __reduce__(self) -> tuple[Any, ...]:
        """Several times as quick as a frozen dataclass's own way."""
        return FileRef, (self.path, self.size, self.digest)


@dataclass(frozen=True)
class InputFile:
    """A user's file: its content, the name that messages use, and its stamp before hashing."""

    content: FileRef
    name: str = field(metadata=UNKEYED)
    stamp: str = field(metadata=UNKEYED)

    def __post_init__(self) -> None:
        # A name that isn't UTF-8, as old archives unpack to, can't be written in a manifest.
        shown = self.name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        object.__setattr__(self, "name", shown)


class RangedPath:
    """A path to a file that never changes, and that is costly to open whole."""

    def read_range(self, start: int, size: int) -> bytes:
        raise NotImplementedError

    def streamed(self) -> Path:
        """The same file, whose `open` fetches only the bytes that are read."""
        raise NotImplementedError


def read_range(path: Path, start: int, size: int) -> bytes:
    if isinstance(path, RangedPath):
        return path.read_range(start, size)
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def digest_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest_json(value: Any) -> str:
    return digest_bytes(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def hash_file(path: Path) -> FileRef:
    hasher, size = xxhash.xxh3_128(), 0
    with path.open("rb", buffering=0) as file:
        blocks: Iterator[bytes] = iter(lambda: file.read(_HASHED_BYTES), b"")
        if is_large(whole := os.fstat(file.fileno()).st_size):
            blocks = read_in_parts(lambda at, count: os.pread(file.fileno(), count, at), 0, whole)
        for block in blocks:
            hasher.update(block)
            size += len(block)
    return FileRef(path, size, hasher.hexdigest())


def is_large(size: int) -> bool:
    """Whether to read it in parts."""
    return size > 8 * _PARTS_AT_ONCE * PART_BYTES


def read_in_parts(read: Callable[[int, int], bytes], start: int, stop: int) -> Iterator[bytes]:
    """`read(start, size)` of each part, in order. One stream seldom fills a network's link."""
    pending: deque[Future[bytes]] = deque()
    with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
        for at in range(start, stop, PART_BYTES):
            pending.append(threads.submit(copy_context().run, read, at, min(PART_BYTES, stop - at)))
            if len(pending) == _PARTS_AT_ONCE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def stamp(path: Path) -> str:
    """Changes with every write to the file: unlike mtime, ctime can't be set back."""
    if isinstance(path, RangedPath):
        return ""
    return stamp_of(path.stat())


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def files_under(folder: Path) -> dict[str, Path]:
    """Every file below a folder, by sorted relative name."""
    root = os.path.join(folder, "")
    found = (os.path.join(parent, name) for parent, _, names in os.walk(root) for name in names)
    return {path[len(root) :]: Path(path) for path in sorted(found)}


def write_json(path: Path, value: Any) -> None:
    """Replace a small file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(orjson.dumps(value, option=orjson.OPT_INDENT_2) + b"\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file of our own; empty if the file is missing or damaged."""
    try:
        value = orjson.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def remove(path: Path) -> None:
    """Remove whatever is at a path, if anything."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
