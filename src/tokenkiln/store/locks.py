"""Operating-system locks, which a killed process releases."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock. Without `wait`, raises BlockingIOError if another holder is in the way.

    An exclusive holder removes the file as it leaves, so that locks don't pile up.
    """
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    while True:
        with _opened(path) as file:
            fcntl.flock(file, mode)
            if not _is_at(file.fileno(), path):
                continue  # the holder before us removed it
            try:
                yield
            finally:
                if not shared:
                    path.unlink(missing_ok=True)
            return


def _opened(path: Path) -> BinaryIO:
    try:
        return path.open("a+b", buffering=0)
    except (FileNotFoundError, NotADirectoryError):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a+b", buffering=0)


def is_held(path: Path) -> bool:
    """Whether any living process holds the lock."""
    try:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@cache
def hold_open(folder: Path) -> int:
    """Mark a folder as being read, for as long as this process or a fork of it lives."""
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def is_held_open(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _is_at(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
