"""Measuring a workspace in a bucket, and removing from it what no running flow needs."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from tokenkiln.store.bucket import Stored
from tokenkiln.store.bucket_workspace import MARKED_EVERY_SECONDS, BucketWorkspace
from tokenkiln.store.files import remove
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.gc_items import Item, Sweep, sweep_items, sweep_unused
from tokenkiln.store.history import forget_runs, names_in_use
from tokenkiln.store.workspace import RECORD, Workspace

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
        now, evict, left = self._begin(dry_run)
        swept = sweep_items(self.entries(), left, now - older_than_seconds, max_bytes, evict)
        if not dry_run:
            forget_runs(self._workspace, swept.horizon)
        return swept

    def sweep_superseded(self, dry_run: bool) -> Sweep:
        """Remove all that no output's latest run uses, and this machine's copies of it."""
        now, live, _ = self._workspace.runs()
        _, evict, left = self._begin(dry_run)
        used = names_in_use(self._workspace)
        swept = sweep_unused(self.entries(), left, used, evict)
        if not dry_run:
            forget_runs(
                self._workspace, min(live.values(), default=max(now + 1, time.time())), used
            )
            kept = used | {item.key for item in swept.spared}
            mirror = Path(str(self._workspace.root))
            for copy in mirror.glob("cache/*/*") if not live else ():
                is_entry = _IN_AN_ENTRY.fullmatch(f"{copy.parent.name}/{copy.name}/{RECORD}")
                if is_entry and copy.name not in kept:
                    remove(copy)
            FolderSweeper(Workspace(mirror)).sweep(
                math.inf, math.inf, dry_run
            )  # killed runs' drafts
        return swept

    def free(self, names: Iterable[str]) -> list[str]:
        """Remove these entries, each STAGE/KEY. Returns those that a live run may need."""
        wanted, (_, evict, _) = set(names), self._begin(dry_run=False)
        return [item.name for item in self.entries() if item.name in wanted and not evict(item)]

    def _begin(self, dry_run: bool) -> tuple[float, Callable[[Item], bool], list[Item]]:
        """The server's time, how to evict, and what killed runs left, which this clears."""
        now, live, of_dead_runs = self._workspace.runs()

        def evict(item: Item) -> bool:
            running = live if dry_run else live | self._workspace.runs()[1]
            if item.last_used > min(running.values(), default=math.inf) - 2 * MARKED_EVERY_SECONDS:
                return False
            names = sorted(self._objects[item.name], key=lambda name: name != RECORD)
            self._bucket.delete(*(() if dry_run else (f"cache/{item.name}/{n}" for n in names)))
            return True

        left = list(filter(evict, self._items(has_record=False)))
        self._bucket.delete(*(() if dry_run else of_dead_runs))
        return now, evict, left

    def _items(self, *, has_record: bool) -> list[Item]:
        return [
            Item(name, sum(o.size for o in info.values()), max(o.modified for o in info.values()))
            for name, info in self._objects.items()
            if (RECORD in info) == has_record
        ]
