"""From what a user calls an output to the local folder that holds its current data."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenkiln.errors import DataError
from tokenkiln.home import default_workspace
from tokenkiln.output.manifest import MANIFEST
from tokenkiln.store.files import read_json
from tokenkiln.store.workspace import Workspace

CURRENT, HISTORY, VERSIONS = "CURRENT", "versions.json", "versions"
VERSION_NAME = re.compile(r"[0-9a-f]{32}")
_BUCKET_URL = re.compile(r"(s3|gs):/+(.+?)/*")  # a Path has made one slash of the two


def bucket_url(output: str | os.PathLike[str]) -> str | None:
    match = _BUCKET_URL.fullmatch(os.fspath(output))
    return f"{match[1]}://{match[2]}" if match else None


def has_versions(folder: Path) -> bool:
    return read_json(folder / HISTORY).get("generator") == "tokenkiln"


def version_in(current: bytes, output: object) -> str:
    """The version that the content of a CURRENT file names."""
    if not VERSION_NAME.fullmatch(version := current.decode(errors="replace").strip()):
        raise DataError(f"{output}/{CURRENT} names no version. Run its recipe again.")
    return version


def current_folder(folder: Path) -> Path:
    """The version that CURRENT names, or the folder itself if it has no versions."""
    is_versioned = (folder / CURRENT).is_file() and (folder / VERSIONS).is_dir()
    if not is_versioned or (folder / MANIFEST).exists():
        return folder
    return folder / VERSIONS / version_in((folder / CURRENT).read_bytes(), folder)


def find_output(output: str | os.PathLike[str]) -> Path:
    """Reads CURRENT once. A bucket's current version is downloaded into the default workspace."""
    if url := bucket_url(output):
        from tokenkiln.output.buckets import cached_copy

        return cached_copy(url, Workspace(default_workspace()))
    return current_folder(Path(output).expanduser().resolve())


@contextmanager
def fresh_copy(output: str) -> Iterator[Path]:
    """The same, but with what the bucket holds now, damaged or not."""
    if url := bucket_url(output):
        from tokenkiln.output.buckets import download_current

        with Workspace(default_workspace()).scratch() as folder:
            download_current(url, folder)
            yield folder
    else:
        yield find_output(output)
