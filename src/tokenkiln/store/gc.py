"""Measuring a workspace, and removing from it what no running flow needs."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tokenkiln.store.files import remove
from tokenkiln.store.gc_items import Item, Sweep, sweep_items, sweep_unused
from tokenkiln.store.history import forget_runs, names_in_use
from tokenkiln.store.locks import is_held, is_held_open, locked
from tokenkiln.store.workspace import RECORD, Workspace

# Nothing is removed unless it has one of our names, in case `--workspace` is some other folder.
_OUR_NAME = re.compile(r"(scratch-)?[0-9a-f]{32}")
_DOWNLOAD_SECONDS = 86400


ClearDrafts = Callable[[Path, bool], Iterable[Item]]
"""Given an output and whether it is a dry run: what a killed run left beside that output."""


@dataclass(frozen=True)
class FolderSweeper:
    workspace: Workspace
    clear_drafts: ClearDrafts = lambda output, dry_run: ()

    def entries(self) -> list[Item]:
        named = (path for stage in self.workspace.root.glob("cache/*") for path in _ours(stage))
        paths = (path for path in named if (path / RECORD).exists())  # other caches use digests too
        return list(filter(None, map(measure, paths)))

    def downloads(self) -> list[Item]:
        """The unfinished ones. A finished download is an entry."""
        return list(filter(None, map(measure, _ours(self.workspace.root / "downloads"))))

    def sweep(self, older_than_seconds: float, max_bytes: float, dry_run: bool) -> Sweep:
        """Remove what killed runs left, and then entries."""
        workspace, cutoff = self.workspace, time.time() - older_than_seconds
        if not (workspace.root / "locks").is_dir() and not self.entries():  # not a workspace
            return Sweep([], [], [], 0)
        left = [*_clear_staging(workspace, dry_run), *self._clear_dead_runs(dry_run)]
        left += _clear_downloads(workspace, dry_run)
        evict = partial(_is_free if dry_run else _evict, workspace)
        swept = sweep_items(self.entries(), left, cutoff, max_bytes, evict)
        if not dry_run:
            for lock in _ours(workspace.root / "locks"):
                with suppress(BlockingIOError), locked(lock, wait=False):
                    pass  # leaving it removes it
            forget_runs(workspace, swept.horizon)
            for memo in filter(None, map(measure, _ours(workspace.root / "digests"))):
                if memo.last_used < cutoff:
                    remove(Path(memo.name))
        return swept

    def sweep_superseded(self, dry_run: bool) -> Sweep:
        """Remove all that no output's latest run uses. A live run may be about to become that."""
        workspace = self.workspace
        if not (workspace.root / "locks").is_dir() and not self.entries():  # not a workspace
            return Sweep([], [], [], 0)
        entries, begun = self.entries(), min(time.time(), _earliest_run(workspace))
        used = names_in_use(workspace)
        left = [*_clear_staging(workspace, dry_run), *self._clear_dead_runs(dry_run)]
        left += _clear_downloads(workspace, dry_run, 0)
        evict = partial(_is_free if dry_run else _evict, workspace)
        swept = sweep_unused(entries, left, used, lambda e: e.last_used < begun and evict(e))
        if not dry_run:
            forget_runs(workspace, begun, used)
        return swept

    def free(self, names: Iterable[str]) -> list[str]:
        """Remove these entries, each STAGE/KEY. Returns those that a live run may need."""
        found = ((name, measure(self.workspace.root / "cache" / name)) for name in _entries(names))
        return [name for name, item in found if item and not _evict(self.workspace, item)]

    def _clear_dead_runs(self, dry_run: bool) -> Iterator[Item]:
        """A dead run's marker names its output, beside which a half-copied draft may lie."""
        for marker in _run_markers(self.workspace):
            with suppress(BlockingIOError, FileNotFoundError):
                if is_held(marker):
                    continue
                output = Path(os.fsdecode(marker.read_bytes()))
                if output.is_absolute() and output.parent.is_dir():
                    yield from self.clear_drafts(output, dry_run)
                if not dry_run:
                    with locked(marker, wait=False):
                        pass


def _ours(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if _OUR_NAME.fullmatch(path.name)]


def _entries(names: Iterable[str]) -> Iterator[str]:
    """A damaged list must lead nowhere else."""
    return (name for name in names if re.fullmatch(r"[^/.][^/]*/[0-9a-f]{32}", name))


def _run_markers(workspace: Workspace) -> list[Path]:
    """Experiment trackers keep folders with such names under runs/."""
    return [path for path in _ours(workspace.root / "runs") if path.is_file()]


def measure(path: Path) -> Item | None:
    """None if it went away meanwhile."""
    with suppress(FileNotFoundError):
        files = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
        size = sum(file.lstat().st_size for file in ([path] if path.is_file() else files))
        return Item(str(path), size, path.stat().st_mtime)
    return None


def _earliest_run(workspace: Workspace) -> float:
    """When the oldest live run began."""
    runs = filter(None, map(measure, filter(is_held, _run_markers(workspace))))
    return min((run.last_used for run in runs), default=math.inf)


def _is_free(workspace: Workspace, item: Item) -> bool:
    """Whether the entry was last used before it was listed, and before each live run began."""
    with suppress(FileNotFoundError):
        path, earliest = Path(item.name), _earliest_run(workspace)
        return path.stat().st_mtime == item.last_used < earliest and not is_held_open(path)
    return False


def _evict(workspace: Workspace, item: Item) -> bool:
    key = Path(item.name).name
    with suppress(BlockingIOError), locked(workspace.root / "locks" / key, wait=False):
        trash = workspace.root / "staging" / key
        trash.parent.mkdir(exist_ok=True)
        remove(trash)
        with locked(workspace.sweep_lock):
            if not _is_free(workspace, item):
                return False
            Path(item.name).rename(trash)
        remove(trash)
        return True
    return False


def _clear_staging(workspace: Workspace, dry_run: bool) -> Iterator[Item]:
    for draft in _ours(workspace.root / "staging"):
        with suppress(BlockingIOError), locked(workspace.root / "locks" / draft.name, wait=False):
            if item := measure(draft):
                yield item
            if not dry_run:
                remove(draft)


def _clear_downloads(
    workspace: Workspace, dry_run: bool, grace_seconds: float = _DOWNLOAD_SECONDS
) -> Iterator[Item]:
    """A run resumes an unfinished download, so one is given a day before it counts as left over."""
    if any(map(is_held, _run_markers(workspace))):
        return
    for begun in FolderSweeper(workspace).downloads():
        if time.time() - begun.last_used > grace_seconds:
            yield begun
            if not dry_run:
                remove(Path(begun.name))
