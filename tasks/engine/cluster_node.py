"""What runs on a Dask worker: each call goes on to a process of our own.

Dask can't stop a thread, so a cancelled run would go on working. A process can be killed, takes no
share of the worker's interpreter lock, and gives its memory back when the run ends.
"""

import os
import pickle
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tokenkiln.base.errors import RecipeError, TokenkilnError
from tokenkiln.base.version import VERSION
from tokenkiln.tasks.engine.workers import WorkerPool

_MOST_PROCESSES = 1024  # started on demand, so the worker's threads are the real limit
_IDLE_SECONDS = 300.0


@dataclass(frozen=True)
class Driver:
    """The run that a call belongs to."""

    marker: Path
    """A file in its workspace, which a worker on the same file system can see."""
    directory: str
    version: str
    shares_files: bool = True
    """False if the workspace is in a bucket."""


@dataclass
class _Guest:
    pool: WorkerPool = field(default_factory=lambda: WorkerPool(_MOST_PROCESSES))
    calls: int = 0
    idle: threading.Timer | None = None


_guests: dict[tuple[Path, bool], _Guest] = {}
_ended: deque[Path] = deque(maxlen=1000)
_lock = threading.RLock()


def perform(driver: Driver, on_gpu: bool, payload: bytes) -> bytes | Exception:
    """The pickled result, or the error: raising it would have Dask log the call's arguments."""
    try:
        _check(driver)
        return _call((driver.marker, on_gpu), driver.directory, payload)
    except Exception as error:
        return error


def end_run(marker: Path) -> None:
    with _lock:
        _ended.append(marker)
        for on_gpu in (False, True):
            if guest := _guests.pop((marker, on_gpu), None):
                guest.pool.close()


def _check(driver: Driver) -> None:
    machine = os.uname().nodename
    if driver.version != VERSION:
        raise RecipeError(
            f"The Dask worker on {machine} has tokenkiln {VERSION}, and this run "
            f"has {driver.version}. Install the same version on both."
        )
    if driver.shares_files and not driver.marker.exists():
        raise RecipeError(
            f"The Dask worker on {machine} can't see the workspace {driver.marker.parents[2]}. "
            "Put it and the sources on a file system that all machines mount at the same path, "
            "or use a bucket: --workspace s3://BUCKET/PREFIX."
        )


def _call(key: tuple[Path, bool], directory: str, payload: bytes) -> bytes:
    with _lock:
        if key[0] in _ended:
            raise TokenkilnError("The run was stopped.")
        guest = _guests[key] = _guests.get(key) or _Guest()
        guest.calls += 1
        if guest.idle:
            guest.idle.cancel()
    try:
        return guest.pool.call(_unpack_and_call, directory, payload)
    finally:
        with _lock:
            guest.calls -= 1
            if not guest.calls:  # a driver that was killed never calls `end_run`
                guest.idle = threading.Timer(_IDLE_SECONDS, _release_if_idle, [key])
                guest.idle.daemon = True
                guest.idle.start()


def _release_if_idle(key: tuple[Path, bool]) -> None:
    with _lock:
        if key in _guests and not _guests[key].calls:
            _guests.pop(key).pool.close()


def _unpack_and_call(directory: str, payload: bytes) -> bytes:
    with suppress(OSError):  # only relative paths need it
        os.chdir(directory)
    function, args = pickle.loads(payload)
    return pickle.dumps(function(*args))
