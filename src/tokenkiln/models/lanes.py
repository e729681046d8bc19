"""What a model step may ask of the run."""

from collections.abc import Sequence
from typing import Protocol

from tokenkiln.models.devices import Placement
from tokenkiln.models.endpoint import Server
from tokenkiln.store.answers import Answers
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace


class Lanes(Protocol):
    @property
    def workspace(self) -> Workspace: ...

    @property
    def workers(self) -> int: ...

    def place(self, devices: str | Sequence[str], *, needs_torch: bool = True) -> Placement:
        """Where a recipe's `devices` puts a model. Fails if they don't exist."""

    def build_all(self, jobs: Sequence[Job], place: Placement) -> list[Entry]:
        """Jobs of one stage, by a process for each device, which can keep its model loaded."""

    def served(self, server: Server, asker: str) -> tuple[Server, Answers]:
        """The server as it describes itself now, and the answers of the model that it has."""

    def build_beside_answers(self, jobs: Sequence[Job]) -> list[Entry]:
        """On this machine, which alone has the answers and the key."""

    def answer(self, requests: Sequence[FileRef], server: Server, asker: str) -> list[Entry]:
        """For each file, an entry with its answers. `asker` is the recipe's key, for messages."""
