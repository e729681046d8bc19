"""Freeing what a refresh supersedes, so that a nightly run doesn't fill the disk."""

from dataclasses import replace

from tokenkiln.store.answer_uses import note_uses
from tokenkiln.store.bucket_gc import BucketSweeper
from tokenkiln.store.bucket_workspace import BucketWorkspace
from tokenkiln.store.gc import FolderSweeper
from tokenkiln.store.history import LatestRun, forget_trails, names_in_use
from tokenkiln.store.workspace import Workspace


def supersede(workspace: Workspace, run: LatestRun, *, keeps_versions: bool) -> None:
    """Record an output's run. If the last had the same recipe, free what only that one used.

    After an edit of the recipe everything stays, since the user may well undo it. So does the work
    of models and of users' code, and whatever a live run may need.
    """
    note_uses(workspace, run.requests)
    last = LatestRun.load(workspace, run.output)
    run.save(workspace)
    if (
        not last
        or last.recipe != run.recipe
        or last.names + last.entries == run.names + run.entries
    ):
        return
    used = names_in_use(workspace)
    if not keeps_versions:
        forget_trails(workspace, set(last.names) - used)
    if unused := [name for name in last.entries if name.rpartition("/")[2] not in used]:
        sweeper = (
            BucketSweeper(workspace)
            if isinstance(workspace, BucketWorkspace)
            else FolderSweeper(workspace)
        )
        if spared := sweeper.free(unused):  # for the next refresh
            replace(run, entries=run.entries + spared, result=None).save(workspace)
