"""Outputs with versions: immutable folders under versions/, and CURRENT, which is written last."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import orjson

from tokenkiln.output.atomic_swap import (
    check_replaceable,
    holds,
    leftovers,
    link_or_copy,
    publish_folder,
    replacing,
    sole_writer,
    users_files,
)
from tokenkiln.output.copy_files import CopyAll, copy_here
from tokenkiln.output.folders import CURRENT, HISTORY, VERSION_NAME, VERSIONS, has_versions
from tokenkiln.output.manifest import MANIFEST, is_dataset
from tokenkiln.store.files import FileRef, files_under, hash_file, remove
from tokenkiln.store.gc import measure
from tokenkiln.store.gc_items import Item
from tokenkiln.store.workspace import Workspace

Files = Mapping[str, FileRef]


class Shelf(Protocol):
    """A place that keeps versions: a folder or a bucket."""

    def read(self, name: str) -> bytes:
        """Empty if there is no such file."""

    def write(self, name: str, content: bytes) -> None: ...

    def sole_writer(self) -> AbstractContextManager[None]: ...

    def holds(self, version: str, files: Files) -> bool: ...

    def put(self, version: str, files: Files) -> dict[str, str]:
        """The manifest appears only once the rest is there. Gives a server's checksums."""

    def discard(self, version: str) -> bool:
        """False if it had to stay."""


def version_of(files: Files) -> str:
    """The manifest's digest, which covers every other file's."""
    return files[MANIFEST].digest


def current_version(shelf: Shelf) -> str:
    named = shelf.read(CURRENT).decode(errors="replace").strip()
    return named if VERSION_NAME.fullmatch(named) else ""


def is_current(shelf: Shelf, files: Files) -> bool:
    return current_version(shelf) == version_of(files) and shelf.holds(version_of(files), files)


def publish_version(shelf: Shelf, files: Files, keep: int) -> bool:
    """Make these files current, and keep that many earlier versions. False if they already were."""
    version = version_of(files)
    was_current = is_current(shelf, files)
    if was_current and len(_history(shelf)) <= keep + 1:
        return False
    with shelf.sole_writer():
        previous = current_version(shelf)
        listed = _history(shelf)
        unfinished = [name for name in _history(shelf, "unfinished") if name != previous]
        # The current one counts as the newest, even if someone has set CURRENT back by hand.
        published = [name for name in listed if name not in unfinished]
        published.sort(key=lambda name: name == previous)
        if version not in listed:
            shelf.write(HISTORY, _history_file([*listed, version], [*unfinished, version]))
        etags = shelf.put(version, files)
        if previous != version:
            shelf.write(CURRENT, f"{version}\n".encode())
        kept = [name for name in published if name != version][-keep:]
        stuck = [
            name for name in listed if name not in (*kept, version) and not shelf.discard(name)
        ]
        shelf.write(
            HISTORY,
            _history_file([*stuck, *kept, version], (), {version: etags} if etags else None),
        )
    return not was_current


def _history(shelf: Shelf, key: str = "versions") -> list[str]:
    """Oldest first. Only what is listed here is ever removed."""
    with suppress(ValueError, LookupError, TypeError):
        return list(filter(VERSION_NAME.fullmatch, orjson.loads(shelf.read(HISTORY))[key]))
    return []


def _history_file(
    versions: list[str], unfinished: Sequence[str] = (), etags: Mapping[str, Any] | None = None
) -> bytes:
    """`unfinished` are those of the versions that were begun, and may never have been current."""
    history: dict[str, Any] = {
        "generator": "tokenkiln",
        "versions": versions,
        "unfinished": unfinished,
    }
    return (
        orjson.dumps(history | ({"etags": etags} if etags else {}), option=orjson.OPT_INDENT_2)
        + b"\n"
    )


class FolderShelf:
    def __init__(self, output: Path, workspace: Workspace, copy_all: CopyAll = copy_here) -> None:
        self.output, self.workspace, self._copy_all = output.resolve(), workspace, copy_all

    def read(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return (self.output / name).read_bytes()
        return b""

    def write(self, name: str, content: bytes) -> None:
        draft = self.output / f".{name}.draft"
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.output / name)

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        with sole_writer(self.output):
            if not has_versions(self.output):
                self._begin_versions()
            yield

    def holds(self, version: str, files: Files) -> bool:
        return holds(self.output / VERSIONS / version, files, self.workspace)

    def put(self, version: str, files: Files) -> dict[str, str]:
        if not self.holds(version, files):
            publish_folder(self.output / VERSIONS / version, files, self.workspace, self._copy_all)
        return {}

    def discard(self, version: str) -> bool:
        folder = self.output / VERSIONS / version
        with sole_writer(folder):
            if users_files(folder):
                return False
            with replacing(folder):  # so that a kill leaves no half of it
                pass
            remove(folder)
        return True

    def _begin_versions(self) -> None:
        """A plain output that is already there becomes the first version."""
        check_replaceable(self.output)
        with replacing(self.output) as draft:
            versions = [hash_file(self.output / MANIFEST).digest] if is_dataset(self.output) else []
            for version in versions:
                for name, path in files_under(self.output).items():
                    link_or_copy(path, draft / VERSIONS / version / name)
                (draft / CURRENT).write_text(f"{version}\n")
            (draft / HISTORY).write_bytes(_history_file(versions))
            check_replaceable(self.output)


_DRAFT = re.compile(r"\.([0-9a-f]{32})\.tokenkiln-(draft|old)")


def clear_drafts(output: Path, dry_run: bool) -> Iterator[Item]:
    """What a killed run left of this output, or of a version of it."""
    drafts = (_DRAFT.fullmatch(path.name) for path in output.glob(f"{VERSIONS}/.*"))
    for place in {output, *(output / VERSIONS / name[1] for name in drafts if name)}:
        found = list(filter(None, map(measure, leftovers(place))))
        if found and not dry_run:
            with sole_writer(place, wait=False):
                pass  # entering clears them
        yield from found
