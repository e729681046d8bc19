"""Freeing what a refresh supersedes, so that a nightly run doesn't fill the disk."""

from dataclasses import replace

from tokenkiln.store.answer_uses import note_uses
from tokenkiln.store.bucket_gc import BucketSweeper
from tokenkiln.store.bucket_workspace import BucketWorkspace
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.history import LatestRun, forget_trails, names_in_use
from tokenkiln.store.workspace import Workspace


def supersede(workspace: Workspace, run: LatestRun, kept_versions: int) -> None:
    """Record an output's run. If the last had the same recipe, free what only earlier ones used.

    Copies of the tokens go at once. Other entries stay for one more refresh, so that undoing an
    edit of a source costs little, or for as long as their version does. After an edit of the recipe
    everything stays. So does the work of models and of users' code.
    """
    note_uses(workspace, run.requests)
    last = LatestRun.load(workspace, run.output)
    if not last or last.recipe != run.recipe:
        return run.save(workspace)
    if not (superseded := set(last.entries) - set(run.entries)):
        return replace(run, earlier=last.earlier, overdue=last.overdue).save(workspace)
    copies = superseded.intersection(last.copies)
    earlier, kept = [sorted(superseded - copies), *last.earlier], max(kept_versions, 1)
    due = copies.union(last.overdue, *earlier[kept:]).difference(*earlier[:kept])
    (run := replace(run, earlier=earlier[:kept], overdue=sorted(due))).save(workspace)
    used = names_in_use(workspace)
    if not kept_versions:
        forget_trails(workspace, set(last.names) - used)
    sweeper = (
        BucketSweeper(workspace)
        if isinstance(workspace, BucketWorkspace)
        else FolderSweeper(workspace)
    )
    spared = sweeper.free(name for name in run.overdue if _key_of(name) not in used)
    return replace(run, overdue=spared).save(workspace)


def _key_of(entry: str) -> str:
    return entry.rpartition("/")[2]
