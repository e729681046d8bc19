"""Keeping a process's memory to what its present job needs."""

import ctypes
import gc
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
_shared: dict[Hashable, dict[Hashable, Any]] = {}
_models: dict[str, Any] = {}
_used_in_stage: set[str] = set()
_last_stage = ""


def known_of(subject: Hashable) -> dict[Hashable, Any]:
    """What neighbouring jobs share of one thing, such as a shard. That of any other is let go."""
    if (known := _shared.get(subject)) is None:
        _shared.clear()
        known = _shared[subject] = {}
    return known


def shared(subject: Hashable, name: Hashable, make: Callable[[], Value]) -> Value:
    if name not in (known := known_of(subject)):
        known[name] = make()
    return cast(Value, known[name])


def model(name: str, load: Callable[[], Value]) -> Value:
    """Loaded once, and kept until a stage that doesn't use it needs the room."""
    _used_in_stage.add(name)
    if (found := _models.get(name)) is None:
        release_idle_models()
        found = _models[name] = load()
    return cast(Value, found)


def release_idle_models() -> None:
    if idle := set(_models) - _used_in_stage:
        for name in idle:
            _models.pop(name, None)
        _trim_heap()


@contextmanager
def running(stage: str) -> Iterator[None]:
    """Around a job. What the C library has freed serves the same stage again, seldom another."""
    global _last_stage
    if stage != _last_stage:
        _last_stage = stage
        _shared.clear()
        _used_in_stage.clear()
        _trim_heap()
    try:
        yield
    finally:
        gc.collect(1)  # Python goes by the number of objects, and a few may hold a whole layer
        release_arrows_memory()


def release_arrows_memory() -> None:
    """Its allocator keeps what was freed, and seldom fits the next large array into that."""
    if pool := getattr(sys.modules.get("pyarrow"), "default_memory_pool", None):
        pool().release_unused()


def _trim_heap() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)
