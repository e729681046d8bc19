"""Entries that only copy the tokens. Once used, their files go, and their records stay.

A rerun finds the records, and so builds nothing. Whatever needs the files has them made again.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln


@dataclass
class Transients:
    kiln: Kiln
    jobs: list[list[Job]] = field(default_factory=list)
    """A list for each stage, in order."""

    def build_all(self, jobs: Iterable[Job]) -> list[Entry]:
        listed = list(jobs)
        for job in listed:
            job.may_be_hollow = True
        self.fill_for(listed)
        self.jobs.append(listed)
        return self.kiln.build_all(listed)

    def fill_for(self, readers: Sequence[Job]) -> None:
        """Before jobs that may read these entries, and so copy the tokens too."""
        self.kiln.inputs.copies.update(f"{job.name}/{job.key}" for job in readers)
        if self.jobs and not all(map(self.kiln.workspace.lookup, readers)):
            self.fill()

    def fill(self) -> None:
        """It is part of whatever needs the files, so it is no task of its own."""
        workspace = self.kiln.workspace
        for listed in self.jobs:
            whole = list(map(copy.copy, listed))
            for job in whole:
                job.may_be_hollow = False
            hollow = [job for job in whole if not workspace.lookup(job)]
            self.kiln.expect(hollow)
            self.kiln.spread(workspace.build, [(job,) for job in hollow])

    def release(self) -> None:
        self.kiln.workspace.hollow([job for listed in self.jobs for job in listed])
