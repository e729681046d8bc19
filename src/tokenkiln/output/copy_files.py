"""Copying the workspace's files into an output, here or on workers."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import xxhash

from tokenkiln.base.errors import DataError
from tokenkiln.store.files import BLOCK_BYTES, FileRef

CopyAll = Callable[[Callable[..., None], Sequence[tuple[Any, ...]]], None]
"""Calls a function with each tuple of arguments, whose first is the FileRef to copy."""


def copy_here(copy: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> None:
    for arguments in calls:
        copy(*arguments)


def copy_file(file: FileRef, target: Path) -> None:
    """A copy, not a link, so that neither the cache nor the output can damage the other."""
    target.parent.mkdir(parents=True, exist_ok=True)
    hasher, buffer = xxhash.xxh3_128(), memoryview(bytearray(BLOCK_BYTES))
    with file.path.open("rb", buffering=0) as source, target.open("wb") as copy:
        while count := source.readinto(buffer):
            hasher.update(buffer[:count])
            copy.write(buffer[:count])
        copy.flush()
        os.fsync(copy.fileno())
    if hasher.hexdigest() != file.digest:
        raise discard_damaged(file)


def discard_damaged(file: FileRef) -> DataError:
    file.path.unlink()
    return DataError(f"The cached file {file.path} was damaged. Run again to rebuild it.")
