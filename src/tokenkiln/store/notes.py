"""Small files about runs, which lie beside the entries in a folder or a bucket."""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass

from tokenkiln.store.bucket_workspace import BucketWorkspace
from tokenkiln.store.workspace import Workspace

# Nothing is removed unless it has one of our names, in case `--workspace` is some other folder.
_OUR_NAME = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32})?")


@dataclass(frozen=True)
class Notes:
    """Each is named by a digest, and appears whole."""

    workspace: Workspace
    folder: str

    def read(self, name: str) -> bytes:
        """Empty if there is none."""
        if isinstance(self.workspace, BucketWorkspace):
            return self.workspace.bucket.read(f"{self.folder}/{name}")
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.workspace.root / self.folder / name).read_bytes()
        return b""

    def write(self, name: str, content: bytes) -> None:
        if isinstance(self.workspace, BucketWorkspace):
            self.workspace.bucket.write(f"{self.folder}/{name}", content)
            return
        (folder := self.workspace.root / self.folder).mkdir(parents=True, exist_ok=True)
        (draft := folder / f"{name}.{uuid.uuid4().hex}").write_bytes(content)
        draft.replace(folder / name)

    def times(self) -> dict[str, float]:
        """When each was last written, by name."""
        found = {}
        if isinstance(self.workspace, BucketWorkspace):
            found = {
                n: each.modified for n, each in self.workspace.bucket.list(self.folder).items()
            }
        else:
            for path in (self.workspace.root / self.folder).glob("*"):
                with suppress(FileNotFoundError):
                    found[path.name] = path.stat().st_mtime
        return {name: time for name, time in found.items() if _OUR_NAME.fullmatch(name)}

    def delete(self, name: str) -> None:
        if isinstance(self.workspace, BucketWorkspace):
            self.workspace.bucket.delete(f"{self.folder}/{name}")
        else:
            (self.workspace.root / self.folder / name).unlink(missing_ok=True)
