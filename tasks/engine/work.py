"""What one Prefect task does: a job, a chain of jobs, a call, or several neighbours together."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from tokenkiln.base.errors import TransientError
from tokenkiln.store.chains import Chain, Link, Unbuilt, build_chains, build_jobs
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.tasks.engine.workers import WorkerCrash, WorkerPool

Followed = tuple[Any, list[Link]]


class Work:
    """Opaque, so that Prefect neither walks nor stores its data."""

    label = title = ""
    """Without a title, a task is named after its stage."""
    size = 0

    def perform(self) -> tuple[Any, bool]:
        """The result, and whether it was there already."""
        raise NotImplementedError

    @classmethod
    def perform_together(cls, works: Sequence[Self]) -> list[tuple[Any, bool]]:
        return [work.perform() for work in works]


class Build(Work):
    def __init__(self, job: Job, workspace: Workspace, call: Callable[..., Any]) -> None:
        self.job, self.workspace, self.call = job, workspace, call
        self.label, self.size = job.label, job.size

    def perform(self) -> tuple[Entry, bool]:
        return self.perform_together([self])[0]

    @classmethod
    def perform_together(cls, works: Sequence[Self]) -> list[tuple[Entry, bool]]:
        workspace, call = works[0].workspace, works[0].call
        found = [workspace.lookup(work.job) for work in works]
        missing = [work.job for work, entry in zip(works, found, strict=True) if not entry]
        built = iter(call(build_jobs, missing, workspace) if missing else ())
        return [(entry or next(built), bool(entry)) for entry in found]


class Follow(Work):
    def __init__(self, chain: Chain[Any], workspace: Workspace, call: Callable[..., Any]) -> None:
        self.chain, self.workspace, self.call = chain, workspace, call
        self.label, self.size, self.title = chain.label, chain.size, chain.title

    def perform(self) -> tuple[Followed, bool]:
        with suppress(Unbuilt):
            return self.chain.look_up(self.workspace), True
        return self.perform_together([self])[0]

    @classmethod
    def perform_together(cls, works: Sequence[Self]) -> list[tuple[Followed, bool]]:
        """A worker looks their jobs up too, so that the flow's process does little for each."""
        try:
            all_followed: list[Followed] = works[0].call(
                build_chains, [work.chain for work in works], works[0].workspace
            )
        except WorkerCrash as crash:
            for work in works:
                work._confirm(crash)
            raise
        outcomes = []
        for work, (result, links) in zip(works, all_followed, strict=True):
            if any(link.cost == "outside" for link in links):  # it may have read any file
                work._confirm(None)
            outcomes.append(((result, links), not any(link.was_built for link in links)))
        return outcomes

    def _confirm(self, crash: WorkerCrash | None) -> None:
        try:
            self.chain.look_up(self.workspace)
        except Unbuilt as unbuilt:
            work = f"{unbuilt.job.step or unbuilt.job.name}: {unbuilt.job.subject or 'reading'}"
            if crash:
                raise WorkerCrash(f"{work} failed on {self.label}. {crash} Mend it.") from None
            raise TransientError(
                f"{work} finished {self.label}, but then a file that it reads changed, or its "
                "result left the workspace. Run again."
            ) from None


class Call(Work):
    def __init__(self, label: str, pool: WorkerPool, *call: Any) -> None:
        self.label, self.pool, self.call = label, pool, call

    def perform(self) -> tuple[Any, bool]:
        return self.pool.call(*self.call), False


class Several(Work):
    """Neighbours of one kind that share a task. A retry finds the finished ones in the cache."""

    def __init__(self, works: Sequence[Work]) -> None:
        self.works, self.label = works, f"{works[0].label} and {len(works) - 1} more"
        self.title = works[0].title

    def perform(self) -> tuple[list[tuple[Any, bool]], bool]:
        outcomes = self.works[0].perform_together(self.works)
        return outcomes, all(was_cached for _, was_cached in outcomes)
