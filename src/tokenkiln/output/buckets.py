"""Outputs in S3 and Google Cloud Storage."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.base.errors import DataError, RecipeError, TransientError
from tokenkiln.output.copy_files import CopyAll, copy_here, discard_damaged
from tokenkiln.output.folders import CURRENT, HISTORY, VERSION_NAME, VERSIONS, version_in
from tokenkiln.output.manifest import CHECKSUM, MANIFEST, read_manifest
from tokenkiln.output.versions import Files
from tokenkiln.store.bucket import Conflict, bucket_at
from tokenkiln.store.files import FileRef, hash_file
from tokenkiln.store.leases import Lease
from tokenkiln.store.locks import hold_open
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Workspace

_LOCK = "LOCK"
_LOCK_CONTENT = re.compile(rb"([0-9a-f]{32})?")  # empty if it has just been released
_TRANSFERS = 8


def _object_in(content: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := orjson.loads(content), dict):
            return value
    return {}


class BucketShelf:
    def __init__(self, url: str, copy_all: CopyAll = copy_here) -> None:
        self.url, self.bucket, self._copy_all = url, bucket_at(url), copy_all
        self._lease: Lease | None = None
        self._tags: dict[str, str] = {}

    def check(self) -> None:
        """Fail before the work, not after it, if the bucket is out of reach or the place taken."""
        names = self.bucket.names()
        if HISTORY in names and _object_in(self.read(HISTORY)).get("generator") == "tokenkiln":
            return
        if _LOCK in names and _LOCK_CONTENT.fullmatch(self.read(_LOCK)):  # of a first run
            names.remove(_LOCK)
        if taken := sorted(names & {CURRENT, HISTORY, _LOCK}):
            raise RecipeError(
                f"The output {self.url} holds a {taken[0]} file that isn't tokenkiln's, "
                "and would be lost. Choose another `output`."
            )

    def read(self, name: str) -> bytes:
        return self.bucket.read(name)

    def write(self, name: str, content: bytes) -> None:
        """Only if the lock is still ours, and the file as it was when we took that."""
        self._renew()
        try:
            self._tags[name] = self.bucket.write_if(name, content, self._tags[name])
        except Conflict:
            raise TransientError(f"Another run wrote {self.url}/{name}. Run again.") from None

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        with Lease(self.bucket, _LOCK) as self._lease:
            self._tags = {name: self.bucket.tag(name) for name in (CURRENT, HISTORY)}
            yield

    def holds(self, version: str, files: Files) -> bool:
        return not self._missing(version, files)

    def put(self, version: str, files: Files) -> dict[str, str]:
        folder, missing = f"{VERSIONS}/{version}", self._missing(version, files)
        for is_last in (False, True):
            names = [name for name in missing if (name == MANIFEST) == is_last]
            self._copy_all(_upload, [(files[name], self.url, f"{folder}/{name}") for name in names])
        return {name: stored.content for name, stored in self.bucket.list(folder).items()}

    def discard(self, version: str) -> bool:
        folder = f"{VERSIONS}/{version}"
        listed = _object_in(self.read(f"{folder}/{MANIFEST}")).get("files")
        names = self.bucket.list(folder).keys()
        if listed and names - {MANIFEST, *listed}:  # someone keeps files of their own in it
            return False
        self._renew()
        ordered = sorted(names, key=lambda name: name != MANIFEST)
        self.bucket.delete(*(f"{folder}/{name}" for name in ordered))
        return True

    def _renew(self) -> None:
        assert self._lease, "only the sole writer changes anything"
        self._lease.renew()

    def _missing(self, version: str, files: Files) -> list[str]:
        """Those whose objects aren't as they were when we had uploaded them."""
        stored = self.bucket.list(f"{VERSIONS}/{version}")
        tags = _object_in(self.read(HISTORY)).get("etags", {}).get(version, {})
        return [
            name for name in files if name not in stored or stored[name].content != tags.get(name)
        ]


def _upload(file: FileRef, url: str, name: str) -> None:
    if hash_file(file.path) != file:
        raise discard_damaged(file)
    bucket_at(url).upload(file.path, name)


def _version_url(url: str) -> str:
    if VERSION_NAME.fullmatch(url.rpartition(f"/{VERSIONS}/")[2]):
        return url
    if not (current := bucket_at(url).read(CURRENT)):
        raise RecipeError(
            f"{url} is not a tokenkiln data set: it has no {CURRENT}. "
            "Give the URL that a recipe names as its `output`."
        )
    return f"{url}/{VERSIONS}/{version_in(current, url)}"


def _download(version_url: str, folder: Path) -> None:
    """Fetch the manifest, and those of its files that are there."""
    bucket = bucket_at(version_url)

    def fetch(name: str) -> bool:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise DataError(f"The manifest of {version_url} names {name}, which is outside it.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return bucket.download(name, folder / name)

    if not fetch(MANIFEST):
        raise DataError(f"{version_url} has no {MANIFEST}. Was that version removed?")
    with ThreadPoolExecutor(_TRANSFERS) as threads:
        list(threads.map(fetch, read_manifest(folder)["files"]))


def download_current(url: str, folder: Path) -> None:
    _download(_version_url(url), folder)


@stage("opened", version=1)
def _copy_version(out: Path, version_url: str) -> Facts:
    _download(version_url, out)
    for name, listed in read_manifest(out)["files"].items():
        if not (out / name).is_file() or hash_file(out / name).digest != listed[CHECKSUM]:
            raise DataError(f"{version_url}/{name} is missing or damaged. Run its recipe again.")
    return {}


def cached_copy(url: str, workspace: Workspace) -> Path:
    """Downloaded once, however many processes ask. `cache gc` spares it while this one lives."""
    with workspace.in_use(""):
        path = workspace.build(_copy_version(_version_url(url))).path
        hold_open(path)
    return path
