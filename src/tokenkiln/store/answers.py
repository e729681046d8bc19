"""What an LLM answered, kept one by one: an answer costs money, and can't be built again.

Each is the file `answers/AB/DIGEST.json`, which appears whole and never changes. A request that
its server would not take has `DIGEST.rejected` instead.
"""

import fcntl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import RecipeError
from tokenkiln.store.answer_files import FOLDER, BucketAnswers, FolderAnswers
from tokenkiln.store.bucket_workspace import BucketWorkspace
from tokenkiln.store.files import digest_bytes
from tokenkiln.store.gc_items import Item
from tokenkiln.store.locks import locked
from tokenkiln.store.workspace import Workspace

Stored = dict[str, Any]
_ANSWER, _REJECTION = "json", "rejected"


@dataclass(frozen=True)
class Answers:
    """Safe to share among runs. What is missing or damaged reads as an empty mapping."""

    workspace: Workspace
    model: int = 0
    """Its number among the models that have had one name."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers, (self.workspace, self.model)  # without the listings, which go stale

    @property
    def is_remote(self) -> bool:
        return isinstance(self.workspace, BucketWorkspace)

    def cache_identity(self) -> int:
        return self.model

    def answer(self, digest: str) -> Stored:
        return self._files.read(self._name(digest, _ANSWER))

    def many(self, digests: Sequence[str]) -> list[Stored]:
        return self._files.read_all([self._name(digest, _ANSWER) for digest in digests])

    def rejection(self, digest: str) -> Stored:
        return self._files.read(self._name(digest, _REJECTION))

    def refresh(self, digest: str) -> None:
        """Look again, since another machine may have stored the answer meanwhile."""
        self._files.refresh(self._name(digest, _ANSWER))

    def put_answer(self, digest: str, answer: Stored) -> None:
        self._files.write(self._name(digest, _ANSWER), answer)

    def put_rejection(self, digest: str, rejection: Stored) -> None:
        self._files.overwrite(self._name(digest, _REJECTION), rejection)

    def models(self, name: str) -> list[Stored]:
        """Those that servers have called by this name. They stay, as keys hold their numbers."""
        return list(self._files.read(_models_file(name)).get("models", ()))

    def put_models(self, name: str, models: list[Stored]) -> None:
        self._files.overwrite(_models_file(name), {"models": models})

    def items(self) -> list[Item]:
        return self._files.items()

    def stem(self, digest: str) -> str:
        """What the files of this request are called, but for their suffixes."""
        return digest_bytes(f"{self.model} {digest}".encode()) if self.model else digest

    def clear(self, entries: list[Item], answers: list[Item] | None = None) -> None:
        """Remove these answers, or else all, and these entries, which hold copies of them."""
        with locked(Path(str(self.workspace.sweep_lock))):
            if self.workspace.has_other_runs():
                raise RecipeError(
                    f"A flow is running in {self.workspace.address}, and may need its answers. "
                    "Remove them when it has ended."
                )
            self._files.clear(entries, self.items() if answers is None else answers)

    @contextmanager
    def claims(self) -> Iterator[Callable[[str, bool], bool]]:
        """A function that takes or releases a request, and is false if another process has it.

        A claim is a lock on one byte of one file, so it needs no descriptor, and a kill ends it.
        Machines that share a bucket see each other's answers, but not each other's claims.
        """
        (folder := Path(str(self.workspace.root), FOLDER)).mkdir(parents=True, exist_ok=True)
        with (folder / "claims.lock").open("a+b") as file:

            def claim(digest: str, take: bool) -> bool:
                mode = fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN
                try:
                    fcntl.lockf(file, mode, 1, int(digest[:15], 16))
                except (BlockingIOError, PermissionError):
                    return False
                return True

            yield claim

    @cached_property
    def _files(self) -> FolderAnswers | BucketAnswers:
        if isinstance(self.workspace, BucketWorkspace):
            return BucketAnswers(self.workspace)
        return FolderAnswers(self.workspace)

    def _name(self, digest: str, suffix: str) -> str:
        stem = self.stem(digest)
        return f"{stem[:2]}/{stem}.{suffix}"


def _models_file(name: str) -> str:
    return f"models/{digest_bytes(name.encode())}.known"
