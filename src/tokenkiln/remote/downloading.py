"""The stage `download`: one version of one remote file, fetched once."""

import errno
import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import TransientError
from tokenkiln.store.files import UNKEYED, digest_json
from tokenkiln.store.locks import locked
from tokenkiln.store.stages import Facts, stage

DOWNLOADED = "file"


@dataclass(frozen=True, kw_only=True)
class RemoteFile(ABC):
    """A file on a server. Its identity is its checksum if it has one, so mirrors share a copy."""

    name: str
    """Fit to show: it holds no credentials."""
    size: int | None = None
    checksum: tuple[str, str] | None = None
    """A hashlib algorithm, and the digest that the server promises."""
    version: str = ""
    """Without a checksum: a value that differs for every other file, and after every change."""
    connections: int | None = None
    """How many downloads its server allows at once."""

    def cache_identity(self) -> object:
        return self.checksum or self.version

    @abstractmethod
    def fetch(self, target: Path) -> None:
        """Write the file. If `target` exists, it holds the first bytes of an earlier attempt."""


@dataclass(frozen=True)
class Listing:
    """What a remote source holds now."""

    files: Sequence[RemoteFile]
    facts: dict[str, Any]
    """For the manifest: the date or the commit."""
    warnings: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    """How the server says that the files are to be read, as a source's settings."""
    described: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the files' names: what an earlier output says of them. Its `index` is a RemoteFile."""


def is_local_fault(error: BaseException) -> bool:
    """A full disk, which a client reports among the network's errors."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Landing:
    """Where unfinished downloads wait, since a stage's own folder is emptied on each attempt."""

    workspace: Path = field(metadata=UNKEYED)


@stage("download", version=1)
def download(out: Path, file: RemoteFile, landing: Landing) -> Facts:
    partial = landing.workspace / "downloads" / digest_json(file.cache_identity())
    partial.parent.mkdir(parents=True, exist_ok=True)
    with _connection(landing.workspace / "locks", file.connections):
        file.fetch(partial)
    if fault := _fault(file, partial):
        partial.unlink()
        raise TransientError(
            f"{file.name} arrived damaged: {fault}. It was discarded. "
            "Run again; if it recurs, the server's copy is damaged or still changing."
        )
    partial.replace(out / DOWNLOADED)
    return {}


def _fault(file: RemoteFile, path: Path) -> str | None:
    if file.checksum:
        algorithm, promised = file.checksum
        with path.open("rb") as data:
            actual = hashlib.file_digest(data, algorithm).hexdigest()
        if actual != promised.lower():
            return f"its {algorithm} checksum is {actual}, not {promised}"
    if file.size not in (None, size := path.stat().st_size):
        return f"it has {size:,} bytes, not {file.size:,}"
    return None


@contextmanager
def _connection(locks: Path, most: int | None) -> Iterator[None]:
    """One of `most` places, shared by every process that uses the workspace."""
    with ExitStack() as stack:
        for place in cycle(range(most or 0)):
            try:
                stack.enter_context(locked(locks / f"connection-{place}", wait=False))
                break
            except BlockingIOError:
                time.sleep(0.1)
        yield
