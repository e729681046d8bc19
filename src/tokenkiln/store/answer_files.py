"""Where answers lie: small files that appear whole, in a folder or a bucket."""

import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.store.bucket import ABSENT, Conflict
from tokenkiln.store.bucket_workspace import BucketWorkspace
from tokenkiln.store.files import digest_bytes, files_under, read_json, remove
from tokenkiln.store.gc_items import Item
from tokenkiln.store.mirrors import trim_mirror
from tokenkiln.store.workspace import Workspace

FOLDER = STAGE = "answers"
# Nothing is removed unless it has one of our names, in case `--workspace` is some other folder.
_OUR_FILE = re.compile(r"[0-9a-f]{2}/([0-9a-f]{32,}\.(json|rejected)|\.[0-9a-f]{32})")
_TRANSFERS = 16


class FolderAnswers:
    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.root / FOLDER

    def read(self, name: str) -> dict[str, Any]:
        return read_json(self._root / name)

    def read_all(self, names: list[str]) -> list[dict[str, Any]]:
        return list(map(self.read, names))

    def write(self, name: str, value: dict[str, Any]) -> None:
        if not self.read(name):
            self.overwrite(name, value)

    def overwrite(self, name: str, value: dict[str, Any]) -> None:
        _put(self._root / name, orjson.dumps(value))

    def refresh(self, name: str) -> None:
        """Every read is fresh."""

    def items(self) -> list[Item]:
        found = []
        for name, path in files_under(self._root).items():
            with suppress(FileNotFoundError):
                if _OUR_FILE.fullmatch(name):
                    found.append(Item(str(path), (status := path.stat()).st_size, status.st_mtime))
        return found

    def clear(self, entries: list[Item], answers: list[Item]) -> None:
        for item in [*entries, *answers]:
            remove(Path(item.name))
        remove(self._root / "claims.lock")
        for folder in [*self._root.glob("[0-9a-f][0-9a-f]"), self._root]:
            with suppress(OSError):
                folder.rmdir()


class BucketAnswers:
    """A pass over many requests asks the bucket for one listing, not for each file.

    What it reads is copied into the bounded mirror under its tag, so no copy outlives its object.
    """

    def __init__(self, workspace: BucketWorkspace) -> None:
        self._workspace, self._bucket = workspace, workspace.bucket
        self._tags = {name: stored.tag for name, stored in self._bucket.list(FOLDER).items()}

    def read(self, name: str) -> dict[str, Any]:
        if not (tag := self._tags.get(name)):
            return {}
        if copied := read_json(self._copy(name, tag)):
            return copied
        self._keep(name, tag, self._bucket.read(f"{FOLDER}/{name}"))
        return read_json(self._copy(name, tag))

    def read_all(self, names: list[str]) -> list[dict[str, Any]]:
        if self._tags.keys().isdisjoint(names):
            return [{} for _ in names]
        with ThreadPoolExecutor(_TRANSFERS) as threads:
            return list(threads.map(self.read, names))

    def write(self, name: str, value: dict[str, Any]) -> None:
        """The first machine's answer stays, so that all of them write the same output."""
        if self.read(name):
            return
        content, damaged = orjson.dumps(value), self._tags.get(name, ABSENT)
        try:
            self._keep(name, self._bucket.write_if(f"{FOLDER}/{name}", content, damaged), content)
        except Conflict:
            self.refresh(name)

    def overwrite(self, name: str, value: dict[str, Any]) -> None:
        self._bucket.write(f"{FOLDER}/{name}", orjson.dumps(value))
        self.refresh(name)

    def refresh(self, name: str) -> None:
        self._tags[name] = self._bucket.tag(f"{FOLDER}/{name}")

    def items(self) -> list[Item]:
        return [
            Item(f"{FOLDER}/{name}", stored.size, stored.modified)
            for name, stored in self._bucket.list(FOLDER).items()
            if _OUR_FILE.fullmatch(name)
        ]

    def clear(self, entries: list[Item], answers: list[Item]) -> None:
        folders = (f"cache/{item.name}" for item in entries)
        names = [f"{folder}/{name}" for folder in folders for name in self._bucket.list(folder)]
        with ThreadPoolExecutor(_TRANSFERS) as threads:
            list(threads.map(self._bucket.delete, [*names, *(item.name for item in answers)]))
        remove(self._copies)

    @property
    def _copies(self) -> Path:
        return Path(str(self._workspace.root), "cache", STAGE)

    def _copy(self, name: str, tag: str) -> Path:
        return self._copies / f"{name}.{digest_bytes(tag.encode())}"

    def _keep(self, name: str, tag: str, content: bytes) -> None:
        self._tags[name] = tag
        _put(self._copy(name, tag), content)
        trim_mirror(self._workspace.url, len(content))


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
