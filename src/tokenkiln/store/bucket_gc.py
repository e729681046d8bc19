"""Measuring a workspace in a bucket, and removing from it what no running flow needs."""

import math
import re
from collections import defaultdict

from tokenkiln.store.bucket import Stored
from tokenkiln.store.bucket_workspace import MARKED_EVERY_SECONDS, BucketWorkspace
from tokenkiln.store.gc_items import Item, Sweep, sweep_items
from tokenkiln.store.history import forget_runs
from tokenkiln.store.workspace import RECORD

# Nothing is removed unless it has one of our names, in case the prefix holds other things.
_IN_AN_ENTRY = re.compile(r"([^/]+/[0-9a-f]{32})/((?:\.entry\.json|\.used|[0-9a-f]{32}/.+))")


class BucketSweeper:
    def __init__(self, workspace: BucketWorkspace) -> None:
        self._workspace, self._bucket = workspace, workspace.bucket
        self._bucket.names()  # fails if the bucket is out of reach
        self._objects: dict[str, dict[str, Stored]] = defaultdict(dict)
        for name, stored in self._bucket.list("cache").items():
            if match := _IN_AN_ENTRY.fullmatch(name):
                self._objects[match[1]][match[2]] = stored

    def entries(self) -> list[Item]:
        return self._items(has_record=True)

    def downloads(self) -> list[Item]:
        """Unfinished ones lie on the machines that began them."""
        return []

    def sweep(self, older_than_seconds: float, max_bytes: float, dry_run: bool) -> Sweep:
        now, live, of_dead_runs = self._workspace.runs()

        def evict(item: Item) -> bool:
            running = live if dry_run else self._workspace.runs()[1]
            if item.last_used > min(running.values(), default=math.inf) - 2 * MARKED_EVERY_SECONDS:
                return False
            names = sorted(self._objects[item.name], key=lambda name: name != RECORD)
            self._bucket.delete(*(() if dry_run else (f"cache/{item.name}/{n}" for n in names)))
            return True

        left = list(filter(evict, self._items(has_record=False)))
        self._bucket.delete(*(() if dry_run else of_dead_runs))
        swept = sweep_items(self.entries(), left, now - older_than_seconds, max_bytes, evict)
        if not dry_run:
            forget_runs(self._workspace, swept.horizon)
        return swept

    def _items(self, *, has_record: bool) -> list[Item]:
        return [
            Item(name, sum(o.size for o in info.values()), max(o.modified for o in info.values()))
            for name, info in self._objects.items()
            if (RECORD in info) == has_record
        ]
