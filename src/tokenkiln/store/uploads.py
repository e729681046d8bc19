"""Sending this machine's files to a cluster's workers, through the workspace.

A job's key holds its files' content and not their place, so a job with copies is the same job.
"""

import io
import pickle
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import FileRef, RangedPath, hash_file
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Workspace, changed_while_reading

Result = TypeVar("Result")


class HasLocalFiles:
    """An argument that needs more than each FileRef copied, which any other gets."""

    def uploaded(self, uploads: "Uploads") -> Self:
        """What a worker is sent in its place."""
        raise NotImplementedError


class NotOnWorker(TokenkilnError):
    """A worker lacks something that the flow's machine has, and has committed nothing."""

    owner = ""
    wanted: frozenset[Hashable] = frozenset()
    """What the argument that is called `owner` should bring next time, if anything would help."""


class Uploads:
    """One run's. Nothing is uploaded before a job that needs it is sent."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.are_needed = is_bucket(workspace.address)
        self.wanted: dict[str, list[frozenset[Any]]] = defaultdict(list)
        self._made: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def pickled(self, value: Any) -> bytes:
        _Pickler(file := io.BytesIO(), self).dump(value)
        return file.getvalue()

    def copies(self, files: Mapping[str, FileRef]) -> dict[str, FileRef]:
        """They lie in one folder, under these names."""
        job = upload(files)
        entry = self.once(job.key, lambda: self.workspace.build(job))
        return {name: entry.file(name) for name in files}

    def once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return cast(Result, self._made[key])

    def add(self, lack: NotOnWorker) -> None:
        with self._lock:
            if new := lack.wanted.difference(*self.wanted[lack.owner]):
                self.wanted[lack.owner].append(new)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, uploads: Uploads) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._uploads = uploads

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, HasLocalFiles):
            return value.uploaded(self._uploads).__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        is_local = isinstance(value, FileRef) and not isinstance(value.path, RangedPath)
        if is_local and self._uploads.are_needed:
            [copy] = self._uploads.copies({value.path.name: value}).values()
            return FileRef, (copy.path, copy.size, copy.digest)
        return NotImplemented


@stage("upload", version=2)
def upload(out: Path, files: Mapping[str, FileRef]) -> Facts:
    for name, file in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if hash_file(Path(shutil.copyfile(file.path, out / name))).digest != file.digest:
            raise changed_while_reading(file.path)
    return {}
