"""A recipe's output, whichever kind it is: a plain folder, a folder of versions, or a bucket."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from tokenkiln.output.atomic_swap import (
    check_before_run,
    check_has_no_versions,
    holds,
    publish_folder,
)
from tokenkiln.output.copy_files import CopyAll, copy_here
from tokenkiln.output.edits import CARD, OWN_CARD
from tokenkiln.output.folders import VERSIONS, bucket_url, has_versions
from tokenkiln.output.manifest import CHECKSUM, MANIFEST, Manifest
from tokenkiln.output.versions import (
    Files,
    FolderShelf,
    Shelf,
    current_version,
    is_current,
    publish_version,
)
from tokenkiln.store.files import digest_bytes
from tokenkiln.store.workspace import Workspace


@dataclass(frozen=True)
class Destination:
    output: str
    keep_versions: int
    workspace: Workspace

    @property
    def address(self) -> str:
        """The same text for every way to write this output."""
        return bucket_url(self.output) or str(Path(self.output).resolve())

    @property
    def is_versioned(self) -> bool:
        return bool(self.keep_versions or bucket_url(self.output))

    def check(self) -> None:
        """Refuse, before any work, an output that couldn't be published."""
        if url := bucket_url(self.output):
            from tokenkiln.output.buckets import BucketShelf

            BucketShelf(url).check()
            return
        check_before_run(Path(self.output), [self.workspace.root, Path.cwd()])
        if not self.keep_versions:
            check_has_no_versions(Path(self.output))

    def manifest(self, part: str = "") -> Manifest | None:
        """That of the data set which is there now."""
        with suppress(orjson.JSONDecodeError):
            if isinstance(manifest := orjson.loads(self._read(part, MANIFEST)), dict):
                return manifest
        return None

    def edited_card(self, part: str = "") -> bytes:
        """The card that a person wrote, now or before the last run. Empty if it is ours."""
        manifest, card = self.manifest(part) or {}, self._read(part, CARD)
        with suppress(LookupError, TypeError):
            if manifest.get(OWN_CARD) or digest_bytes(card) != manifest["files"][CARD][CHECKSUM]:
                return card
        return b""

    def holds(self, files: Files) -> bool:
        if self.is_versioned:
            return is_current(self._shelf(), files)
        return holds(Path(self.output), files, self.workspace)

    def publish(self, files: Files, copy_all: CopyAll = copy_here) -> bool:
        """False if the output already held these files, and so wasn't touched."""
        if self.is_versioned:
            # In a bucket one earlier version always stays: someone may be downloading it.
            return publish_version(self._shelf(copy_all), files, max(self.keep_versions, 1))
        return publish_folder(Path(self.output), files, self.workspace, copy_all)

    def _read(self, part: str, name: str) -> bytes:
        shelf = self._shelf()
        in_version = bucket_url(self.output) or has_versions(Path(self.output))
        version = (VERSIONS, current_version(shelf)) if in_version else ()
        return shelf.read(posixpath.join(*version, part, name))

    def _shelf(self, copy_all: CopyAll = copy_here) -> Shelf:
        if url := bucket_url(self.output):
            from tokenkiln.output.buckets import BucketShelf

            return BucketShelf(url, copy_all)
        return FolderShelf(Path(self.output), self.workspace, copy_all)
