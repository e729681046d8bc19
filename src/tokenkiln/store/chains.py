"""Jobs that follow from one another, and share a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace

Result = TypeVar("Result")


class Unbuilt(Exception):
    """A chain has come to a job that has no entry."""

    def __init__(self, job: Job) -> None:
        self.job = job


class Chain(ABC, Generic[Result]):
    """Each job has an entry of its own, and its key may depend on the entries before it."""

    title: str
    label: str
    size: int

    @abstractmethod
    def follow(self, entry_of: Callable[[Job], Entry]) -> Result:
        """Ask for each job's entry in turn."""

    def build(self, workspace: Workspace) -> set[str]:
        """Build what is missing, and return the keys of those jobs."""
        built = set()

        def entry_of(job: Job) -> Entry:
            if found := workspace.lookup(job):
                return found
            built.add(job.key)
            return workspace.build(job)

        self.follow(entry_of)
        return built

    def look_up(self, workspace: Workspace) -> tuple[Result, list[Job]]:
        """The result and the jobs that gave it, or Unbuilt."""
        jobs = []

        def entry_of(job: Job) -> Entry:
            jobs.append(job)
            if not (found := workspace.lookup(job)):
                raise Unbuilt(job)
            return found

        return self.follow(entry_of), jobs
