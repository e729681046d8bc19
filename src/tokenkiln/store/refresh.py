"""Freeing what a refresh supersedes, so that a nightly run doesn't fill the disk."""

from dataclasses import replace

from tokenkiln.store.answer_uses import note_uses
from tokenkiln.store.bucket_gc import BucketSweeper
from tokenkiln.store.bucket_workspace import BucketWorkspace
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.history import LatestRun, Superseded, forget_trails, latest_runs, names_in_use
from tokenkiln.store.workspace import Workspace


def supersede(workspace: Workspace, run: LatestRun, kept_versions: int) -> None:
    """Record an output's run. If the last had the same recipe, free what only earlier ones used.

    Copies of the tokens go at once. Other entries stay for one more refresh, so that undoing an
    edit of a source costs little, or for as long as their version does. After an edit of the recipe
    everything stays. So does the work of models and of users' code.
    """
    note_uses(workspace, run.requests)
    if not (last := LatestRun.load(workspace, run.output)):
        return run.save(workspace)
    is_refresh = last.recipe == run.recipe
    stale = set(last.entries) - set(run.entries) if is_refresh else set()
    if last.version == run.version and not stale:
        return replace(run, earlier=last.earlier, overdue=last.overdue).save(workspace)
    copies = stale.intersection(last.copies)
    names = set(last.names).difference(run.names, map(_key_of, last.copies))
    newest = Superseded(version=last.version, names=sorted(names), entries=sorted(stale - copies))
    earlier = [newest, *last.earlier]
    kept = [each for each in earlier if each["version"] != run.version][: max(kept_versions, 1)]
    if not is_refresh:
        return replace(run, earlier=kept).save(workspace)
    gone = [each for each in earlier if each not in kept]
    due = copies.union(last.overdue, *(each["entries"] for each in gone))
    (run := replace(run, earlier=kept, overdue=sorted(due))).save(workspace)
    versions = (each for latest in latest_runs(workspace) for each in latest.earlier)
    used = names_in_use(workspace).union(*(each["names"] for each in versions))
    forget_trails(workspace, {name for each in gone for name in each["names"]} - used)
    sweeper = (
        BucketSweeper(workspace)
        if isinstance(workspace, BucketWorkspace)
        else FolderSweeper(workspace)
    )
    spared = sweeper.free(name for name in run.overdue if _key_of(name) not in used)
    return replace(run, overdue=spared).save(workspace)


def _key_of(entry: str) -> str:
    return entry.rpartition("/")[2]
