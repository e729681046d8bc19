"""A bucket's entries as local paths: a file is fetched into a bounded cache when it is opened."""

import io
import os
import time
import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PosixPath
from typing import Any
from urllib.parse import quote, unquote

import orjson

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.home import home
from tokenkiln.store.bucket import bucket_at
from tokenkiln.store.files import BLOCK_BYTES, RangedPath, files_under, hash_file
from tokenkiln.store.workspace import RECORD

_MIRRORS, _LIMIT = "buckets", "TOKENKILN_CACHE_GB"
_ENTRY_PARTS = 4  # cache, the stage, the key and the digest
_SPARED_SECONDS = 30  # between a file's fetch and its opening
_unchecked_bytes = 0


def mirror_of(url: str, *parts: str) -> "MirroredPath":
    return MirroredPath(home(), _MIRRORS, quote(url, safe=""), *parts)


class MirroredPath(RangedPath, PosixPath):
    """Stages take it for any path. Sent to another machine, it names that one's copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        url, parts = self._address()
        return mirror_of, (url, *parts)

    def __fspath__(self) -> str:
        for name in self._listed() or ():
            self._fetch(name)
        return str(self)

    def exists(self, **options: Any) -> bool:
        names = self._listed()
        return os.path.exists(str(self)) if names is None else bool(names)

    def read_range(self, start: int, size: int) -> bytes:
        with suppress(FileNotFoundError), open(str(self), "rb") as file:
            file.seek(start)
            return file.read(size)
        url, parts = self._address()
        data = bucket_at(url).read("/".join(parts), start, start + size) if size else b""
        if len(data) != size:
            raise _lost(url, parts)
        return data

    def streamed(self) -> Path:
        return _StreamedPath(str(self))

    def _address(self) -> tuple[str, tuple[str, ...]]:
        at = len(home().parts) + 1
        return unquote(self.parts[at]), self.parts[at + 1 :]

    def _listed(self) -> list[str] | None:
        """The entry's files at or below this path. None if it is no path in an entry."""
        if len(self.parts) < len(home().parts) + 2 + _ENTRY_PARTS:
            return None
        url, parts = self._address()
        if parts[0] != "cache":
            return None
        within = "/".join(parts[_ENTRY_PARTS:])
        names = _checksums(url, parts[:_ENTRY_PARTS])
        return (
            [within]
            if within in names
            else [n for n in names if not within or n.startswith(f"{within}/")]
        )

    def _fetch(self, name: str) -> None:
        url, parts = self._address()
        entry = parts[:_ENTRY_PARTS]
        target = Path(str(mirror_of(url, *entry, name)))
        with suppress(FileNotFoundError):
            return os.utime(target)  # the time of last use
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}")
        try:
            size, digest = _checksums(url, entry)[name]
            is_there = bucket_at(url).download("/".join([*entry, name]), draft)
            if not is_there or hash_file(draft).digest != digest:
                bucket_at(url).delete("/".join([*entry[:-1], RECORD]))
                raise _lost(url, (*entry, name))
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)
        return trim_mirror(url, size)


class _StreamedPath(MirroredPath):
    def open(self, *_: Any, **__: Any) -> Any:
        url, parts = self._address()
        size, _digest = _checksums(url, parts[:_ENTRY_PARTS])["/".join(parts[_ENTRY_PARTS:])]
        return io.BufferedReader(_Ranges(self, size), BLOCK_BYTES)


class _Ranges(io.RawIOBase):
    def __init__(self, path: MirroredPath, size: int) -> None:
        self._path, self._size, self._at = path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._at))
        buffer[:count] = self._path.read_range(self._at, count)
        self._at += count
        return count


@lru_cache(maxsize=4096)
def _checksums(url: str, entry: tuple[str, ...]) -> dict[str, tuple[int, str]]:
    with suppress(ValueError, LookupError):
        record = orjson.loads(bucket_at(url).read("/".join([*entry[:-1], RECORD])))
        if record["digest"] == entry[-1]:
            return dict(record["checksums"])
    raise _lost(url, entry)


def _lost(url: str, parts: tuple[str, ...]) -> DataError:
    return DataError(f"{url}/{'/'.join(parts)} is missing or damaged. Run again to rebuild it.")


def trim_mirror(url: str, added_bytes: int) -> None:
    """Remove the least recently used copies, looking once in each twentieth of the limit."""
    global _unchecked_bytes
    try:
        limit = float(os.environ.get(_LIMIT) or 20) * 1e9
    except ValueError:
        raise RecipeError(f"{_LIMIT} must be a number of gigabytes, such as 20.") from None
    is_due = not _unchecked_bytes or _unchecked_bytes > limit / 20
    _unchecked_bytes = added_bytes + (1 if is_due else _unchecked_bytes)
    if not is_due:
        return
    copies = []
    for path in files_under(Path(str(mirror_of(url, "cache")))).values():
        with suppress(FileNotFoundError):
            copies.append(((status := path.stat()).st_mtime, status.st_size, path))
    total = sum(size for _, size, _ in copies)
    for used, size, path in sorted(copies):
        if total <= limit or used > time.time() - _SPARED_SECONDS:
            break
        path.unlink(missing_ok=True)
        total -= size
