"""What a sweep of any workspace finds, and which entries it removes."""

import math
from collections.abc import Callable, Container
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    """A path, which for an entry ends in STAGE/KEY."""
    size: int
    last_used: float

    @property
    def stage(self) -> str:
        return self.name.split("/")[-2]

    @property
    def key(self) -> str:
        return self.name.split("/")[-1]


@dataclass(frozen=True)
class Sweep:
    entries: list[Item]
    leftovers: list[Item]
    spared: list[Item]
    """Entries that would have gone, but that a running flow or a trainer may need."""
    kept_bytes: int
    horizon: float = -math.inf
    """What dates from before this is too old, or older than every entry that was kept."""


def sweep_items(
    entries: list[Item],
    leftovers: list[Item],
    cutoff: float,
    max_bytes: float,
    evict: Callable[[Item], bool],
) -> Sweep:
    """Entries go by age, then the least recently used by size. `evict` says if one could."""
    total, removed, spared = sum(item.size for item in entries), [], []
    oldest_kept = math.inf
    for item in sorted(entries, key=lambda item: item.last_used):
        if item.last_used >= cutoff and total <= max_bytes:
            oldest_kept = item.last_used
            break
        if evict(item):
            removed.append(item)
            total -= item.size
        else:
            spared.append(item)
    horizon = min([oldest_kept, *(item.last_used for item in spared)]) if removed else -math.inf
    return Sweep(removed, leftovers, spared, total, max(horizon, cutoff))


def sweep_unused(
    entries: list[Item], leftovers: list[Item], used: Container[str], evict: Callable[[Item], bool]
) -> Sweep:
    """Entries go unless their keys are `used`."""
    unused = [item for item in entries if item.key not in used]
    swept = sweep_items(unused, leftovers, math.inf, 0, evict)
    kept = sum(item.size for item in entries) - sum(item.size for item in swept.entries)
    return replace(swept, kept_bytes=kept)
