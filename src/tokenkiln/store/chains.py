"""Jobs that follow from one another, and share a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from tokenkiln.store.stages import Cost, Job
from tokenkiln.store.workspace import Entry, Workspace

Result = TypeVar("Result")


class Unbuilt(Exception):
    """A chain has come to a job that has no entry."""

    def __init__(self, job: Job) -> None:
        self.job = job


class Link(NamedTuple):
    """What a flow needs to know of a job that a chain came to."""

    name: str
    step: str
    key: str
    inputs: dict[str, str]
    cost: Cost
    was_built: bool

    @classmethod
    def of(cls, job: Job, *, was_built: bool) -> "Link":
        return cls(job.name, job.step, job.key, job.inputs, job.cost, was_built)


class Chain(ABC, Generic[Result]):
    """Each job has an entry of its own, and its key may depend on the entries before it."""

    title: str
    label: str
    size: int

    @abstractmethod
    def follow(self, entry_of: Callable[[Job], Entry]) -> Result:
        """Ask for each job's entry in turn."""

    def build(self, workspace: Workspace) -> tuple[Result, list[Link]]:
        """The result and the jobs that gave it. It builds those that are missing."""
        return self._resolve(workspace, workspace.build)

    def look_up(self, workspace: Workspace) -> tuple[Result, list[Link]]:
        """The same, or else Unbuilt."""
        return self._resolve(workspace, _refuse)

    def _resolve(
        self, workspace: Workspace, build: Callable[[Job], Entry]
    ) -> tuple[Result, list[Link]]:
        links = []

        def entry_of(job: Job) -> Entry:
            found = workspace.lookup(job)
            links.append(Link.of(job, was_built=not found))
            return found or build(job)

        return self.follow(entry_of), links


def _refuse(job: Job) -> Entry:
    raise Unbuilt(job)


def build_chains(
    chains: Sequence[Chain[Result]], workspace: Workspace
) -> list[tuple[Result, list[Link]]]:
    return [chain.build(workspace) for chain in chains]


def build_jobs(jobs: Sequence[Job], workspace: Workspace) -> list[Entry]:
    return list(map(workspace.build, jobs))
